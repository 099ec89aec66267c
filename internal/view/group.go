package view

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
)

// keepsNode is a minimum that no group is above.
const keepsNode = math.MaxInt32

// Group is a node group as the autoscaler is told of it. Its Caps and Reasons say
// why anything differs from AWS.
type Group struct {
	*nodegroup.NodeGroup
	// Unlisted is set while the autoscaler is not told of the group at all.
	Unlisted bool

	offered, protected []string
	hiddenSlots        int
}

func (v *View) show(n *nodegroup.NodeGroup) Group {
	wish := v.steps.Wish(n.ID)
	g := Group{NodeGroup: v.caps.Capped(n), protected: wish.Protected, hiddenSlots: min(wish.HiddenSlots, n.Shortfall())}
	if state := v.loop.Load().group(n.ID); state != nil {
		g.Unlisted = state.unlisted
		g.offered = state.offered
	}
	if g.hiddenSlots > 0 {
		shown := *g.NodeGroup
		shown.Target -= g.hiddenSlots
		shown.Placeholders = n.Placeholders[:n.Shortfall()-g.hiddenSlots]
		g.NodeGroup = &shown
	}
	return g
}

// MinFor is the group's minimum as it is told with one of its nodes. Scale-down takes
// the minimum from that answer, so raising it keeps that node alone from being drained.
//
// An instance without a Node gets the true minimum, so that the autoscaler can still
// clear it away.
func (g Group) MinFor(node asg.NodeRef) int {
	if len(g.offered)+len(g.protected) == 0 || !node.Registered() {
		return g.Min
	}
	instance := nodegroup.InstanceID(node.ProviderID)
	if slices.Contains(g.protected, instance) || len(g.offered) > 0 && !slices.Contains(g.offered, instance) {
		return keepsNode
	}
	return g.Min
}

// Reasons explains each way, other than a cap, in which the group is not shown as it is in AWS.
func (g Group) Reasons() (reasons []string) {
	if g.Unlisted {
		reasons = append(reasons, "left out of one loop, so that the autoscaler forgets its last node and takes up its template")
	}
	if len(g.offered) > 0 {
		reasons = append(reasons, "the autoscaler may drain only "+strings.Join(g.offered, ", ")+" for now")
	}
	if len(g.protected) > 0 {
		reasons = append(reasons, "kept from scale-down until pods have moved there: "+strings.Join(g.protected, ", "))
	}
	if g.hiddenSlots > 0 {
		reasons = append(reasons, fmt.Sprintf("its target leaves out %d that a move has asked AWS for", g.hiddenSlots))
	}
	return reasons
}

// Summary is one line for the autoscaler's log.
func (g Group) Summary() string {
	summary := g.ID + " (" + strconv.Itoa(g.Min) + ":" + strconv.Itoa(g.Max) + ")"
	for _, notice := range g.Notices {
		summary += "; " + notice.Message
	}
	for _, limit := range g.Caps {
		summary += "; " + limit.String()
	}
	return summary
}
