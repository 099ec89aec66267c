package asg

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// errNotYet says that lowering desired capacity is unsafe for the moment.
var errNotYet = errors.New("a launch is in flight")

// Decrease gives up -delta of a node group's slots, or as many as it has above
// its minimum. The autoscaler asks for more than that as a matter of course,
// and a refusal would end its loop.
func (m *Manager) Decrease(ctx context.Context, id string, delta int) error {
	n, err := m.writable(id)
	if err != nil {
		return err
	}
	if delta >= 0 {
		return errorf(ErrInvalid, "a decrease must be negative, not %d", delta)
	}
	g, r := n.owner, newRequest(ctx)
	m.detach(writeTimeout, func(ctx context.Context) {
		given := 0
		err := g.inTurn(r.caller, func() error {
			n, err := g.begin(ctx, r, id)
			if err != nil {
				return err
			}
			given = g.giveUp(-delta, func(open slot) bool { return n.covers(open.zone) })
			if given < -delta {
				g.log.Info("decrease limited to unfilled capacity above the minimum", zap.Int("asked", -delta), zap.Int("given", given))
			}
			return nil
		})
		if given > 0 {
			r.accept()
			err = g.tryToRepay(ctx)
		}
		r.done <- err
	})
	return r.wait()
}

// giveUp takes up to limit matching slots off the target, in a turn. AWS is
// then owed the same change. Slots that the minimum keeps get new ids, which
// restarts the autoscaler's timers for them.
func (g *group) giveUp(limit int, matches func(slot) bool) (given int) {
	if limit == 0 {
		return 0
	}
	g.update(func() {
		s := g.size()
		given = max(0, min(g.slots.remove(limit, matches), s.target-s.Min))
		if g.owed += given; given > 0 {
			g.log.Info("gave up unfilled capacity", zap.Int("from", s.target), zap.Int("to", s.target-given))
		}
	})
	return given
}

// tryToRepay makes one attempt to lower desired capacity by what is owed. It
// fails only if AWS refuses; otherwise the watcher keeps trying.
func (g *group) tryToRepay(ctx context.Context) error {
	err := g.repay(ctx)
	if refusal, refused := errors.AsType[lowerRefused](err); refused {
		g.update(func() { g.owed = 0 })
		g.log.Warn("AWS refused to lower desired capacity", zap.String("error", awsapi.Describe(refusal.error)))
		return refusal.error
	}
	if err != nil {
		g.log.Debug("not lowering desired capacity yet", zap.String("reason", awsapi.Describe(err)))
	}
	return nil
}

type lowerRefused struct{ error }

// repay is the only place that lowers desired capacity without naming an
// instance. A launch can land between any read and that write, and AWS then
// picks a node to end. So it waits for launches that it can see, fences the
// running instances against those that it cannot, and leaves a guard behind.
func (g *group) repay(ctx context.Context) error {
	if err := g.fenceTurn.enter(ctx); err != nil {
		return err
	}
	defer g.fenceTurn.leave()

	var known *awsapi.Group
	var owed int
	g.locked(func() { known, owed = g.aws, g.owed })
	if owed == 0 {
		return nil
	}
	before := measure(known)
	if before.filled > 0 {
		if before.starting > 0 {
			return errNotYet
		}
		activities, err := g.activities(ctx)
		if err != nil {
			return err
		}
		if launchInFlight(activities, known, time.Now().Add(clockSkew)) {
			return errNotYet
		}
		if err := g.raiseFence(ctx, before.target); err != nil {
			return err
		}
	}
	return g.inTurn(ctx, func() error {
		current, err := g.readForWrite(ctx, toSetSize)
		if err != nil {
			return err
		}
		now := measure(current)
		var safe bool
		g.locked(func() {
			owed, safe = g.owed, now.filled == 0 || before.filled > 0 && now.starting == 0 && g.fenceHolds()
			if owed > 0 && safe {
				g.startGuard(now.target)
			}
		})
		if owed == 0 {
			return nil
		}
		if !safe {
			return errNotYet
		}
		err = g.setDesired(ctx, now.target-owed, "lowered desired capacity")
		g.locked(func() { g.startGuard(now.target) })
		if awsapi.Refused(err) {
			return lowerRefused{err}
		}
		if now.filled == 0 {
			return err
		}
		return errors.Join(err, g.restore(ctx))
	})
}
