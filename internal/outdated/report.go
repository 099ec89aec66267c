package outdated

import (
	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
)

// Node is an instance that is outdated or past its age.
type Node struct {
	ID string
	// Why completes "it has", as in "launch template version 3, not 4".
	Why string
}

// Report is what one poll showed of a group. It is immutable.
type Report struct {
	// Wanted is set if the group has one of the two tags, even one that cannot be read.
	Wanted bool
	// Outdated are the instances that the group would no longer launch.
	Outdated []Node
	// Due are those that the tags ask to have replaced, oldest first.
	Due []Node
	// Newest are the ids of the others, latest first, for a group that opts in.
	Newest []string
	// Hold is set while no replacement may start. See also Finder.HoldByRefresh.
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
func (r Report) Count(n *nodegroup.NodeGroup) (count int) {
	if len(r.Outdated) == 0 {
		return 0
	}
	present := map[string]bool{}
	for _, in := range n.Instances() {
		present[in.ID] = capacity.Fills(in)
	}
	for _, node := range r.Outdated {
		if present[node.ID] {
			count++
		}
	}
	return count
}
