package asg

import (
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/asg/scale"
)

// Refresh opens an autoscaler loop. It fails when the snapshot is too old to act
// on, which pauses the autoscaler before it drains nodes we cannot end.
func (m *Manager) Refresh() error {
	if age, _ := m.Age(); age > StaleAfter {
		return scale.Errorf(scale.ErrUnavailable, "AWS has not answered for %s; see the provider's log", age.Round(time.Second))
	}
	m.members.beginLoop()
	return nil
}

// NodeGroups lists the managed node groups, sorted by group and zone.
func (m *Manager) NodeGroups() []*nodegroup.NodeGroup {
	groups := *m.listed.Load()
	all := make([]*nodegroup.NodeGroup, 0, len(groups))
	for _, g := range groups {
		all = append(all, g.views.Load().listed...)
	}
	return all
}

// NodeGroup finds a node group by id, even one that has lately vanished: an
// error in the middle of the autoscaler's loop would end it for all groups.
func (m *Manager) NodeGroup(id string) (*nodegroup.NodeGroup, error) {
	_, n, err := m.find(id)
	return n, err
}

func (m *Manager) find(id string) (*group, *nodegroup.NodeGroup, error) {
	name, _, _ := strings.Cut(id, ":")
	if g := m.group(name); g != nil {
		current := g.views.Load()
		for _, list := range [...][]*nodegroup.NodeGroup{current.listed, current.unlisted} {
			if found := nodegroup.WithID(list, id); found != nil {
				return g, found, nil
			}
		}
	}
	if id == "" {
		return nil, nil, scale.Errorf(scale.ErrInvalid, "the request names no node group")
	}
	return nil, nil, scale.Errorf(scale.ErrUnknownGroup, "%.300q", id)
}

// Nodes lists a node group's instances and placeholders.
func (m *Manager) Nodes(n *nodegroup.NodeGroup) []nodegroup.Node {
	// Only an autoscaler that has been talking to this process has shown it which
	// instances have Nodes. A standby replica knows of none.
	timeout := m.config.StuckLaunchTimeout
	if c := m.Contact(); c.Last.Sub(c.Since) < min(timeout, time.Minute) {
		timeout = 0
	}
	return n.Nodes(m.registeredAs, timeout)
}

// stuckAfter is when a pending instance becomes worth an operator's attention.
func (m *Manager) stuckAfter() time.Duration { return m.config.StuckLaunchTimeout / 3 }
