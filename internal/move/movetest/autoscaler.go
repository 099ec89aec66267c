package movetest

import (
	"slices"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

// Loop is one pass of the autoscaler, with the time until the next. It scales down as
// the real one does, one drain at a time, and leaves scaling up to the test.
func (c *Cluster) Loop() {
	c.finishDrains()
	c.settle()
	c.OK(c.BeginLoop())
	// The look that this starts takes no time here, so it would race with the rest of the loop.
	synctest.Wait()
	targets := map[string]int{}
	for id := range c.Limits() {
		// The autoscaler asks once to count ready nodes, and again to scale down.
		c.Target(id)
		targets[id] = c.Target(id)
		_, slots := c.Members(id)
		c.SlotsSeen += len(slots)
	}
	c.scaleDown(targets)
	for range ScanInterval / time.Second {
		time.Sleep(time.Second)
		instances := 0
		for _, group := range c.Sim.Groups() {
			instances += capacity.Measure(group).Filled
		}
		c.Peak = max(c.Peak, instances)
		if c.EachSecond != nil {
			c.EachSecond()
		}
	}
}

// GroupFor is the node group as the autoscaler is told of it with this node.
func (c *Cluster) GroupFor(n *Node) *pb.NodeGroup {
	reply, err := c.NodeGroupForNode(c.Context(), &pb.NodeGroupForNodeRequest{Node: &pb.NodeIdentity{ProviderID: n.Object.Spec.ProviderID, Name: n.Object.Name}})
	c.OK(err)
	return reply.GetNodeGroup()
}

// Options are a node group's scale-down options, which are the defaults unless the provider says otherwise.
func (c *Cluster) Options(id string) *pb.NodeGroupAutoscalingOptions {
	defaults := &pb.NodeGroupAutoscalingOptions{ScaleDownUtilizationThreshold: 0.5, ScaleDownUnneededDuration: durationpb.New(10 * time.Minute)}
	reply, err := c.NodeGroupGetOptions(c.Context(), &pb.NodeGroupAutoscalingOptionsRequest{Id: id, Defaults: defaults})
	c.OK(err)
	if options := reply.GetNodeGroupAutoscalingOptions(); options != nil {
		return options
	}
	return defaults
}

func (c *Cluster) scaleDown(targets map[string]int) {
	nodes, free := c.sortedNodes(), map[*Node]int{}
	for _, n := range nodes {
		free[n] = n.freeGiB()
	}
	options, draining := map[string]*pb.NodeGroupAutoscalingOptions{}, false
	for _, n := range nodes {
		group := c.GroupFor(n)
		id := group.GetId()
		if id != "" && options[id] == nil {
			options[id] = c.Options(id)
		}
		if targets[id] <= int(group.GetMinSize()) || n.utilisation() > options[id].GetScaleDownUtilizationThreshold() || !c.simulateRemoval(n, nodes, free) {
			n.unneededSince = time.Time{}
			continue
		}
		if n.unneededSince.IsZero() {
			n.unneededSince = time.Now()
		}
		mustDrain := len(n.Pods) > 0
		if c.NoScaleDown || mustDrain && (draining || c.NoDrains) || time.Since(n.unneededSince) < options[id].GetScaleDownUnneededDuration().AsDuration() {
			continue
		}
		draining = draining || mustDrain
		targets[id]--
		n.drainingIn = id
		n.Object.Spec.Taints = append(n.Object.Spec.Taints, corev1.Taint{Key: "ToBeDeletedByClusterAutoscaler", Effect: corev1.TaintEffectNoSchedule})
		c.Kube.Put(n.Object)
	}
}

// simulateRemoval takes room on other nodes for all of the node's pods, or for none.
// An unneeded node is no destination for later ones.
func (c *Cluster) simulateRemoval(n *Node, nodes []*Node, free map[*Node]int) bool {
	taken := map[*Node]int{}
	pods := slices.SortedStableFunc(slices.Values(n.Pods), func(a, b *Pod) int { return b.Workload.GiB - a.Workload.GiB })
	for _, pod := range pods {
		w := pod.Workload
		// Like the real one, it takes the first node that fits, from where it last stopped.
		c.searchFrom++
		nodes := slices.Concat(nodes[c.searchFrom%len(nodes):], nodes[:c.searchFrom%len(nodes)])
		i := slices.IndexFunc(nodes, func(other *Node) bool { return other != n && other.admits(pod) && free[other]-taken[other] >= w.GiB })
		if i < 0 || w.Stays || w.MaxUnavailable != nil && w.allowed() < 1 {
			return false
		}
		taken[nodes[i]] += w.GiB
	}
	for other, gib := range taken {
		free[other] -= gib
	}
	free[n] = 0
	return true
}

// finishDrains evicts the pods of the nodes that the last loop chose, and deletes those.
func (c *Cluster) finishDrains() {
	for _, n := range c.sortedNodes() {
		if n.drainingIn == "" {
			continue
		}
		for len(n.Pods) > 0 {
			n.Pods[0].Workload.Evictions++
			c.deletePod(n.Pods[0])
		}
		c.settle()
		node := &pb.ExternalGrpcNode{ProviderID: n.Object.Spec.ProviderID, Name: n.Object.Name}
		if _, err := c.NodeGroupDeleteNodes(c.Context(), &pb.NodeGroupDeleteNodesRequest{Id: n.drainingIn, Nodes: []*pb.ExternalGrpcNode{node}}); err != nil {
			n.drainingIn = ""
			n.Object.Spec.Taints = n.Object.Spec.Taints[:len(n.Object.Spec.Taints)-1]
			c.Kube.Put(n.Object)
		}
	}
}
