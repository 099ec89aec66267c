package asg

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// settleTime is how long a guard outlasts the last sign of a launch. It must
	// exceed ReadLag. blindSettleTime applies when activities cannot be read.
	settleTime      = ReadLag + 2*time.Second
	blindSettleTime = 30 * time.Second
	// clockSkew is how far AWS's clock may be from ours.
	clockSkew = 2 * time.Second
)

// guard watches a group after a write that may leave it with more instances
// than it wants, and raises desired capacity again to take them in.
type guard struct {
	// ceiling is the target up to which surplus is our doing; 0 for no guard.
	ceiling int
	// wroteAt is the time of that write. until moves while launches from before
	// it are in flight.
	wroteAt, until time.Time
	sawLaunch      bool

	fence *fence
	// lifted is the last fence, which reads may go on showing.
	lifted   *fence
	liftedAt time.Time
}

func (gd *guard) active() bool { return gd.ceiling > 0 }

// startGuard begins or renews the guard. The state must be locked.
func (g *group) startGuard(ceiling int) {
	settle := settleTime
	if time.Since(g.deniedAt[actionActivities]) < denialMemory {
		settle = blindSettleTime
	}
	gd := &g.guard
	gd.ceiling, gd.wroteAt, gd.until = max(gd.ceiling, ceiling, 1), time.Now(), time.Now().Add(settle)
	g.watchIfNeeded(g.size())
}

// restoreTo is the target that takes in surplus of our making, or 0 if there
// is none. The state must be locked.
func (g *group) restoreTo() int {
	s := measure(g.aws)
	if wanted := min(s.filled, g.guard.ceiling, s.Max); wanted > s.target {
		return wanted
	}
	return 0
}

// restore reads the group, in a turn, and takes in any late launch.
func (g *group) restore(ctx context.Context) error {
	if current, err := g.readFresh(ctx, toSetSize); current == nil {
		return err
	}
	var target int
	g.locked(func() { target = g.restoreTo() })
	if target == 0 {
		return nil
	}
	return g.setDesired(ctx, target, "raised desired capacity to take in a late launch")
}

// tendGuard is the watcher's step for a guarded group. activities were read
// before the group was; known is false if either read is missing.
func (g *group) tendGuard(ctx context.Context, activities []awsapi.Activity, known bool) {
	var surplus, exposed bool
	g.locked(func() {
		gd := &g.guard
		surplus = g.restoreTo() > 0
		inFlight := !known || launchInFlight(activities, g.aws, gd.wroteAt.Add(clockSkew))
		// A launch that has just finished may not be in the reads yet.
		if extended := time.Now().Add(settleTime); (inFlight || gd.sawLaunch || surplus) && extended.After(gd.until) {
			gd.until = extended
		}
		gd.sawLaunch, exposed = inFlight, known && inFlight && len(g.exposed()) > 0
	})
	var err error
	switch {
	case surplus:
		err = g.inTurn(ctx, func() error { return g.restore(ctx) })
	case exposed:
		err = g.widenFence(ctx)
	default:
		err = g.endGuard(ctx)
	}
	if err != nil && ctx.Err() == nil {
		g.log.Warn("cannot finish guarding against a late launch; will retry", zap.String("error", awsapi.Describe(err)))
	}
}

// widenFence takes in instances that have entered service since the write,
// while launches from before it can still make them surplus.
func (g *group) widenFence(ctx context.Context) error {
	if err := g.fenceTurn.enter(ctx); err != nil {
		return err
	}
	defer g.fenceTurn.leave()
	var wroteAt time.Time
	g.locked(func() { wroteAt = g.guard.wroteAt })
	// Fencing is no write, so it must not make later launches seem ours to await.
	defer g.locked(func() { g.guard.wroteAt = wroteAt })
	return g.raiseFence(ctx, 0)
}

// endGuard lifts the fence once a read taken after the guard's time shows that
// AWS has no reason to scale in.
func (g *group) endGuard(ctx context.Context) error {
	if err := g.fenceTurn.enter(ctx); err != nil {
		return err
	}
	defer g.fenceTurn.leave()
	var over bool
	g.locked(func() { over = g.readAt.time.After(g.guard.until) && g.journal.doubt == nil && g.restoreTo() == 0 })
	if !over {
		return nil
	}
	if err := g.liftFence(ctx); err != nil {
		return err
	}
	g.locked(func() { g.guard.ceiling = 0 })
	return nil
}
