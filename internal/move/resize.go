package move

import (
	"context"
	"time"
)

const callTimeout = 15 * time.Second

// Increase implements view.Steps. The autoscaler's scale-ups outrank any move: if a
// step has open slots there, the scale-up takes them over, and so finds all of the
// room that it was shown.
func (m *Mover) Increase(ctx context.Context, id string, delta int) error {
	if _, err := m.groups.NodeGroup(id); err != nil || delta <= 0 {
		return m.groups.Increase(ctx, id, delta)
	}
	m.mu.Lock()
	shown, resizing := m.Wish(id), m.resizing[id]
	m.scaledUpAt[id] = time.Now()
	delete(m.probedAt, id)
	if shown.HiddenSlots > 0 || shown.Probed {
		m.contain(m.publish)
	}
	m.mu.Unlock()
	if resizing != nil {
		select {
		case <-resizing:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if n, err := m.groups.NodeGroup(id); err == nil && shown.HiddenSlots > 0 {
		delta -= n.Shortfall()
	}
	return m.grow(ctx, id, delta)
}

// resize does nothing if the autoscaler has grown the node group since the decision.
// New nodes come in the zone, unless that is "".
func (m *Mover) resize(ctx context.Context, id, zone string, delta int, decidedAt time.Time) error {
	m.mu.Lock()
	if !m.scaledUpAt[id].Before(decidedAt) {
		m.mu.Unlock()
		return nil
	}
	done := make(chan struct{})
	m.resizing[id] = done
	m.mu.Unlock()
	defer m.locked(func() {
		delete(m.resizing, id)
		close(done)
	})
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if zone != "" {
		return m.groups.IncreaseIn(ctx, id, zone, delta)
	}
	return m.grow(ctx, id, delta)
}

// grow gives up open slots for a negative delta.
func (m *Mover) grow(ctx context.Context, id string, delta int) error {
	switch {
	case delta > 0:
		return m.groups.Increase(ctx, id, delta)
	case delta < 0:
		return m.groups.Decrease(ctx, id, delta)
	}
	return nil
}
