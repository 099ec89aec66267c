package move

import (
	"context"
	"math"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	told "github.com/asgprovider/asg-provider/internal/view"
)

// Status is one move, for operators.
type Status struct {
	State   State  `json:"state"`
	Message string `json:"message"`
	// ExtraNodes were added to the target, and no source node has gone for them yet.
	ExtraNodes int `json:"extraNodes"`
}

// view is what the moves change in the autoscaler's picture. It is immutable.
type view struct {
	// changes is by node group id, and statuses by the source's name.
	changes  map[string]change
	statuses map[string]Status
}

// change is what the autoscaler is told differently of one node group.
type change struct {
	// keep is how many of its nodes must stay, or all of them.
	keep int
	// hidesSlots is set while its open slots are a step's.
	hidesSlots bool
	// drains makes every node a candidate for removal.
	drains bool
	// probed is set if the latest launch was a move's.
	probed bool
}

const all = math.MaxInt

func (v *view) edit(id string, edit func(*change)) {
	c := v.changes[id]
	edit(&c)
	v.changes[id] = c
}

func (v *view) addStatus(f facts, status Status) {
	if status.ExtraNodes = f.record.extra; !f.record.active() {
		status.ExtraNodes = f.leftover()
	}
	if status.State != "" && (f.route.Pattern != nil || f.route.Blocked()) {
		v.statuses[f.route.Source] = status
	}
}

// addStep lets each change lapse by itself, in case the step's end cannot be stored.
func (v *view) addStep(f facts, sources []*nodegroup.NodeGroup) {
	switch r, age := f.record, f.now.Sub(f.record.since); {
	case !f.wanted():
	case r.phase == launching && age < launchTimeout+storeRetry, r.phase == draining && age < f.route.Timeout:
		v.edit(f.last.id, func(c *change) { c.keep, c.hidesSlots = all, f.ownsSlots() })
		for _, n := range sources {
			v.edit(n.ID, func(c *change) { c.drains = r.phase == draining && age >= warmUp })
		}
	case f.trims():
		v.edit(f.last.id, func(c *change) { c.keep, c.drains = r.goal-r.extra, true })
	}
}

// Status is that of the move out of a group, if it asks for one.
func (m *Mover) Status(group string) (status Status, asked bool) {
	status, asked = m.view.Load().statuses[group]
	return status, asked
}

// Wish implements view.Steps.
//
// A step's target shows its size as its minimum: the autoscaler would otherwise
// pick the new, empty nodes for removal, and so never move pods to them.
func (m *Mover) Wish(id string) told.Wish {
	c := m.view.Load().changes[id]
	wish := told.Wish{Keep: c.keep, Drains: c.drains, Probed: c.probed}
	if c.hidesSlots {
		wish.HiddenSlots = all
	}
	return wish
}

// Increase carries out one of the autoscaler's scale-ups, which outrank any move.
// If a step has open slots there, the scale-up takes them over, and so finds all
// of the room that it was shown.
func (m *Mover) Increase(ctx context.Context, id string, delta int) error {
	if _, err := m.groups.NodeGroup(id); err != nil || delta <= 0 {
		return m.groups.Increase(ctx, id, delta)
	}
	m.mu.Lock()
	shown, resizing := m.view.Load().changes[id], m.resizing[id]
	m.scaledUpAt[id] = time.Now()
	delete(m.probedAt, id)
	if shown != (change{}) {
		m.contain(func() { m.review(false) })
	}
	m.mu.Unlock()
	if resizing != nil {
		select {
		case <-resizing:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if n, err := m.groups.NodeGroup(id); err == nil && shown.hidesSlots {
		delta -= n.Shortfall()
	}
	return m.grow(ctx, id, delta)
}
