package scale

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// pauseWait is how long an unfenced lowering waits for AWS's next failure, which
// comes about once a minute.
const pauseWait = 75 * time.Second

// increase accepts or refuses the request at the head of the queue. Its nodes show
// as placeholders at once, so it can succeed before its deadline however long the
// write takes or has to wait.
func (g *Group) increase() {
	r := g.requests[0]
	n, err := g.resizable(r.NodeGroup)
	// Surplus that AWS is made to keep would swallow the increase.
	nodes := max(g.size.Desired+g.pending, g.size.Kept) + r.Delta
	switch total := nodes + g.placeholders.synchronous(); {
	case err != nil:
	case g.current.Suspends(awsapi.ProcessLaunch):
		err = Errorf(ErrRefused, "%s cannot grow while its Launch process is suspended", n.ID)
	case total > g.size.Max:
		err = Errorf(ErrRefused, "adding %d would take %s to %d nodes, past its maximum of %d", r.Delta, g.current.Name, total, g.size.Max)
	case total-g.size.Filled > capacity.MaxUnfilled:
		err = Errorf(ErrRefused, "adding %d would leave %s waiting for over %d nodes", r.Delta, g.current.Name, capacity.MaxUnfilled)
	case n.Zone != "" && !slices.Contains(g.current.Zones, n.Zone):
		err = Errorf(ErrRefused, "%s no longer launches in %s", g.current.Name, n.Zone)
	// A launch adds to desired capacity as it stands, before any pending decrease.
	case g.launchMode().Synchronous && g.size.Units(total-min(0, g.pending)) <= g.current.Max:
		g.acceptLaunch(r, n.Zone)
	case n.Zone != "":
		err = Errorf(ErrUnavailable, "%s is still giving up capacity, and has no room until then", g.current.Name)
	default:
		g.pending, g.placeholders.asked = nodes-g.size.Desired, g.now
		// A lowering that got no answer may have given up what the increase counts on.
		g.writes.increasing = g.writes.increasing || g.pending > 0 || g.unsettled()
		g.accept(r)
	}
	if err != nil {
		g.reply(err, r)
	}
	g.work.retryAt = time.Time{}
}

// raised is desired capacity with any pending increase. The write is absolute, so it
// is a decrease if AWS's value is higher than we believe.
func (g *Group) raised() (desired int, doubtful bool) {
	if desired = g.desired.value; g.pending > 0 {
		desired = g.size.Units(g.size.Desired + g.pending)
	}
	return desired, g.inDoubt() || desired < g.desired.highest()
}

// raiseIsDue waits for launches in flight, whose effect the write would undo.
func (g *Group) raiseIsDue() bool {
	if !g.writes.increasing && !g.writes.mustResend || g.writes.inFlight > 0 {
		return false
	}
	_, doubtful := g.raised()
	return !doubtful || g.mayFence()
}

// raise gives AWS a pending increase or, after a call whose effect on desired
// capacity is unknown, what we believe.
func (g *Group) raise() {
	switch desired, doubtful := g.raised(); {
	case g.launchRaisedDesired():
		g.writes.mustResend = false
	case doubtful && g.mustFenceFirst(false):
	case g.pending > 0:
		g.setDesired(desired, g.pending, "increased size")
	default:
		g.setDesired(desired, 0, "confirmed desired capacity")
	}
}

// lowerIsDue reports whether a pending decrease can go to AWS now.
func (g *Group) lowerIsDue() bool {
	w := &g.writes
	switch {
	case g.pending >= 0:
		w.awaitsPauseUntil = time.Time{}
		return false
	case len(g.launches.active) > 0 || w.increasing:
		return false
	case g.needsNoFence():
		return true
	case !w.awaitsPauseUntil.IsZero() && !g.awsIsPausing() && !g.reached(w.awaitsPauseUntil):
		return false
	}
	overdue := g.fence != nil && g.fence.suspended && g.now.Sub(g.fence.since) >= longestFence
	// The fence does not cover pending instances.
	return !overdue && g.reached(w.lowerAt) && g.mayFence() && !slices.ContainsFunc(g.current.Instances, func(instance awsapi.Instance) bool {
		return capacity.PhaseOf(instance.State) == capacity.Starting && g.config.HasNode(instance.ID)
	})
}

// lower is always doubtful, because a launch that nothing shows may land after it.
func (g *Group) lower() {
	switch w := &g.writes; {
	case g.mustFenceFirst(true):
	case !g.needsNoFence() && !g.isProtected() && !g.awsIsPausing() && w.awaitsPauseUntil.IsZero():
		w.awaitsPauseUntil = g.now.Add(pauseWait)
	default:
		w.awaitsPauseUntil = time.Time{}
		g.setDesired(g.size.Units(g.size.Desired+g.pending), g.pending, "lowered desired capacity")
	}
}

// awsIsPausing reports whether no better moment for an unfenced lowering will come.
func (g *Group) awsIsPausing() bool {
	return g.current.Suspends(awsapi.ProcessLaunch) || g.now.Before(g.watch.deniedUntil) || g.watch.attempts.Pausing(g.current.Zones, g.now)
}

// setDesired writes desired capacity, which settles so much of the pending change.
func (g *Group) setDesired(desired, settles int, why string) {
	from, sent, doubtful := g.size.Desired, g.now, g.beginWrite(1)
	if g.fence != nil {
		g.fence.floor = min(g.fence.floor, desired)
	}
	g.call(fmt.Sprint("set desired capacity to ", desired), func(ctx context.Context, cloud Cloud, name string) error {
		return cloud.SetDesired(ctx, name, desired)
	}, func(err error) {
		if g.endWrite(doubtful, err); awsapi.Refused(err) && (settles != 0 || g.writes.increasing || g.writes.mustResend) {
			g.log.Warn("AWS refused to set desired capacity", zap.Int("desired", desired), cause(err))
			g.reply(err, g.accepted...)
			g.accepted = nil
		} else if err != nil {
			g.retryLater("set desired capacity", err)
			return
		}
		// A launch may have used up part of a decrease meanwhile.
		if g.pending -= settles; settles < 0 {
			g.pending = min(0, g.pending)
		}
		if g.writes.increasing, g.writes.mustResend = false, false; err == nil {
			g.desired.change(desired, g.now)
			g.placeholders.asked = sent
			g.recount()
			g.log.Info(why, zap.Int("from", from), zap.Int("to", g.size.Desired))
		}
	})
}
