package scale

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// abandonedAfter is how long one nonce must have stood before its maker is taken to be gone.
	// A standby replica gives the one in charge a minute more.
	abandonedAfter, standbyDelay = 2 * time.Minute, time.Minute
	// usualReadLag is how long a read that lacks a new fence is taken to be merely stale.
	usualReadLag = 10 * time.Second
)

// fenceHistory is what outlasts any one fence.
type fenceHistory struct {
	// foreign is nil unless another process has a fence up. This one then has none.
	foreign *foreignTag
	// touchedAt is when we last raised or lifted a fence, and resumedAt when our last
	// suspension ended. Reads may go on showing what was there before.
	touchedAt, resumedAt time.Time
	// emptyAt is when a read last showed no instance, so that writes needed no fence.
	emptyAt time.Time
	// displacedAt is set from losing a fence until the autoscaler shows whom it is calling.
	displacedAt time.Time
	// untaggedSince is set while a suspension may be a fence that had no room for its tag.
	untaggedSince time.Time
}

// observeFence follows the tag. When two processes have raised a fence, the one
// whose nonce stays is the one to finish it.
func (g *Group) observeFence() {
	f, others := g.fence, &g.fences
	if !slices.ContainsFunc(g.read.Instances, capacity.Fills) {
		others.emptyAt = g.readAt
	}
	tag, tagged := g.read.Tags[FenceTag]
	mayShowOurs := f != nil || g.readMayPredate(others.touchedAt)
	if !mayShowOurs && g.read.Suspends(awsapi.ProcessTerminate) && awsapi.TagRoom(g.read.Tags) <= 0 {
		others.untaggedSince = cmp.Or(others.untaggedSince, g.now)
	} else {
		others.untaggedSince = time.Time{}
	}
	switch {
	case !tagged || mayShowOurs && strings.HasPrefix(tag, g.config.Epoch):
		others.foreign = nil
	case f != nil && (f.untaggable || g.readMayPredate(f.taggedAt)):
		// Our tag may be the later one. If so, the other process's writes are ours to cover.
		f.allowance.expectUnseenWrites()
	case others.foreign == nil || tag != others.foreign.value:
		others.foreign = g.readForeignTag(tag)
		if f != nil {
			g.handOverFence()
		}
	}
}

func (g *Group) handOverFence() {
	g.log.Info("another process has taken over the fence")
	g.fence = nil
	g.work.fenced = false
	g.fences.displacedAt = g.now
}

// settleDisplacement decides the fate of the increases that were waiting when the fence
// was lost. If the autoscaler has gone to the other process, it will ask there.
func (g *Group) settleDisplacement() {
	switch at := g.fences.displacedAt; {
	case at.IsZero():
	case g.facts.Last.After(at):
		g.fences.displacedAt = time.Time{}
	case g.facts.Last.IsZero() || g.reached(at.Add(abandonedAfter)):
		g.fences.displacedAt = time.Time{}
		g.dropGrowth(Errorf(ErrUnavailable, "another process has taken over"))
	}
}

// fenceWasRemoved reports whether someone, such as Terraform, may have undone a fence
// that is still needed.
func (g *Group) fenceWasRemoved() bool {
	f := g.fence
	if !g.isProtected() || f.phase == adopting || g.reached(f.neededUntil) || g.readAt.Sub(g.fences.touchedAt) <= usualReadLag {
		return false
	}
	_, tagged := g.read.Tags[FenceTag]
	return !g.read.Suspends(awsapi.ProcessTerminate) || !tagged && !f.untaggable
}

// fenceIsAbandoned reports whether there is a fence that no process is finishing.
func (g *Group) fenceIsAbandoned() bool {
	if g.fence != nil || g.retired != "" {
		return false
	}
	if g.fences.foreign != nil {
		return g.reached(g.abandonedAt())
	}
	return readFenceV1(g.read.Tags) != nil && !g.readMayPredate(g.fences.touchedAt)
}

func (g *Group) abandonedAt() time.Time {
	at := g.fences.foreign.writtenAt.Add(abandonedAfter)
	if !g.calledWithin(abandonedAfter) {
		return at.Add(standbyDelay)
	}
	return at
}
