//go:build deploy || e2e

package kube

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

func TestCluster(t *testing.T) {
	cluster := Start(t, Options{Scheduler: true})
	core, named := cluster.Client.CoreV1(), metav1.ObjectMeta{Name: "one"}

	t.Run("a service account has only its own rights", func(t *testing.T) {
		_, err := core.ServiceAccounts("default").Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: named}, metav1.CreateOptions{})
		check(t, err)
		config, err := clientcmd.BuildConfigFromFlags("", cluster.ServiceAccountKubeconfig(t, "default", named.Name))
		check(t, err)
		client, err := kubernetes.NewForConfig(config)
		check(t, err)
		if _, err := client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
			t.Errorf("listing nodes returned %v, want Forbidden", err)
		}
	})

	t.Run("a pod is scheduled onto a registered node", func(t *testing.T) {
		_, err := core.Nodes().Create(t.Context(), &corev1.Node{
			ObjectMeta: named,
			Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}},
		}, metav1.CreateOptions{})
		check(t, err)
		pod, err := core.Pods("default").Create(t.Context(), &corev1.Pod{
			ObjectMeta: named,
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}, metav1.CreateOptions{})
		check(t, err)
		for deadline := time.Now().Add(3 * time.Minute); pod.Spec.NodeName != named.Name; time.Sleep(100 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the pod was not scheduled: %v", pod.Status.Conditions)
			}
			pod, err = core.Pods("default").Get(t.Context(), named.Name, metav1.GetOptions{})
			check(t, err)
		}
	})
}
