package move

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/view"
)

const (
	// probeMemory outlasts any cap that a failed launch can cause.
	probeMemory = 10 * time.Minute
	// offerLife ends the offers of a look that no other has followed.
	offerLife = lookTimeout
)

// published is what the moves tell the autoscaler and operators. It is immutable.
type published struct {
	// wishes and extra are by node group id, and statuses by the source's name.
	wishes   map[string]view.Wish
	extra    map[string]int
	statuses map[string]Status
}

// Wish implements view.Steps.
func (m *Mover) Wish(id string) view.Wish { return m.published.Load().wishes[id] }

// Status is that of the move out of a group, if it asks for one.
func (m *Mover) Status(group string) (status Status, asked bool) {
	status, asked = m.published.Load().statuses[group]
	return status, asked
}

// ExtraNodes counts the empty nodes in the targets of steps, by node group id. Do not change it.
func (m *Mover) ExtraNodes() map[string]int { return m.published.Load().extra }

// publish reads memory alone. Mover.mu must be held.
func (m *Mover) publish() {
	next := &published{wishes: map[string]view.Wish{}, extra: map[string]int{}, statuses: map[string]Status{}}
	defer m.published.Store(next)
	if len(m.moves)+len(m.probedAt) == 0 {
		return
	}
	s := m.snapshot()
	obstacle := m.mustNotAct(s)
	m.moves = slices.DeleteFunc(m.moves, func(mv *move) bool { return s.byGroup[mv.source] == nil })
	for _, mv := range m.moves {
		mv.recall(s)
		if obstacle != "" || mv.unreadable {
			mv.result = result{}
		}
		maps.Copy(next.extra, mv.result.extra)
		if status := mv.statusFor(obstacle); mv.route.wanted() || mv.route.Blocked() {
			next.statuses[mv.source] = status
			m.announce(mv, status)
		}
		if !m.ReadOnly {
			m.addWishes(next, mv, s)
		}
	}
	maps.DeleteFunc(m.probedAt, func(_ string, at time.Time) bool { return s.now.Sub(at) > probeMemory })
	for id := range m.probedAt {
		next.edit(id, func(w *view.Wish) { w.Probed = true })
	}
}

// addWishes lets each wish lapse by itself, in case the step's end cannot be stored.
func (m *Mover) addWishes(next *published, mv *move, s snapshot) {
	r, age := mv.record, s.now.Sub(mv.record.since)
	if !r.active() || age > max(joinTimeout, 2*mv.route.Timeout+longestDrain) {
		return
	}
	target, protected := s.byRef[r.target], mv.result.protected
	if target != nil && r.phase == launching && age < joinTimeout+storeRetry && !m.takenOver(r, target) {
		next.edit(target.ID, func(w *view.Wish) { w.HiddenSlots = math.MaxInt })
		m.probedAt[target.ID] = s.now
	}
	if target != nil && mv.result.at.IsZero() && age < max(joinTimeout, mv.route.Timeout) {
		// Until a new process has looked, any of the target's nodes may be the step's.
		protected = map[string]string{}
		for _, in := range membersOf([]*nodegroup.NodeGroup{target}) {
			protected[in.ID] = target.ID
		}
	}
	for _, instance := range slices.Sorted(maps.Keys(protected)) {
		next.edit(protected[instance], func(w *view.Wish) { w.Protected = append(w.Protected, instance) })
	}
	if s.now.Sub(mv.result.at) < offerLife && mv.route.window.Open(s.now) {
		for _, n := range mv.result.offered {
			next.edit(n.group, func(w *view.Wish) { w.Offered = append(w.Offered, n.instance) })
		}
	}
}

func (p *published) edit(id string, edit func(*view.Wish)) {
	wish := p.wishes[id]
	edit(&wish)
	p.wishes[id] = wish
}
