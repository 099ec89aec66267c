package scale

import (
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
)

const (
	// Hold is how long a fence stands after a doubtful write. It outlasts a hidden launch, a
	// second that AWS began without counting the first, and then a stale read. It also exceeds
	// twice unseenWrite: another process may tag because it cannot see our tag yet, and we
	// must see its tag before we resume.
	Hold = 2*MaxHiddenLaunch + MaxReadLag
	// A fence that has stood for longestFence takes no more lowerings, and a rest
	// follows it, so that AWS can replace unhealthy instances.
	longestFence, rest = 3 * time.Minute, 2 * time.Minute
)

// phase is how far a fence has come. A doubtful write takes it back to raising.
type phase int

const (
	// adopting: our tag has replaced that of another process, which may still lift the
	// fence until it has seen ours. No doubtful write is made.
	adopting phase = iota
	// raising: the tag is written, and the suspension is on its way.
	raising
	// holding: any surplus that the writes caused has yet to show.
	holding
	// covering: desired capacity is being raised over that surplus.
	covering
	// lifting: Terminate is being resumed, and the tag removed.
	lifting
)

// fence keeps AWS from scaling in, by suspending the group's Terminate process, until
// any surplus that a doubtful write caused can be seen and covered. If the suspension
// is not allowed, the same record drives a close watch instead.
type fence struct {
	phase phase
	// adopting ends at adoptedAt, and holding at holdUntil.
	adoptedAt, holdUntil time.Time
	// neededUntil is one hold after the last doubtful write. Putting back a fence that
	// someone has removed moves only holdUntil.
	neededUntil time.Time
	// since is when the suspension began, in whichever process, and openedAt when this
	// process made or adopted the fence.
	since, openedAt time.Time

	// tag is our latest, and taggedAt when AWS answered it. untaggable says that it refused.
	tag        string
	taggedAt   time.Time
	untaggable bool
	// protects says that Terminate is suspended, and mayBeSuspended that we cannot rule it out.
	protects, mayBeSuspended bool
	// ownerFirst says that the owner had suspended Terminate, so it is not ours to resume.
	ownerFirst bool
	// loweredLast says that our last write gave up slots.
	loweredLast bool
	// v1 is the header of the earlier format's fence that this one is to lift.
	v1 string

	allowance allowance
	cover     coverState
	// obstacle says why the fence cannot be lifted, or is "".
	obstacle nodegroup.FenceObstacle
}

// age ends the phases that only wait.
func (f *fence) age(now time.Time) {
	if f.phase == adopting && !now.Before(f.adoptedAt) {
		f.phase = holding
	}
	if f.phase == holding && !now.Before(f.holdUntil) {
		f.phase = covering
	}
}

// holdFor keeps the fence up until then, and has covering start afresh.
func (f *fence) holdFor(until time.Time) {
	f.holdUntil = until
	f.cover.counted = false
	if f.phase != adopting {
		f.phase = holding
	}
}

// extendHold starts the hold again, from the latest that AWS may apply a write of ours.
func (g *Group) extendHold() {
	g.fence.holdFor(later(g.now, g.writes.settleAt).Add(Hold))
	if g.unsettled() {
		g.fence.allowance.expectUnseenWrites()
	}
}

func (g *Group) isProtected() bool { return g.fence != nil && g.fence.protects }

// fenceWork is the function of the fence's phase, or nil while it only waits. An increase
// goes first, since a covering write would undo a launch that is under way.
func (g *Group) fenceWork() func() {
	if g.fence == nil || g.isGrowing() {
		return nil
	}
	switch g.fence.phase {
	case covering:
		return g.cover
	case lifting:
		return g.lift
	default:
		return nil
	}
}

func (g *Group) fenceStatus() nodegroup.Fence {
	switch f, others := g.fence, &g.fences; {
	case g.isProtected():
		return nodegroup.Fence{State: nodegroup.FenceUp, Since: f.since, Obstacle: f.obstacle}
	case f != nil:
		return nodegroup.Fence{State: nodegroup.FenceDenied, Since: f.since}
	case others.foreign != nil:
		return nodegroup.Fence{State: nodegroup.FenceForeign, Since: others.foreign.since}
	case !others.untaggedSince.IsZero():
		return nodegroup.Fence{State: nodegroup.FenceUntagged, Since: others.untaggedSince}
	}
	return nodegroup.Fence{}
}
