//go:build e2e

package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/cache"
)

// controllers is the caches that a stack's workloads share.
type controllers struct{ pods, budgets cache.Store }

func (s *stack) watch(client cache.Getter, resource string, kind runtime.Object) cache.Store {
	store := cache.NewStore(cache.MetaNamespaceKeyFunc)
	go cache.NewReflector(cache.NewListWatchFromClient(client, resource, "default", fields.Everything()), kind, store, 0).RunWithContext(s.Context())
	return store
}

// workload stands in for the controllers and kubelets behind one ReplicaSet. It replaces
// pods, starts those that are bound, finishes their deletion, and keeps its budget's status.
type workload struct {
	*stack
	set *appsv1.ReplicaSet

	mu       sync.Mutex
	replicas int
	// live names the pods that it has created and not yet deleted, oldest first.
	live []string
	// evicted pods were asked to leave. lost ones were on a node when it vanished.
	evicted, lost int
}

func (s *stack) runWorkload(name string, replicas int32, pod *corev1.Pod) *workload {
	if s.controllers == nil {
		s.controllers = &controllers{
			pods:    s.watch(s.cluster.Client.CoreV1().RESTClient(), "pods", &corev1.Pod{}),
			budgets: s.watch(s.cluster.Client.PolicyV1().RESTClient(), "poddisruptionbudgets", &policyv1.PodDisruptionBudget{}),
		}
	}
	labels := map[string]string{"app": name}
	set, err := s.cluster.Client.AppsV1().ReplicaSets("default").Create(s.Context(), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.ReplicaSetSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: pod.Annotations}, Spec: pod.Spec},
		},
	}, metav1.CreateOptions{})
	s.ok(err)
	w := &workload{stack: s, set: set}
	w.scale(int(replicas))
	s.workloads = append(s.workloads, w)
	s.every(500*time.Millisecond, w.sync)
	return w
}

// scale ends the oldest pods, as if they had finished, or adds some.
func (w *workload) scale(replicas int) {
	sets := w.cluster.Client.AppsV1().ReplicaSets("default")
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d},"status":{"replicas":%d}}`, replicas, replicas)
	_, specErr := sets.Patch(w.Context(), w.set.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	_, statusErr := sets.Patch(w.Context(), w.set.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	w.ok(errors.Join(specErr, statusErr))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.replicas = replicas
}

func (w *workload) sync(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	pods, cached := w.cluster.Client.CoreV1().Pods("default"), w.livePods()
	groups := w.groupOfNodes()
	for _, pod := range cached {
		var err error
		bound := pod.Spec.NodeName != ""
		switch nodeIsGone := bound && groups[pod.Spec.NodeName] == ""; {
		case pod.DeletionTimestamp != nil, nodeIsGone, len(w.live) > w.replicas:
			if pod.DeletionTimestamp != nil {
				w.evicted++
			} else if nodeIsGone {
				w.lost++
			}
			w.live = slices.DeleteFunc(w.live, func(name string) bool { return name == pod.Name })
			err = pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
		case bound && pod.Status.Phase != corev1.PodRunning:
			pod = pod.DeepCopy()
			pod.Status.Phase = corev1.PodRunning
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			if w.podIsReady != nil && !w.podIsReady(pod) {
				pod.Status.Conditions[0].Status = corev1.ConditionFalse
			}
			_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		}
		if err != nil {
			return err
		}
	}
	for template := w.set.Spec.Template; len(w.live) < w.replicas; {
		pod, err := pods.Create(ctx, &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
			GenerateName: w.set.Name + "-", Labels: template.Labels, Annotations: template.Annotations,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(w.set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))},
		}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		w.live = append(w.live, pod.Name)
	}
	return w.syncBudget(ctx)
}

// livePods leaves out those that the cache has yet to show. w.mu must be held.
func (w *workload) livePods() (pods []*corev1.Pod) {
	for _, name := range w.live {
		if pod, found, _ := w.controllers.pods.GetByKey("default/" + name); found {
			pods = append(pods, pod.(*corev1.Pod))
		}
	}
	return pods
}

func (w *workload) syncBudget(ctx context.Context) error {
	stored, found, _ := w.controllers.budgets.GetByKey("default/" + w.set.Name)
	if !found {
		return nil
	}
	cached := stored.(*policyv1.PodDisruptionBudget)
	budget := cached.DeepCopy()
	status := &budget.Status
	// The API server lists a pod here as it admits the eviction, before the pod shows it.
	maps.DeleteFunc(status.DisruptedPods, func(name string, _ metav1.Time) bool { return !slices.Contains(w.live, name) })
	status.CurrentHealthy = 0
	for _, pod := range w.livePods() {
		_, disrupted := status.DisruptedPods[pod.Name]
		if !disrupted && isRunning(pod) && pod.Status.Conditions[0].Status == corev1.ConditionTrue {
			status.CurrentHealthy++
		}
	}
	status.ObservedGeneration = budget.Generation
	status.ExpectedPods = int32(w.replicas)
	status.DesiredHealthy = max(0, status.ExpectedPods-budget.Spec.MaxUnavailable.IntVal)
	status.DisruptionsAllowed = max(0, status.CurrentHealthy-status.DesiredHealthy)
	if equality.Semantic.DeepEqual(budget.Status, cached.Status) {
		return nil
	}
	_, err := w.cluster.Client.PolicyV1().PodDisruptionBudgets("default").UpdateStatus(ctx, budget, metav1.UpdateOptions{})
	return err
}

// allowUnavailable adds a disruption budget.
func (w *workload) allowUnavailable(pods int32) {
	_, err := w.cluster.Client.PolicyV1().PodDisruptionBudgets("default").Create(w.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: w.set.Name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: w.set.Spec.Selector, MaxUnavailable: new(intstr.FromInt32(pods))},
	}, metav1.CreateOptions{})
	w.ok(err)
}

func isRunning(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
}

func (w *workload) disruptions() (evicted, lost int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.evicted, w.lost
}

func (w *workload) evictions() int {
	evicted, _ := w.disruptions()
	return evicted
}

// groupOfNodes maps each instance in service, and so each Node's name, to its group.
func (s *stack) groupOfNodes() map[string]string {
	groups := map[string]string{}
	for _, group := range s.sim.Groups() {
		for _, instance := range group.Instances {
			if isAlive(instance) {
				groups[instance.ID] = group.Name
			}
		}
	}
	return groups
}

// running counts the pods by group, in fmt's form of a map.
func (w *workload) running() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	groups, count := w.groupOfNodes(), map[string]int{}
	for _, pod := range w.livePods() {
		if isRunning(pod) {
			count[groups[pod.Spec.NodeName]]++
		}
	}
	return fmt.Sprint(count)
}

// withVolumeIn gives the pod a claim that is bound to a volume in the zone.
func (s *stack) withVolumeIn(zone string, pod *corev1.Pod) *corev1.Pod {
	name := "data-" + zone
	size, modes := corev1.ResourceList{"storage": resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	_, volumeErr := s.cluster.Client.CoreV1().PersistentVolumes().Create(s.Context(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: size, AccessModes: modes, ClaimRef: &corev1.ObjectReference{Namespace: "default", Name: name},
			PersistentVolumeSource: corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "127.0.0.1", Path: "/"}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}},
			}}}},
		},
	}, metav1.CreateOptions{})
	_, claimErr := s.cluster.Client.CoreV1().PersistentVolumeClaims("default").Create(s.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: name, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}},
	}, metav1.CreateOptions{})
	s.ok(errors.Join(volumeErr, claimErr))
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
	return pod
}
