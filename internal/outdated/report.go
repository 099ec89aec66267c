package outdated

import (
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// Node is an instance that is outdated or past its age.
type Node struct {
	ID string
	// Why completes "it has", as in "launch template version 3, not 4".
	Why string
	// Launched is zero where it is not known.
	Launched time.Time
}

// Report is what one poll showed of a group. It is immutable.
type Report struct {
	// Wanted is set if the group has one of the two tags, even one that cannot be read.
	Wanted bool
	// Outdated are the instances that the group would no longer launch.
	Outdated []Node
	// Due are those that the tags ask to have replaced, oldest first.
	Due []Node
	// Hold is set while no replacement may start.
	Hold Hold
	// Generation changes whenever what the group would launch does.
	Generation string
}

// Hold is a reason to stand still. The zero value is none.
type Hold struct {
	Reason string
	// Lasting is set if it takes an operator to end it.
	Lasting bool
	// Denied is set if that takes a permission.
	Denied bool
}

// Count is how many of the node group's present instances are outdated.
func (r Report) Count(n *nodegroup.NodeGroup) int { return len(Present(r.Outdated, n)) }

// Present leaves out the nodes that have left since the poll, or are in another zone of a split group.
func Present(nodes []Node, n *nodegroup.NodeGroup) []Node {
	if len(nodes) == 0 {
		return nil
	}
	present := map[string]bool{}
	for _, in := range n.Group.Instances {
		present[in.ID] = capacity.Fills(in) && n.Covers(in.Zone)
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(node Node) bool { return !present[node.ID] })
}

func filling(group *awsapi.Group) []awsapi.Instance {
	return slices.DeleteFunc(slices.Clone(group.Instances), func(in awsapi.Instance) bool { return !capacity.Fills(in) })
}
