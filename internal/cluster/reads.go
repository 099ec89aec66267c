package cluster

import (
	"context"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

const (
	core = "/api/v1"
	// pageSize keeps a page of large objects to a few megabytes.
	pageSize = 250
)

// Node is nil if there is none of that name.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	return get[corev1.Node](ctx, c.read(core, "", "nodes").Name(name))
}

// EachNode visits every Node, a page at a time.
func (c *Client) EachNode(ctx context.Context, visit func(*corev1.Node)) error {
	return eachPage(ctx, func() *rest.Request { return c.read(core, "", "nodes") }, func(page *corev1.NodeList) {
		for i := range page.Items {
			visit(&page.Items[i])
		}
	})
}

// Pod is nil if there is none of that name.
func (c *Client) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return get[corev1.Pod](ctx, c.read(core, namespace, "pods").Name(name))
}

// PodsOn lists a node's pods that have not finished.
func (c *Client) PodsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	var list corev1.PodList
	// Version 0 is served from the API server's cache, which has an index by node.
	// Without it, older servers would read every pod from etcd.
	err := c.podsOn(node).Param("resourceVersion", "0").Do(ctx).Into(&list)
	return list.Items, err
}

// EachPendingPod visits the pods that have no node and have not finished, a page at a time.
func (c *Client) EachPendingPod(ctx context.Context, visit func(*corev1.Pod)) error {
	return eachPage(ctx, func() *rest.Request { return c.podsOn("") }, func(page *corev1.PodList) {
		for i := range page.Items {
			visit(&page.Items[i])
		}
	})
}

func (c *Client) podsOn(node string) *rest.Request {
	return c.read(core, "", "pods").Param("fieldSelector", fields.AndSelectors(
		fields.OneTermEqualSelector("spec.nodeName", node),
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded)),
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodFailed)),
	).String())
}

// Claim is nil if there is none of that name.
func (c *Client) Claim(ctx context.Context, namespace, name string) (*corev1.PersistentVolumeClaim, error) {
	return get[corev1.PersistentVolumeClaim](ctx, c.read(core, namespace, "persistentvolumeclaims").Name(name))
}

// Volume is nil if there is none of that name.
func (c *Client) Volume(ctx context.Context, name string) (*corev1.PersistentVolume, error) {
	return get[corev1.PersistentVolume](ctx, c.read(core, "", "persistentvolumes").Name(name))
}

// Budgets lists a namespace's disruption budgets.
func (c *Client) Budgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error) {
	var list policyv1.PodDisruptionBudgetList
	err := c.read("/apis/policy/v1", namespace, "poddisruptionbudgets").Do(ctx).Into(&list)
	return list.Items, err
}

// DaemonSets lists those of all namespaces.
func (c *Client) DaemonSets(ctx context.Context) ([]appsv1.DaemonSet, error) {
	var list appsv1.DaemonSetList
	err := c.read("/apis/apps/v1", "", "daemonsets").Do(ctx).Into(&list)
	return list.Items, err
}

// StorageClasses lists them all.
func (c *Client) StorageClasses(ctx context.Context) ([]storagev1.StorageClass, error) {
	var list storagev1.StorageClassList
	err := c.read("/apis/storage.k8s.io/v1", "", "storageclasses").Do(ctx).Into(&list)
	return list.Items, err
}

func (c *Client) read(api, namespace, resource string) *rest.Request {
	return c.rest.Get().AbsPath(api).NamespaceIfScoped(namespace, namespace != "").Resource(resource)
}

func get[T any, P interface {
	*T
	runtime.Object
}](ctx context.Context, request *rest.Request) (*T, error) {
	object := new(T)
	switch err := request.Do(ctx).Into(P(object)); {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return object, nil
}

func eachPage[T any, P interface {
	*T
	runtime.Object
	metav1.ListInterface
}](ctx context.Context, request func() *rest.Request, visit func(P)) error {
	for next := ""; ; {
		page := P(new(T))
		if err := request().Param("limit", strconv.Itoa(pageSize)).Param("continue", next).Do(ctx).Into(page); err != nil {
			return err
		}
		visit(page)
		if next = page.GetContinue(); next == "" {
			return nil
		}
	}
}
