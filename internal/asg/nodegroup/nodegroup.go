// Package nodegroup is a group in the autoscaler's terms: one node group or one
// for each zone, with placeholders for missing nodes.
package nodegroup

import (
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/failure"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// NodeGroup is a group, or one zone of a split group. It never changes; a newer
// value replaces it.
type NodeGroup struct {
	// ID is the group's name, or NAME:ZONE.
	ID string
	// Zone is "" for a whole group.
	Zone string
	// Limits and Target are in nodes.
	capacity.Limits
	Target       int
	Placeholders []Placeholder
	// Caps are the reasons for a maximum below the group's own. Only WithCaps sets any.
	Caps []Cap

	// The rest is about the whole group.
	Group   *awsapi.Group
	Notices []Notice
	// Held is set if the group cannot be resized; a notice says why.
	Held bool
	// Synchronous is set if it grows by synchronous launches, which can choose a zone.
	Synchronous bool
	Status

	pending map[string]time.Time
	// failable is how many nodes may be reported as failed: the autoscaler
	// deletes those, and one that the minimum keeps would stall its loop.
	failable int
}

// Status is what the scaling rules have to tell an operator about a group.
type Status struct {
	// PendingDecrease is how many nodes were given up that AWS still wants.
	PendingDecrease int
	// LastFailure is the latest failed launch that left the group short, or nil.
	LastFailure *failure.Failure
	Outcomes    failure.Outcomes
	Fence       Fence
	// PartialLaunches has a cap for each recent launch that AWS only partly filled.
	PartialLaunches []Cap
}

// Fence is the suspension of a group's Terminate process for a doubtful write.
type Fence struct {
	State FenceState
	Since time.Time
	// Obstacle is "" unless the fence is due to be lifted and cannot be.
	Obstacle FenceObstacle
}

// FenceObstacle is why a fence stays up.
type FenceObstacle string

// The obstacles.
const (
	// WouldLoseNode is a surplus of ours that desired capacity cannot be raised over.
	WouldLoseNode FenceObstacle = "resuming would lose a node"
	ResumeDenied  FenceObstacle = "resuming is denied"
)

// FenceState is "" for no fence.
type FenceState string

// The states.
const (
	FenceUp FenceState = "up"
	// FenceDenied is a doubtful write that is watched because it could not be fenced.
	FenceDenied FenceState = "unfenced"
	// FenceForeign is another process's, which may be alive or not.
	FenceForeign FenceState = "another process's"
	// FenceUntagged is a suspension on a group that has no room for the tag.
	FenceUntagged FenceState = "untagged"
)

// Whole is everything that a group's node groups are made from.
type Whole struct {
	Group *awsapi.Group
	Size  capacity.Size
	// Target is desired capacity as the autoscaler has asked for it, in nodes.
	Target       int
	Placeholders []Placeholder
	// PendingSince says when each Starting instance was first seen.
	PendingSince map[string]time.Time
	// AskedLimits are those of --nodes, unless AWS is to be given them.
	AskedLimits *capacity.Limits
	Mode        LaunchMode
	Status
}

// NodeGroups is the whole group as one node group, or as one for each zone.
func (w *Whole) NodeGroups() []*NodeGroup {
	whole := NodeGroup{
		ID: w.Group.Name, Limits: w.Size.Limits, Target: w.Target, Placeholders: slices.Clone(w.Placeholders),
		Group: w.Group, Notices: w.notices(), Held: w.Size.Held != "", Status: w.Status,
		pending: w.PendingSince, failable: w.Target - w.Size.Min,
	}
	if w.Group.Suspends(awsapi.ProcessLaunch) {
		whole.Max = max(whole.Min, min(whole.Max, whole.Target))
		// AWS records no activity for these, so nothing else would explain them.
		suspended := &failure.Failure{Reason: failure.Suspended, Message: "The group's Launch process is suspended."}
		for i := range whole.Placeholders {
			whole.Placeholders[i].Failure = suspended
		}
	}
	whole.Synchronous = w.Mode.Synchronous
	if w.Mode.Split {
		return splitByZone(whole)
	}
	return []*NodeGroup{&whole}
}

// WithID finds a node group in a list, or returns nil.
func WithID(list []*NodeGroup, id string) *NodeGroup {
	for _, n := range list {
		if n.ID == id {
			return n
		}
	}
	return nil
}

// Covers reports whether the node group takes in the zone.
func (n *NodeGroup) Covers(zone string) bool { return n.Zone == "" || n.Zone == zone }

// Zones lists the zones that the node group launches in.
func (n *NodeGroup) Zones() []string {
	if n.Zone == "" {
		return n.Group.Zones
	}
	return []string{n.Zone}
}

// Instances lists the group's instances that are in the node group's zone.
func (n *NodeGroup) Instances() []awsapi.Instance {
	if n.Zone == "" {
		return n.Group.Instances
	}
	return slices.DeleteFunc(slices.Clone(n.Group.Instances), func(in awsapi.Instance) bool { return in.Zone != n.Zone })
}

// Shortfall is the number of nodes that were asked for and have no instance.
func (n *NodeGroup) Shortfall() int { return len(n.Placeholders) }

// Unlisted is a copy for answering reads after the node group has vanished. It
// reports no failure, because the autoscaler could not act on one.
func (n *NodeGroup) Unlisted() *NodeGroup {
	unlisted := *n
	unlisted.failable = 0
	return &unlisted
}
