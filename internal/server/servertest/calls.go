package servertest

import (
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

// Limits maps each listed node group to its minimum and maximum.
func (w *World) Limits() map[string][2]int32 {
	w.Helper()
	reply, err := w.NodeGroups(w.Context(), &pb.NodeGroupsRequest{})
	w.OK(err)
	limits := map[string][2]int32{}
	for _, group := range reply.GetNodeGroups() {
		limits[group.GetId()] = [2]int32{group.GetMinSize(), group.GetMaxSize()}
	}
	return limits
}

// Target is a node group's target size.
func (w *World) Target(id string) int {
	w.Helper()
	reply, err := w.NodeGroupTargetSize(w.Context(), &pb.NodeGroupTargetSizeRequest{Id: id})
	w.OK(err)
	return int(reply.GetTargetSize())
}

// Sized checks the reported target of g, and AWS's desired capacity.
func (w *World) Sized(target, desired int) {
	w.Helper()
	Equal(w, "target and desired capacity", [2]int{w.Target("g"), w.Sim.Group("g").Desired}, [2]int{target, desired})
}

// Members splits a node group's list into instances and slots.
func (w *World) Members(id string) (instances, slots []*pb.Instance) {
	w.Helper()
	reply, err := w.NodeGroupNodes(w.Context(), &pb.NodeGroupNodesRequest{Id: id})
	w.OK(err)
	for _, member := range reply.GetInstances() {
		if strings.HasPrefix(member.GetId(), "aws://") {
			instances = append(instances, member)
		} else {
			slots = append(slots, member)
		}
	}
	return instances, slots
}

// Instances lists a node group's instances.
func (w *World) Instances(id string) []*pb.Instance {
	w.Helper()
	instances, _ := w.Members(id)
	return instances
}

// Slots lists the placeholders of g.
func (w *World) Slots() []*pb.Instance {
	w.Helper()
	_, slots := w.Members("g")
	return slots
}

// GroupOf asks about a registered Node, which tells the server that it is one.
func (w *World) GroupOf(providerID string) string {
	w.Helper()
	reply, err := w.NodeGroupForNode(w.Context(), &pb.NodeGroupForNodeRequest{Node: &pb.NodeIdentity{ProviderID: providerID, Name: "ip-10-0-0-1"}})
	w.OK(err)
	return reply.GetNodeGroup().GetId()
}

// BeginLoop calls Refresh.
func (w *World) BeginLoop() error {
	_, err := w.Refresh(w.Context(), &pb.RefreshRequest{})
	return err
}

// Increase adds to a node group.
func (w *World) Increase(id string, delta int32) error {
	_, err := w.NodeGroupIncreaseSize(w.Context(), &pb.NodeGroupIncreaseSizeRequest{Id: id, Delta: delta})
	return err
}

// Decrease lowers the target of g.
func (w *World) Decrease(delta int32) error {
	_, err := w.NodeGroupDecreaseTargetSize(w.Context(), &pb.NodeGroupDecreaseTargetSizeRequest{Id: "g", Delta: delta})
	settle()
	return err
}

// Delete names instances and slots as the autoscaler does those without a Node.
func (w *World) Delete(id string, members ...*pb.Instance) error {
	request := &pb.NodeGroupDeleteNodesRequest{Id: id}
	for _, member := range members {
		node := &pb.ExternalGrpcNode{ProviderID: member.GetId(), Name: member.GetId()}
		if member.GetStatus().GetErrorInfo() != nil {
			node.Annotations = tags{"k8s.io/cluster-autoscaler/fake-node-reason": "create-error"}
		}
		request.Nodes = append(request.Nodes, node)
	}
	_, err := w.NodeGroupDeleteNodes(w.Context(), request)
	settle()
	return err
}

// settle lets a write in the background finish, unless AWS is slow or it has to wait.
func settle() { time.Sleep(time.Microsecond) }

// Template is a node group's next node.
func (w *World) Template(id string) (*corev1.Node, error) {
	reply, err := w.NodeGroupTemplateNodeInfo(w.Context(), &pb.NodeGroupTemplateNodeInfoRequest{Id: id})
	if err != nil {
		return nil, err
	}
	var node corev1.Node
	return &node, node.Unmarshal(reply.GetNodeBytes())
}

// Together runs n calls at once and returns their errors.
func Together(n int, call func(i int) error) []error {
	errs := make([]error, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { errs[i] = call(i) })
	}
	calls.Wait()
	return errs
}
