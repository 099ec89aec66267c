package asg

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// Increase adds delta nodes to a node group.
func (m *Manager) Increase(ctx context.Context, id string, delta int) error {
	n, err := m.writable(id)
	if err != nil {
		return err
	}
	if delta <= 0 {
		return errorf(ErrInvalid, "an increase must be positive, not %d", delta)
	}
	g, r := n.owner, newRequest(ctx)
	m.detach(launchTimeout, func(ctx context.Context) {
		r.done <- g.increase(ctx, r, id, delta)
	})
	return r.wait()
}

func (g *group) increase(ctx context.Context, r *request, id string, delta int) error {
	var mode launchMode
	g.locked(func() { mode = g.launchMode() })
	fenced := mode.synchronous && !g.manager.launchRaisesDesired()
	if fenced {
		if err := g.fenceTurn.enter(r.caller); err != nil {
			return err
		}
		defer g.fenceTurn.leave()
	}
	return g.inTurn(r.caller, func() error {
		shortCtx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		n, err := g.begin(shortCtx, r, id)
		if err != nil {
			return err
		}
		var s size
		g.locked(func() { s, mode.synchronous = g.size(), mode.synchronous && g.launchMode().synchronous })
		// Surplus that AWS is made to keep would swallow the increase.
		target := max(s.target, s.kept) + delta
		switch {
		case n.Group.Suspends(awsapi.ProcessLaunch):
			return errorf(ErrRefused, "%s cannot grow while its Launch process is suspended", id)
		case target > s.Max:
			return errorf(ErrRefused, "adding %d would take %s to %d nodes, past its maximum of %d", delta, g.name, target, s.Max)
		case n.Zone != "" && !slices.Contains(n.Group.Zones, n.Zone):
			return errorf(ErrRefused, "%s no longer launches in %s", g.name, n.Zone)
		}
		if mode.synchronous && n.Group.Desired+s.units(delta) > n.Group.Max {
			// A launch adds to desired capacity as it stands, with all that is owed.
			if mode.synchronous = false; n.Zone != "" {
				return errorf(ErrUnavailable, "%s is still giving up capacity, and has no room until then", g.name)
			}
		}
		if mode.synchronous {
			err := g.launch(ctx, r, n, delta, fenced)
			if n.Zone != "" || !errors.Is(err, errNotSynchronous) && !errors.Is(err, errForeignFence) {
				return err
			}
		} else if n.Zone != "" {
			return errorf(ErrUnavailable, "%s has only just been split into zones", g.name)
		}
		return g.raiseTarget(shortCtx, s.target, target)
	})
}

// raiseTarget uses up what is owed before it asks AWS for more.
func (g *group) raiseTarget(ctx context.Context, from, to int) error {
	desired := measure(g.latest()).target
	if to > desired {
		return g.setDesired(ctx, to, "increased size")
	}
	g.update(func() { g.owed, g.slots.notBefore = desired-to, time.Now() })
	g.log.Info("increased size with capacity that AWS was still launching", zap.Int("from", from), zap.Int("to", to))
	return nil
}
