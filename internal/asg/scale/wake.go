package scale

import "time"

// reached reports whether the time has come. A rule that waits for one must list it in planWake.
func (g *Group) reached(t time.Time) bool { return !g.now.Before(t) }

// wakeAt asks for a Tick at the earliest of the times that are still to come.
func (g *Group) wakeAt(times ...time.Time) {
	for _, t := range times {
		if wake := &g.effects.WakeAt; !g.reached(t) && (wake.IsZero() || t.Before(*wake)) {
			*wake = t
		}
	}
}

// planWake lists the times at which nextWork may give another answer.
func (g *Group) planWake() {
	g.wakeAt(g.work.retryAt, g.writes.lowerAt, g.writes.awaitsPauseUntil)
	if f := g.fence; f != nil {
		g.wakeAt(f.adoptedAt, f.holdUntil)
	}
	if g.fences.foreign != nil {
		g.wakeAt(g.abandonedAt())
	}
	// The autoscaler's next call is no event, so a write that waits for one looks again.
	if g.isGrowing() && !g.mayFence() {
		g.wakeAt(g.now.Add(rereadStep))
	}
	if g.config.SyncLimits {
		g.wakeAt(g.born.Add(unseenWrite), g.limits.notBefore)
	}
}

// expires reports whether the time has come, and otherwise asks to be woken then.
func (g *Group) expires(t time.Time) bool {
	g.wakeAt(t)
	return g.reached(t)
}
