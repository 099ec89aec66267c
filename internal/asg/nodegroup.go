package asg

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// NodeGroup is what the autoscaler sees: a group, or one zone of a split group.
// It never changes; a newer value replaces it.
type NodeGroup struct {
	// ID is the group's name, or NAME:ZONE.
	ID string
	// Zone is "" for a whole group.
	Zone string
	// Group is the whole Auto Scaling group.
	Group *awsapi.Group
	// Limits and Target are in nodes.
	Limits
	Target int
	// Held is set if the group cannot be resized; a notice says why.
	Held bool
	// Notices are about the whole group.
	Notices []Notice
	// Summary is one line for people.
	Summary string

	owner *group
	slots []slot
	// failable is how many nodes may be reported as failed: the autoscaler
	// deletes those, and one that the minimum keeps would stall its loop.
	failable int
	pending  pendingInstances
	// retiredAt is zero while the node group is listed.
	retiredAt time.Time
}

// Node is one instance or slot of a node group.
type Node struct {
	ProviderID string
	Phase      Phase
	// Failure is set only on Starting nodes that never registered.
	Failure *Failure
}

// views is a group's node groups: those listed now, and those lately listed.
type views struct{ listed, retired []*NodeGroup }

// NodeGroups lists the managed node groups, sorted by group and zone.
func (m *Manager) NodeGroups() []*NodeGroup {
	groups := *m.listed.Load()
	all := make([]*NodeGroup, 0, len(groups))
	for _, g := range groups {
		all = append(all, g.views.Load().listed...)
	}
	return all
}

// NodeGroup finds a node group by id, even one that has lately vanished: an
// error in the middle of the autoscaler's loop would end it for all groups.
func (m *Manager) NodeGroup(id string) (*NodeGroup, error) {
	name, _, _ := strings.Cut(id, ":")
	if g := m.group(name); g != nil {
		current := g.views.Load()
		for _, list := range [...][]*NodeGroup{current.listed, current.retired} {
			if found := withID(list, id); found != nil {
				return found, nil
			}
		}
	}
	if id == "" {
		return nil, errorf(ErrInvalid, "the request names no node group")
	}
	return nil, errorf(ErrUnknownGroup, "%.300q", id)
}

func withID(list []*NodeGroup, id string) *NodeGroup {
	for _, n := range list {
		if n.ID == id {
			return n
		}
	}
	return nil
}

func (n *NodeGroup) covers(zone string) bool { return n.Zone == "" || n.Zone == zone }

// Instances lists the group's instances that are in the node group's zone.
func (n *NodeGroup) Instances() []awsapi.Instance {
	if n.Zone == "" {
		return n.Group.Instances
	}
	return slices.DeleteFunc(slices.Clone(n.Group.Instances), func(in awsapi.Instance) bool { return in.Zone != n.Zone })
}

// Shortfall is the number of slots.
func (n *NodeGroup) Shortfall() int { return len(n.slots) }

// Nodes lists the instances, padded with slots up to the target.
func (n *NodeGroup) Nodes() []Node {
	m := n.owner.manager
	m.contact.note()
	instances, failable := n.Instances(), n.failable
	nodes := make([]Node, 0, len(instances)+len(n.slots))
	add := func(node Node) {
		if node.Failure != nil {
			if failable--; failable < 0 {
				node.Failure = nil
			}
		}
		nodes = append(nodes, node)
	}
	for _, instance := range instances {
		node := Node{ProviderID: m.registeredAs(instance.ID), Phase: phaseOf(instance.State)}
		if node.Phase == Parked {
			continue
		}
		if node.ProviderID == "" {
			node.ProviderID = providerID(instance)
			if node.Phase == Starting {
				node.Failure = m.overdue(instance, n.pending[instance.ID].since)
			}
		}
		add(node)
	}
	for _, open := range n.slots {
		add(Node{ProviderID: open.id, Phase: Starting, Failure: open.failure})
	}
	return nodes
}

// publish rebuilds what readers see. The state must be locked.
func (g *group) publish() {
	previous := g.views.Load()
	next := &views{}
	s := g.size()
	if g.retired == "" {
		g.resizeSlots(max(0, s.target-s.filled))
		g.trackPending()
		next.listed = g.nodeGroups(s)
		g.logNotices(previous.listed, next.listed[0].Notices)
	}
	for _, old := range slices.Concat(previous.listed, previous.retired) {
		if withID(next.listed, old.ID) != nil {
			continue
		}
		retired := *old
		if retired.retiredAt.IsZero() {
			retired.retiredAt, retired.failable = time.Now(), 0
		}
		if time.Since(retired.retiredAt) < retirement {
			next.retired = append(next.retired, &retired)
		}
	}
	g.views.Store(next)
	g.index()
	g.watchIfNeeded(s)
}

func (g *group) nodeGroups(s size) []*NodeGroup {
	mode := g.launchMode()
	whole := NodeGroup{
		ID: g.name, Group: g.aws, Limits: s.Limits, Target: s.target, Held: s.held != "",
		Notices: append(g.sizeNotices(s), mode.notices...),
		owner:   g, slots: slices.Clone(g.slots.open), failable: s.target - s.Min, pending: g.pending,
	}
	if g.aws.Suspends(awsapi.ProcessLaunch) {
		whole.Max = max(whole.Min, min(whole.Max, whole.Target))
		// AWS records no activity for these, so nothing else would explain them.
		suspended := &Failure{Reason: ReasonSuspended, Message: "The group's Launch process is suspended."}
		for i := range whole.slots {
			whole.slots[i].failure = suspended
		}
	}
	list := []*NodeGroup{&whole}
	if mode.split {
		list = splitByZone(whole, g.zoneLoad())
	}
	for _, n := range list {
		if time.Now().Before(g.launches.shortUntil[n.Zone]) {
			n.Max = max(n.Min, min(n.Max, n.Target))
		}
		n.Summary = fmt.Sprintf("%s (%d:%d)", n.ID, n.Min, n.Max)
		for _, notice := range n.Notices {
			n.Summary += "; " + notice.Message
		}
	}
	return list
}
