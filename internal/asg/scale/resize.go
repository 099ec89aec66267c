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

// giveWay drops what AWS refuses to hear, so that the target is again what AWS has.
func (g *Group) giveWay(err error) {
	if awsapi.Refused(err) {
		g.reply(err, g.accepted...)
		g.pendingDecrease, g.writes.mustResend = 0, false
	}
}

// lowerIsDue reports whether a pending decrease can go to AWS now.
func (g *Group) lowerIsDue() bool {
	w := &g.writes
	switch {
	case g.pendingDecrease == 0:
		w.awaitsPauseUntil = time.Time{}
		return false
	case g.isGrowing():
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
	case g.mustFenceFirst(true, nil):
	case !g.needsNoFence() && !g.isProtected() && !g.awsIsPausing() && w.awaitsPauseUntil.IsZero():
		w.awaitsPauseUntil = g.now.Add(pauseWait)
	default:
		w.awaitsPauseUntil = time.Time{}
		g.setDesired(g.size.Units(g.size.Desired-g.pendingDecrease), g.pendingDecrease, "lowered desired capacity", g.giveWay)
	}
}

// awsIsPausing reports whether no better moment for an unfenced lowering will come.
func (g *Group) awsIsPausing() bool {
	return g.current.Suspends(awsapi.ProcessLaunch) || g.now.Before(g.watch.deniedUntil) || g.watch.attempts.Pausing(g.current.Zones, g.now)
}

// setDesired writes desired capacity, which settles so much of the pending decrease.
// failed may be nil.
func (g *Group) setDesired(desired, settles int, why string, failed func(error)) {
	from, sent, doubtful := g.size.Desired-g.increase.raised, g.now, g.beginWrite(1)
	if g.fence != nil {
		g.fence.floor = min(g.fence.floor, desired)
	}
	g.call(fmt.Sprint("set desired capacity to ", desired), func(ctx context.Context, cloud Cloud, name string) error {
		return cloud.SetDesired(ctx, name, desired)
	}, func(err error) {
		g.endWrite(doubtful, err)
		if err != nil {
			g.pause("set desired capacity", err, failed)
			return
		}
		if g.fence != nil {
			g.fence.sizeIsSet = true
		}
		// An increase that has waited is only now a write that reads may lag behind.
		g.desired.mayShow(desired-g.size.Units(g.increase.raised), g.now)
		g.desired.change(desired, g.now)
		g.increase = increase{}
		g.pendingDecrease, g.writes.mustResend, g.placeholders.asked = max(0, g.pendingDecrease-settles), false, sent
		g.recount()
		g.log.Info(why, zap.Int("from", from), zap.Int("to", g.size.Desired))
	})
}
