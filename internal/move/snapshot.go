package move

import (
	"time"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/asg/scale"
)

const (
	// writeShowsAfter is how long after a write a poll is sure to show it.
	writeShowsAfter = scale.MaxReadLag + 5*time.Second
	noAutoscaler    = "no autoscaler is calling this process"
)

// snapshot is the node groups at one moment.
type snapshot struct {
	now, polledAt time.Time
	contact       scale.Contact
	byGroup       map[string][]*nodegroup.NodeGroup
	byRef         map[string]*nodegroup.NodeGroup
	nodes         int
}

func (m *Mover) snapshot() snapshot {
	s := snapshot{now: time.Now(), contact: m.groups.Contact(), byGroup: map[string][]*nodegroup.NodeGroup{}, byRef: map[string]*nodegroup.NodeGroup{}}
	age, _ := m.groups.Age()
	s.polledAt = s.now.Add(-age)
	for _, n := range m.groups.NodeGroups() {
		s.byGroup[n.Group.Name] = append(s.byGroup[n.Group.Name], n)
		s.byRef[ref(n.ID)] = n
		s.nodes += n.Target
	}
	return s
}

// hasGrown reports whether a node group is larger than it was in an earlier snapshot.
func (s snapshot) hasGrown(earlier *nodegroup.NodeGroup) bool {
	n := s.byRef[ref(earlier.ID)]
	return n != nil && n.Target > earlier.Target
}

// mustNotAct says why this process must leave all moves as they are, or is "".
// A process that the autoscaler has only just come to may not yet see what
// another has written, nor know which instances have Nodes.
func (m *Mover) mustNotAct(s snapshot) string {
	switch {
	case m.ReadOnly:
		return "the provider runs with --read-only"
	case s.contact.Last.IsZero():
		return noAutoscaler
	case s.polledAt.Sub(s.contact.Since) < writeShowsAfter:
		return "the autoscaler has only just begun to call this process"
	case s.now.Sub(s.polledAt) > 3*asg.PollInterval:
		return "AWS has not answered lately"
	}
	return ""
}

// recall takes the record from the tag, unless a write of ours may not show yet. Mover.mu must be held.
func (mv *move) recall(s snapshot) {
	stored, err := readRecord(s.byGroup[mv.source][0].Group.Tags, s.now)
	if mv.unreadable = err != nil; !mv.unreadable && s.polledAt.Sub(mv.storedAt) < writeShowsAfter {
		return
	}
	// Terraform removes tags that it does not know, and that must not lose a step.
	mv.erased = err == nil && stored == record{} && mv.record.active() && mv.storedAt.After(s.contact.Since)
	// The tag has only whole seconds.
	if !mv.erased && stored.String() != mv.record.String() {
		mv.record = stored
	}
}

// sizeOfSource counts all zones of a group, and the nodes that its minimum lets go.
func sizeOfSource(zones []*nodegroup.NodeGroup) (size, spare int) {
	for _, n := range zones {
		size += n.Target
		spare += max(0, n.Target-n.Min)
	}
	// Each zone of a split group is offered all that the group can spare.
	return size, max(0, min(spare, size-capacity.Measure(zones[0].Group).Min))
}

// takenOver reports whether the autoscaler has grown the target since the record's launch. Mover.mu must be held.
func (m *Mover) takenOver(r record, target *nodegroup.NodeGroup) bool {
	return target.Target > r.goal || !m.scaledUpAt[target.ID].Before(r.since)
}
