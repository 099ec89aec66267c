package move

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// writeShowsAfter is how long after a write a poll is sure to show it.
	writeShowsAfter = scale.MaxReadLag + 5*time.Second
	// silence is how long the autoscaler may be away before the status says so.
	silence      = 90 * time.Second
	noAutoscaler = "no autoscaler is calling this process"
)

// snapshot is one look at the node groups.
type snapshot struct {
	now, polledAt time.Time
	contact       scale.Contact
	byGroup       map[string][]*nodegroup.NodeGroup
	byRef         map[string]*nodegroup.NodeGroup
	// latest is the move with the newest stored step in each target, by ref. Each
	// step takes over the target's leftover nodes, so older records have none.
	latest map[string]*move
}

func (m *Mover) snapshot() snapshot {
	s := snapshot{
		now: time.Now(), contact: m.groups.Contact(),
		byGroup: map[string][]*nodegroup.NodeGroup{}, byRef: map[string]*nodegroup.NodeGroup{}, latest: map[string]*move{},
	}
	age, _ := m.groups.Age()
	s.polledAt = s.now.Add(-age)
	for _, n := range m.groups.NodeGroups() {
		n = m.Capped(n)
		s.byGroup[n.Group.Name], s.byRef[ref(n.ID)] = append(s.byGroup[n.Group.Name], n), n
	}
	return s
}

// notInCharge says why this process must leave all moves as they are, or is "".
// A process that the autoscaler has only just come to may not yet see what
// another has written, nor know which instances have Nodes.
func (m *Mover) notInCharge(s snapshot) string {
	switch {
	case m.ReadOnly:
		return "the provider runs with --read-only"
	case s.now.Sub(s.contact.Last) > silence:
		return noAutoscaler
	case s.polledAt.Sub(s.contact.Since) < writeShowsAfter:
		return "the autoscaler has only just begun to call this process"
	case s.now.Sub(s.polledAt) > 3*asg.PollInterval:
		return "AWS has not answered lately"
	}
	return ""
}

// recall takes the record from the tag, unless a write of ours may not show yet.
func (mv *move) recall(s snapshot) {
	if mv.acting || s.polledAt.Sub(mv.storedAt) < writeShowsAfter {
		return
	}
	// The route reports a tag that cannot be read.
	stored, err := readRecord(s.byGroup[mv.route.Source][0].Group.Tags, s.now)
	// Terraform removes tags that it does not know, and that must not lose a step.
	mv.erased = err == nil && stored == record{} && mv.record.active() && mv.storedAt.After(s.contact.Since)
	if !mv.erased {
		mv.record = stored
	}
}

func (m *Mover) factsOf(mv *move, s snapshot) facts {
	zones := s.byGroup[mv.route.Source]
	f := facts{now: s.now, route: mv.route, record: mv.record, source: sourceOf(zones), budget: float64(m.MaxExtraNodes), alone: true}
	if !f.record.active() && s.latest[f.record.target] != mv {
		f.record.extra = 0
	}
	busy := map[string]bool{}
	for _, other := range m.moves {
		r := other.claim()
		n := s.byRef[r.target]
		switch {
		case n == nil, !r.active() && s.latest[r.target] != other:
			continue
		case !r.active():
			r.extra = r.leftover(n.Target, m.scaledUpAt[n.ID])
		case other != mv:
			busy[other.route.Source], busy[n.Group.Name] = true, true
		}
		if fit, wanted := other.route.targets[n.ID]; wanted && r.extra > 0 {
			f.budget, f.alone = f.budget-fit.worth(r.extra), f.alone && other == mv
		}
	}

	involved := slices.Clone(zones)
	for _, n := range m.byPreference(mv.route, s) {
		f.targets, involved = append(f.targets, m.targetOf(mv, n, s, busy)), append(involved, n)
	}
	if n := s.byRef[mv.record.target]; n != nil {
		f.last = new(m.targetOf(mv, n, s, busy))
	}
	switch {
	case busy[mv.route.Source]:
		f.hindrance = "another move is bringing pods to the group"
	case slices.ContainsFunc(involved, func(n *nodegroup.NodeGroup) bool { return s.now.Sub(m.scaledUpAt[n.ID]) < quietFor }),
		slices.ContainsFunc(zones, func(n *nodegroup.NodeGroup) bool { return n.Shortfall()+n.PendingFor(0) > 0 }):
		f.hindrance = "pods are causing scale-ups"
	}
	return f
}

func sourceOf(zones []*nodegroup.NodeGroup) (s source) {
	for _, n := range zones {
		s.size, s.spare = s.size+n.Target, s.spare+max(0, n.Target-n.Min)
	}
	// Each zone of a split group is offered all that the group can spare.
	group := zones[0].Group
	s.spare = max(0, min(s.spare, s.size-capacity.Measure(group).Min))
	s.ending = slices.ContainsFunc(group.Instances, func(in awsapi.Instance) bool { return capacity.PhaseOf(in.State) == capacity.Leaving })
	return s
}

func (m *Mover) targetOf(mv *move, n *nodegroup.NodeGroup, s snapshot, busy map[string]bool) target {
	t := target{
		id: n.ID, fit: mv.route.targets[n.ID], size: n.Target, open: n.Shortfall(), room: max(0, n.Max-n.Target),
		failure: mv.refusal, scaledUpAt: m.scaledUpAt[n.ID], busy: busy[n.Group.Name] || n.PendingDecrease > 0,
	}
	if latest := s.latest[ref(n.ID)]; latest != nil {
		t.leftover = latest.record.leftover(t.size-t.open, t.scaledUpAt)
	}
	for _, instance := range n.Instances() {
		if capacity.Fills(instance) && !m.groups.HasNode(instance.ID) {
			t.booting++
		}
	}
	if last := n.LastFailure; last != nil && (last.Zone == "" || n.Covers(last.Zone)) {
		if t.failedAt = last.Time; t.open == 0 && last.Time.After(mv.record.since) {
			t.failure = last.Message
		}
	}
	for _, slot := range n.Placeholders {
		if slot.Failure != nil {
			t.failure = slot.Failure.Message
		}
	}
	return t
}

// byPreference puts the cheapest capacity first. A target with no zone in which
// the source has a node comes last, since volumes tie pods to their zone.
func (m *Mover) byPreference(route *Route, s snapshot) (targets []*nodegroup.NodeGroup) {
	load, cost, away := capacity.FilledByZone(s.byGroup[route.Source][0].Group), map[string]float64{}, map[string]int{}
	for _, id := range slices.Sorted(maps.Keys(route.targets)) {
		n := s.byRef[ref(id)]
		if n == nil {
			continue
		}
		targets, cost[id] = append(targets, n), m.prices.Group(n.Group, n.Zone).Hourly*route.targets[id].ratio
		if !slices.ContainsFunc(n.Group.Zones, func(zone string) bool { return n.Covers(zone) && load[zone] > 0 }) {
			away[id] = 1
		}
	}
	slices.SortStableFunc(targets, func(a, b *nodegroup.NodeGroup) int {
		return cmp.Or(cmp.Compare(away[a.ID], away[b.ID]), cmp.Compare(cost[a.ID], cost[b.ID]))
	})
	return targets
}
