package view

import (
	"slices"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// rememberedNode is what we can tell of the real node on which the autoscaler
// models a group. It keeps that node after the group has emptied, which is
// usually better than any template. But that hides a later change to the template,
// and keeps any taint that the node was given on its way out.
// It forgets the node if the group is missing from one loop's NodeGroups.
type rememberedNode struct {
	// revision is that of the group's template.
	revision int
	// running counts the group's instances in service.
	running int
	// misleading says that the group's next node may differ from the remembered one.
	misleading bool
	// older holds the instances that the group had when that became so.
	older map[string]bool
}

// after follows a loop in which the autoscaler deleted so many of the group's nodes.
func (r rememberedNode) after(n *nodegroup.NodeGroup, revision, deleted int) rememberedNode {
	next := rememberedNode{revision: revision, running: countRunning(n)}
	instances := n.Instances()
	lostLastNode := next.running == 0 && r.running > deleted
	switch {
	case revision != r.revision, lostLastNode && mayHaveBeenTainted(n):
		next.misleading = true
		next.older = map[string]bool{}
		for _, instance := range instances {
			next.older[instance.ID] = true
		}
	case r.misleading && (next.running == 0 || slices.ContainsFunc(instances, func(in awsapi.Instance) bool { return r.older[in.ID] })):
		// The autoscaler is sure to remember a newer node only once it has no older one.
		next.misleading = true
		next.older = r.older
	}
	return next
}

// mayHaveBeenTainted is asked of a group whose last node has gone without the autoscaler.
// No RPC shows taints. But a handler such as the Node Termination Handler has time to
// add one only if AWS took the instance, and so still wants a node, or a hook holds it.
func mayHaveBeenTainted(n *nodegroup.NodeGroup) bool {
	return n.Target > 0 || slices.ContainsFunc(n.Instances(), func(in awsapi.Instance) bool { return in.State == capacity.StateTerminating+":Wait" })
}

func countRunning(n *nodegroup.NodeGroup) (count int) {
	for _, instance := range n.Group.Instances {
		if instance.State == capacity.StateInService && n.Covers(instance.Zone) {
			count++
		}
	}
	return count
}

// isEmpty reports whether the node group can be unlisted without the autoscaler
// losing track of a node or of a scale-up.
func isEmpty(n *nodegroup.NodeGroup) bool {
	return n.Target == 0 && !slices.ContainsFunc(n.Instances(), func(in awsapi.Instance) bool { return capacity.PhaseOf(in.State) != capacity.Parked })
}
