package scale

import (
	"cmp"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// abandonedAfter is how long one nonce must have stood before its maker is taken to be gone.
	abandonedAfter = 2 * time.Minute
	// usualReadLag is how long a read that lacks a new fence is taken to be merely stale.
	usualReadLag = 10 * time.Second
)

// fenceHistory is what outlasts any one fence.
type fenceHistory struct {
	// foreign is the tag of another process, which has stood since foreignSince.
	foreign      string
	foreignSince time.Time
	// touchedAt is when we last raised or lifted a fence, and resumedAt when our last
	// suspension ended. Reads may go on showing what was there before.
	touchedAt, resumedAt time.Time
	// untaggedSince is set while a suspension may be a fence that had no room for its tag.
	untaggedSince time.Time
}

// observeFence follows the tag. When two processes have raised a fence, the one
// whose nonce stays is the one to finish it.
func (g *Group) observeFence() {
	f, others := g.fence, &g.fences
	tag, tagged := g.read.Tags[FenceTag]
	ours := f != nil || g.readAt.Sub(others.touchedAt) <= MaxReadLag
	if ours || tagged || !g.read.Suspends(awsapi.ProcessTerminate) || len(g.read.Tags) < awsapi.MaxTags {
		others.untaggedSince = time.Time{}
	} else {
		others.untaggedSince = cmp.Or(others.untaggedSince, g.now)
	}
	switch {
	case !tagged || ours && strings.HasPrefix(tag, g.config.Epoch):
		others.foreign = ""
	case f != nil && (f.untaggable || g.readAt.Sub(f.taggedAt) <= MaxReadLag):
		f.shareFully()
	case tag != others.foreign:
		others.foreign, others.foreignSince = tag, g.now
		if f != nil {
			g.log.Info("another process has taken over the fence")
			g.fence, g.work.fenced = nil, false
			if !g.calledWithin(leaderChange) { // The autoscaler will ask that process.
				g.dropGrowth(Errorf(ErrUnavailable, "another process has taken over"))
			}
		}
	}
}

// fenceWasRemoved reports whether someone, such as Terraform, may have undone a fence
// that is still needed.
func (g *Group) fenceWasRemoved() bool {
	f := g.fence
	if !g.isProtected() || !g.now.Before(f.neededUntil) || !g.readAt.After(later(g.fences.touchedAt.Add(usualReadLag), f.usableAt)) {
		return false
	}
	_, tagged := g.read.Tags[FenceTag]
	return !g.read.Suspends(awsapi.ProcessTerminate) || !tagged && !f.untaggable
}

func (g *Group) fenceIsAbandoned() bool {
	if g.fence != nil || g.retired != "" {
		return false
	}
	if others := &g.fences; others.foreign != "" {
		return g.reached(others.foreignSince.Add(abandonedAfter))
	}
	return readFenceV1(g.read.Tags) != nil && g.readAt.Sub(g.fences.touchedAt) > MaxReadLag
}

func (g *Group) fenceStatus() nodegroup.Fence {
	switch others := &g.fences; {
	case g.isProtected():
		return nodegroup.Fence{State: nodegroup.FenceUp, Since: g.fence.since}
	case g.fence != nil:
		return nodegroup.Fence{State: nodegroup.FenceDenied, Since: g.fence.since}
	case others.foreign != "":
		return nodegroup.Fence{State: nodegroup.FenceForeign, Since: others.foreignSince}
	case !others.untaggedSince.IsZero():
		return nodegroup.Fence{State: nodegroup.FenceUntagged, Since: others.untaggedSince}
	}
	return nodegroup.Fence{}
}
