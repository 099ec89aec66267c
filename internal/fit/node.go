package fit

import (
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
)

// Node is a node with some pods on it. It never changes, so trying a placement
// needs no undoing.
type Node struct {
	*corev1.Node
	free corev1.ResourceList
	pods []*Pod
}

// NewNode is the node with those of the DaemonSets' pods that would run on it.
func NewNode(node *corev1.Node, daemonSets []*Pod) *Node {
	absent := func(p *Pod) bool { return len(placementObstacles(node, p.Pod)) > 0 }
	empty := &Node{Node: node, free: node.Status.Allocatable}
	return empty.With(slices.DeleteFunc(slices.Clone(daemonSets), absent)...)
}

// With is the node with further pods on it, whether they fit or not.
func (n *Node) With(pods ...*Pod) *Node {
	free := make(corev1.ResourceList, len(n.free))
	maps.Copy(free, n.free)
	take := func(name corev1.ResourceName, amount resource.Quantity) {
		left := free[name].DeepCopy()
		if left.Sub(amount); left.Sign() < 0 {
			left = resource.Quantity{}
		}
		free[name] = left
	}
	for _, p := range pods {
		take(corev1.ResourcePods, *resource.NewQuantity(1, resource.DecimalSI))
		for name, amount := range p.Requests {
			take(name, amount)
		}
	}
	return &Node{Node: n.Node, free: free, pods: slices.Concat(n.pods, pods)}
}

// Fits reports whether the pod can run here.
func (n *Node) Fits(p *Pod) bool { return len(n.Obstacles(p)) == 0 }

// Obstacles lists every reason why the pod cannot run here. They are worded for a
// new node, which runs nothing but DaemonSets.
func (n *Node) Obstacles(p *Pod) []string {
	reasons := placementObstacles(n.Node, p.Pod)
	for _, volume := range p.Volumes {
		if matches, _ := scheduling.MatchNodeSelectorTerms(n.Node, volume.Nodes); !matches {
			reasons = append(reasons, volume.Title+" "+unmetTerms(n.Node, volume.Nodes))
		}
	}
	for _, port := range p.ports {
		if i := slices.IndexFunc(n.pods, func(other *Pod) bool { return slices.ContainsFunc(other.ports, port.conflictsWith) }); i >= 0 {
			reasons = append(reasons, fmt.Sprintf("needs host port %d, which %s takes", port.number, n.pods[i].Title))
		}
	}
	if i := slices.IndexFunc(n.pods, func(other *Pod) bool { return p.avoids(other) || other.avoids(p) }); i >= 0 {
		reasons = append(reasons, "may not share a node with "+n.pods[i].Title)
	}
	if n.free.Pods().Value() == 0 {
		reasons = append(reasons, "the node has room for no pod")
	}
	for _, name := range slices.Sorted(maps.Keys(p.Requests)) {
		if wanted, free := p.Requests[name], n.free[name]; wanted.Cmp(free) > 0 {
			reason := fmt.Sprintf("needs %s %s, node has %s", Rounded(wanted), name, Rounded(free))
			if free.Cmp(n.Status.Allocatable[name]) < 0 {
				reason += " after DaemonSets"
			}
			reasons = append(reasons, reason)
		}
	}
	return reasons
}

// Copies is how many of a pod that fits the node can hold, and what keeps it from more.
func (n *Node) Copies(p *Pod) (count int64, limitedBy string) {
	if len(p.ports) > 0 {
		return 1, "host port"
	}
	count, limitedBy = n.free.Pods().Value(), "pods"
	for _, name := range slices.Sorted(maps.Keys(p.Requests)) {
		if times := timesIn(n.free[name], p.Requests[name], name); times < count {
			count, limitedBy = times, string(name)
		}
	}
	return count, limitedBy
}

// FreeShare is the mean share of CPU and memory that no pod has asked for. By
// default, the scheduler prefers the node where it is highest.
func (n *Node) FreeShare() (share float64) {
	for _, name := range [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if free, all := n.free[name], n.Status.Allocatable[name]; !all.IsZero() {
			share += free.AsApproximateFloat64() / all.AsApproximateFloat64() / 2
		}
	}
	return share
}

// ShareOf is the larger of the shares of the node's CPU and memory that the pod asks for.
func (n *Node) ShareOf(p *Pod) (share float64) {
	for _, name := range [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if wanted, all := p.Requests[name], n.Status.Allocatable[name]; !all.IsZero() {
			share = max(share, wanted.AsApproximateFloat64()/all.AsApproximateFloat64())
		}
	}
	return share
}

// timesIn counts in the scheduler's units: thousandths for CPU, else whole ones.
func timesIn(offered, wanted resource.Quantity, name corev1.ResourceName) int64 {
	switch {
	case wanted.Sign() <= 0:
		return math.MaxInt64
	case name == corev1.ResourceCPU:
		return offered.MilliValue() / max(1, wanted.MilliValue())
	}
	return offered.Value() / max(1, wanted.Value())
}

// Rounded shows large byte counts, which are seldom whole, in Mi.
func Rounded(q resource.Quantity) string {
	const mib = 1 << 20
	if n := q.Value(); q.Format == resource.BinarySI && n > 100*mib && n%mib != 0 {
		return fmt.Sprintf("%dMi", n/mib)
	}
	return q.String()
}
