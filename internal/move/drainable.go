package move

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// This file says what autoscaler 1.36.1 will not drain. Where another release
// differs, or a controller has too few replicas, the offer is not taken.

const (
	annotationPrefix  = "cluster-autoscaler.kubernetes.io/"
	safeToEvict       = annotationPrefix + "safe-to-evict"
	safeLocalVolumes  = annotationPrefix + "safe-to-evict-local-volumes"
	scaleDownDisabled = annotationPrefix + "scale-down-disabled"
	// drainTaint is on a node from when the autoscaler has chosen to delete it.
	drainTaint = "ToBeDeletedByClusterAutoscaler"
	// terminationMargin is how long past its grace period the autoscaler still counts a pod.
	terminationMargin = 30 * time.Second
)

// nodeKept says why the node itself is not drained, or is "".
func nodeKept(node *corev1.Node) string {
	switch {
	case node.Annotations[scaleDownDisabled] == "true":
		return "has the annotation " + scaleDownDisabled
	case !isReady(node):
		return "is not ready, so the autoscaler removes it only after --scale-down-unready-time"
	}
	return ""
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func isDraining(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == drainTaint })
}

func (a Autoscaler) expendable(pod *corev1.Pod) bool {
	return pod.Spec.Priority != nil && int(*pod.Spec.Priority) < a.ExpendableBelow
}

// occupies reports whether the pod has to leave before its node can go. The others
// end with the node, and a node that has only those is empty.
func (a Autoscaler) occupies(pod *corev1.Pod, now time.Time) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	daemon := controllerKind(pod) == "DaemonSet" || pod.Annotations[annotationPrefix+"daemonset-pod"] == "true"
	return !mirror && !daemon && !a.expendable(pod) && !longTerminating(pod, now)
}

func longTerminating(pod *corev1.Pod, now time.Time) bool {
	seconds := cmp.Or(pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	return pod.DeletionTimestamp != nil && now.Sub(pod.DeletionTimestamp.Time) > time.Duration(*seconds)*time.Second+terminationMargin
}

// podKept says why the autoscaler will not evict a pod that occupies its node, or is "".
// The first rule that applies decides. Pods that have finished are never read.
func (a Autoscaler) podKept(pod *corev1.Pod, hasBudget bool, now time.Time) string {
	kind := controllerKind(pod)
	systemPod := a.SkipSystemPods && pod.Namespace == metav1.NamespaceSystem && !hasBudget
	switch {
	case pod.Annotations[safeToEvict] == "true":
		return ""
	case pod.Annotations[safeToEvict] == "on-completion":
		return "must finish first, by its annotation " + safeToEvict + "=on-completion"
	case kind == "":
		return "has no controller to recreate it"
	case a.SkipCustomControllerPods && !slices.Contains([]string{"ReplicaSet", "StatefulSet", "Job", "ReplicationController"}, kind):
		return "belongs to a " + kind + ", and --skip-nodes-with-custom-controller-pods is on"
	case systemPod && now.Sub(pod.CreationTimestamp.Time) > a.SystemPodTimeout:
		return ""
	case systemPod:
		return "is in kube-system with no disruption budget, and younger than --blocking-system-pod-distruption-timeout"
	case pod.Annotations[safeToEvict] == "false":
		return "has the annotation " + safeToEvict + "=false"
	case a.SkipLocalStorage && localVolume(pod) != "":
		return "keeps data on the node in volume " + localVolume(pod) + ", and --skip-nodes-with-local-storage is on"
	}
	return ""
}

func controllerKind(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.Kind
	}
	return ""
}

// localVolume names a volume whose data would be lost, and which the pod has not given up.
func localVolume(pod *corev1.Pod) string {
	givenUp := strings.Split(pod.Annotations[safeLocalVolumes], ",")
	for _, volume := range pod.Spec.Volumes {
		onDisk := volume.HostPath != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory
		if onDisk && !slices.Contains(givenUp, volume.Name) {
			return volume.Name
		}
	}
	return ""
}

// budget is a disruption budget.
type budget struct {
	name    string
	allowed int
}

// budgetsOf picks the pod's from those of its namespace.
func budgetsOf(pod *corev1.Pod, all []policyv1.PodDisruptionBudget) (budgets []budget) {
	for i := range all {
		if selector, err := metav1.LabelSelectorAsSelector(all[i].Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			budgets = append(budgets, budget{all[i].Namespace + "/" + all[i].Name, int(all[i].Status.DisruptionsAllowed)})
		}
	}
	return budgets
}
