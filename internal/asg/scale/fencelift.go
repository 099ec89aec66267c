package scale

import (
	"context"
	"errors"
	"math"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

func (g *Group) holdIsOver() bool {
	return g.fence != nil && !g.isGrowing() && g.reached(g.fence.holdUntil)
}

// ours is the desired capacity that would keep every instance of our making, or 0 if
// the owner has lowered it.
func (g *Group) ours() int {
	f := g.fence
	floor, ceiling := f.floor, f.ceiling
	// No process sets a size of zero on a group with instances, so a floor of 1 still spots
	// the owner's. Repeated decrements can lead there too, unless we have set the size since.
	if f.shared {
		floor, ceiling = min(floor, 1), math.MaxInt
		if !f.sizeIsSet || len(g.instances.ending)+len(g.instances.died) > 0 {
			floor = 0
		}
	}
	if g.read.Desired < floor {
		return 0
	}
	return min(g.size.Units(g.size.Filled), ceiling)
}

// takenIn is desired capacity once it has taken in all such surplus that it can.
func (g *Group) takenIn() int { return max(g.desired.value, min(g.ours(), g.current.Max)) }

// unfencedSurplus cannot wait for the end of the hold: AWS scales in within seconds.
func (g *Group) unfencedSurplus() bool {
	return g.fence != nil && !g.isProtected() && g.increase.nodes == 0 && g.writes.inFlight == 0 && g.now.Before(g.watch.guardUntil) && g.takenIn() > g.desired.value
}

func (g *Group) takeInSurplus() {
	g.setDesired(g.takenIn(), 0, "raised desired capacity to take in a late launch", nil)
}

// finishFence takes in surplus, and only then lets AWS scale in again.
func (g *Group) finishFence() {
	f := g.fence
	f.shared = f.shared || g.contested() || g.contact.Since.After(f.since)
	switch surplus := g.takenIn() > g.desired.value; {
	case g.readAt.Before(f.holdUntil):
		g.work.fresh = false
	case surplus && g.contested():
		// Another process may have raised it further, so this write needs a hold of its own.
		g.desired.change(g.takenIn(), g.now)
		g.writes.mustResend = true
	case surplus:
		g.takeInSurplus()
	case g.desired.disputed && g.read.Desired < g.size.Units(g.size.Filled):
		f.holdUntil = g.now.Add(rereadStep) // The read is stale, or a late write has made a surplus.
	case g.launchMode().Synchronous && g.ours() > g.current.Max && g.current.Max > 0:
		// A launch on top of a late one, or of another process's, may have passed the maximum.
		g.pause("lift the fence", errors.New("the group has more instances than its maximum; raise that, or remove some"), nil)
	default:
		g.lift(f)
	}
}

// lift undoes one part of the fence after another. What the read does not show is
// gone already, and may since be another process's.
func (g *Group) lift(f *fence) {
	step := func(write string, send func(context.Context, Cloud, string) error, done func()) {
		g.call(write, send, func(err error) {
			g.fences.touchedAt = g.now
			if err == nil {
				done()
				return
			}
			if awsapi.KindOf(err) == awsapi.Uncertain && f.suspended && !f.ownerFirst {
				// A resume that lands late would undo the next fence.
				g.writes.lowerAt, g.fences.resumedAt = g.now.Add(maxLateWrite), g.now
			}
			g.pause("lift the fence", err, nil)
		})
	}
	var keys, protected []string
	if old := readFenceV1(g.read.Tags); old != nil && old.header == f.v1 {
		keys, protected = old.keys, old.protected(g.current)
	}
	if _, tagged := g.read.Tags[FenceTag]; tagged {
		keys = append(keys, FenceTag)
	}
	lifted := func() {
		g.fence, g.work.fresh, g.work.retryPause = nil, false, 0
		g.log.Info("fence is lifted")
	}
	untag := func() {
		step("untag the fence", func(ctx context.Context, cloud Cloud, name string) error { return cloud.DeleteTags(ctx, name, keys) }, lifted)
	}
	switch {
	case f.suspended && !f.ownerFirst && g.read.Suspends(awsapi.ProcessTerminate):
		step("resume Terminate", func(ctx context.Context, cloud Cloud, name string) error {
			return cloud.Resume(ctx, name, awsapi.ProcessTerminate)
		}, func() {
			f.suspended, f.protects, g.fences.resumedAt = false, false, g.now
			if g.now.Sub(f.since) >= longestFence {
				g.writes.lowerAt = g.now.Add(rest)
			}
			f.since = g.now
			if g.fence == f {
				g.lift(f)
			}
		})
	case len(protected) > 0:
		step("remove scale-in protection", func(ctx context.Context, cloud Cloud, name string) error {
			return cloud.Unprotect(ctx, name, protected)
		}, untag)
	case len(keys) > 0:
		untag()
	default:
		lifted()
	}
}
