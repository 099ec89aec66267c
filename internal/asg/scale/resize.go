package scale

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// pauseWait is how long an unfenced lowering waits for AWS's next failure, which
// comes about once a minute.
const pauseWait = 75 * time.Second

// dropRefused drops what AWS refuses to hear, so that the target is again what AWS has.
func (g *Group) dropRefused(err error) {
	if awsapi.Refused(err) {
		g.reply(err, g.accepted...)
		g.pendingDecrease = 0
		g.writes.mustResend = false
	}
}

// lowerIsDue reports whether a pending decrease can go to AWS now.
func (g *Group) lowerIsDue() bool {
	switch w, f := &g.writes, g.fence; {
	case g.pendingDecrease == 0 || g.isGrowing():
		return false
	case g.needsNoFence():
		return true
	case !g.reached(w.lowerAt) || !g.mayFence():
		return false
	case !g.reached(w.awaitsPauseUntil) && !g.awsIsPausing():
		return false
	case f != nil && f.mayBeSuspended && g.now.Sub(f.since) >= longestFence:
		return false
	}
	// A suspension does not keep AWS from ending a pending instance.
	return !slices.ContainsFunc(g.current.Instances, g.isPendingNode)
}

// lower is always doubtful, because a launch that nothing shows may land after it.
func (g *Group) lower() {
	switch w := &g.writes; {
	case g.mustFence():
		g.raiseFence(true, nil)
	case !g.isProtected() && w.awaitsPauseUntil.IsZero():
		// lowerIsDue now waits for the safest moment, which may have come already.
		w.awaitsPauseUntil = g.now.Add(pauseWait)
	default:
		w.awaitsPauseUntil = time.Time{}
		g.setDesired(g.size.Units(g.size.Desired-g.pendingDecrease), g.pendingDecrease, "lowered desired capacity", g.dropRefused)
	}
}

// awsIsPausing reports whether no better moment for an unfenced lowering will come.
func (g *Group) awsIsPausing() bool {
	return g.current.Suspends(awsapi.ProcessLaunch) || g.now.Before(g.watch.deniedUntil) || g.watch.attempts.Pausing(g.current.Zones, g.now)
}

// setDesired writes desired capacity, which settles so much of the pending decrease.
// answered hears the outcome.
func (g *Group) setDesired(desired, settles int, why string, answered func(error)) {
	from, sent := g.size.Desired-g.increase.raised, g.now
	highest, filled := g.desired.atMost, g.size.Units(g.size.Filled)
	asked := g.size.Units(min(g.increase.nodes, g.increase.raised))
	doubtful := g.beginWrite(1)
	g.call(fmt.Sprint("set desired capacity to ", desired), func(ctx context.Context, cloud Cloud, name string) error {
		return cloud.SetDesired(ctx, name, desired)
	}, func(err error) {
		if g.endWrite(doubtful, err) && g.fence != nil {
			g.fence.allowance.noteSize(desired, highest, filled)
		}
		if err != nil {
			g.pause("set desired capacity", err, answered)
			return
		}
		if g.fence != nil {
			g.fence.allowance.asked += asked
			g.fence.allowance.wroteSize = true
			g.fence.loweredLast = settles > 0
		}
		g.desired.change(desired, g.now)
		g.confirmDesired()
		g.increase = increase{}
		g.pendingDecrease = max(0, g.pendingDecrease-settles)
		g.placeholders.asked = sent
		g.recount()
		g.log.Info(why, zap.Int("from", from), zap.Int("to", g.size.Desired))
		answered(nil)
	})
}

// confirmDesired notes that AWS holds the desired capacity that we believe.
func (g *Group) confirmDesired() {
	g.writes.mustResend = false
	if g.fence != nil {
		g.fence.allowance.mayFall = 0
	}
}
