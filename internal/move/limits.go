package move

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// size is what nodes count for against each cluster-wide limit, by the flag that sets it.
type size map[string]float64

const (
	nodesLimit  = "--max-nodes-total"
	coresLimit  = "--cores-total"
	memoryLimit = "--memory-total"
	// clusterSizeLife lets moves share one listing of all Nodes. Nodes bought since are counted from AWS.
	clusterSizeLife = 30 * time.Second
)

func gpuLimit(gpu string) string { return "--gpu-total for " + gpu }

func sizeOf(node *corev1.Node) size {
	s := size{nodesLimit: 1, coresLimit: node.Status.Capacity.Cpu().AsApproximateFloat64(), memoryLimit: node.Status.Capacity.Memory().AsApproximateFloat64()}
	if gpus, has := node.Status.Capacity["nvidia.com/gpu"]; has {
		s[gpuLimit(node.Labels[templates.AcceleratorLabel])] = gpus.AsApproximateFloat64()
	}
	return s
}

func (s size) add(other size, times int) {
	for name, amount := range other {
		s[name] += amount * float64(times)
	}
}

// headroom is what the cluster-wide limits leave. The zero value has no limits.
type headroom struct {
	left size
	// pending counts the pods that wait for a node.
	pending int
}

// allows is how many such nodes a move may add, and the limit that allows no more.
// It leaves room for a node for each pending pod, and always for one: the autoscaler
// does not count a move's nodes until they join, and may add one of its own meanwhile.
func (h headroom) allows(node size) (count int, limit string) {
	count = math.MaxInt32
	for _, name := range slices.Sorted(maps.Keys(h.left)) {
		if node[name] == 0 {
			continue
		}
		if fit := int(min(h.left[name]/node[name], math.MaxInt32)) - max(1, h.pending); fit < count {
			count = max(0, fit)
			limit = name
		}
	}
	return count, limit
}

// clusterSize is one listing of all Nodes, managed or not.
type clusterSize struct {
	readAt    time.Time
	total     size
	instances map[string]bool
}

// readHeadroom calls nothing unless a limit is set.
func (m *Mover) readHeadroom(ctx context.Context) (h headroom, err error) {
	h.left = size{}
	h.left.add(m.Autoscaler.limits, 1)
	if m.Autoscaler.MaxNodes > 0 {
		h.left[nodesLimit] = float64(m.Autoscaler.MaxNodes)
	}
	if len(h.left) == 0 {
		return h, nil
	}
	if time.Since(m.known.size.readAt) > clusterSizeLife {
		listed := clusterSize{time.Now(), size{}, map[string]bool{}}
		if err := m.Cluster.EachNode(ctx, func(node *corev1.Node) {
			listed.total.add(sizeOf(node), 1)
			listed.instances[nodegroup.InstanceID(node.Spec.ProviderID)] = true
		}); err != nil {
			return h, err
		}
		m.known.size = listed
	}
	used := maps.Clone(m.known.size.total)
	for _, n := range m.groups.NodeGroups() {
		coming := n.Shortfall()
		for _, instance := range n.Instances() {
			if capacity.Fills(instance) && !m.known.size.instances[instance.ID] {
				coming++
			}
		}
		if coming == 0 {
			continue
		}
		node := size{nodesLimit: 1}
		if prediction, err := m.templates.Explain(n.Group.Name, n.Zone); err == nil {
			node = sizeOf(prediction.Node())
		}
		used.add(node, coming)
	}
	for name := range h.left {
		h.left[name] -= used[name]
	}
	return h, m.Cluster.EachPendingPod(ctx, func(pod *corev1.Pod) {
		unschedulable := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
		if unschedulable && !m.Autoscaler.expendable(pod) {
			h.pending++
		}
	})
}
