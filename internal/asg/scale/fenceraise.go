package scale

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// eksRecheck is how often a lowering asks whether EKS is still busy.
const eksRecheck = 30 * time.Second

var errEKSIsBusy = errors.New("EKS is updating or deleting the node group")

// needsNoFence reports whether AWS has lately shown the group with no instance, so that
// any it has now are too young to be nodes. A fence that is up may be keeping them, though.
func (g *Group) needsNoFence() bool {
	return g.fence == nil && g.fences.foreign == nil && g.size.Filled == 0 && !slices.ContainsFunc(g.read.Instances, capacity.Fills)
}

// mustFence reports whether a doubtful write has yet to get its fence.
func (g *Group) mustFence() bool { return !g.work.fenced && !g.needsNoFence() }

// mayFence reports whether a doubtful write can go on. None is made behind a fence that
// another process may lift, and only the process that is being called adopts one early.
func (g *Group) mayFence() bool {
	if g.fence != nil {
		return g.fence.phase != adopting
	}
	return g.fences.foreign == nil && g.fences.displacedAt.IsZero() || !g.leaderMayHaveLeft()
}

// raiseFence asks EKS first, which cannot delete a node group during a suspension.
// failed may be nil.
func (g *Group) raiseFence(canWait bool, failed func(error)) {
	cluster, name := g.read.Tags[awsapi.TagEKSCluster], g.read.Tags[awsapi.TagEKSNodegroup]
	// EKS is not asked about a suspension that is there already.
	if name == "" || g.fences.foreign != nil || !canWait && g.read.Suspends(awsapi.ProcessTerminate) {
		g.tagFence(failed)
		return
	}
	var managed awsapi.Nodegroup
	g.call("", func(ctx context.Context, cloud Cloud, _ string) (err error) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		managed, err = cloud.Nodegroup(ctx, cluster, name)
		return err
	}, func(error) {
		switch {
		case managed.Status != "UPDATING" && managed.Status != "DELETING": // If EKS will not say, nodes matter more.
			g.tagFence(failed)
		case canWait:
			g.log.Info("not lowering desired capacity while " + errEKSIsBusy.Error())
			g.writes.lowerAt = g.now.Add(eksRecheck)
		default:
			g.openFence(g.now, nil)
			g.fenceIsUp(errEKSIsBusy)
		}
	})
}

// tagFence writes the tag, and then suspends. It does both whatever reads show, since
// they may be too old to show that someone has undone either.
func (g *Group) tagFence(failed func(error)) {
	foreign, ownerFirst, since := g.fences.foreign, g.ownerSuspendedFirst(), g.suspendedSince()
	tag := g.newFenceTag(since, ownerFirst)
	g.fences.touchedAt = g.now
	g.call("tag the fence", func(ctx context.Context, cloud Cloud, name string) error {
		return cloud.PutTags(ctx, name, map[string]string{FenceTag: tag})
	}, func(err error) {
		f := g.openFence(since, foreign)
		f.ownerFirst = ownerFirst
		f.untaggable = awsapi.Refused(err)
		wasSuspended := f.mayBeSuspended || foreign != nil
		// Our tag may have replaced one that we never saw, whose suspension is then ours to end.
		f.mayBeSuspended = true
		if f.untaggable {
			g.log.Warn("cannot record the fence in a tag; a crash now would leave Terminate suspended", cause(err))
		} else if foreign != nil {
			f.phase = adopting
			f.adoptedAt = g.now.Add(unseenWrite)
		}
		if mayPass(err) {
			g.pause("raise the fence", err, failed)
			return
		}
		f.tag = tag
		f.taggedAt = g.now
		if f.phase != adopting {
			g.suspend(f, wasSuspended, failed)
		}
	})
}

func (g *Group) suspend(f *fence, wasSuspended bool, failed func(error)) {
	f.phase = raising
	g.call("suspend Terminate", func(ctx context.Context, cloud Cloud, name string) error {
		return cloud.Suspend(ctx, name, awsapi.ProcessTerminate)
	}, func(err error) {
		f.phase = holding
		f.mayBeSuspended = wasSuspended || !awsapi.Refused(err)
		if mayPass(err) {
			g.pause("raise the fence", err, failed)
		} else if g.fence == f {
			g.fenceIsUp(err)
		}
	})
}

// mayPass tells a failure that is worth waiting out from a refusal, after which
// the write goes ahead without what was refused.
func mayPass(err error) bool { return err != nil && !awsapi.Refused(err) }

// ownerSuspendedFirst reports whether the read shows a suspension that no fence made.
func (g *Group) ownerSuspendedFirst() bool {
	switch tag, tagged := g.read.Tags[FenceTag]; {
	case !g.read.Suspends(awsapi.ProcessTerminate):
		return false
	case g.fence != nil && g.fence.mayBeSuspended:
		return g.fence.ownerFirst
	case tagged:
		return saysOwnerFirst(tag)
	}
	return !g.readMayPredate(g.fences.resumedAt)
}

// suspendedSince is the start of the suspension that a fence raised now would continue.
func (g *Group) suspendedSince() time.Time {
	switch foreign := g.fences.foreign; {
	case g.fence != nil:
		return g.fence.since
	case foreign != nil && g.read.Suspends(awsapi.ProcessTerminate):
		return foreign.since
	}
	return g.now
}

// fenceIsUp lets the write go ahead. refusal is what kept us from suspending, or nil.
func (g *Group) fenceIsUp(refusal error) {
	f := g.fence
	f.protects = refusal == nil || (f.protects || f.ownerFirst) && g.read.Suspends(awsapi.ProcessTerminate)
	g.work.fenced = true
	g.fences.touchedAt = g.now
	if f.protects {
		g.log.Info("fence is up")
	} else {
		g.log.Warn("the group is unfenced, so a late launch could cost a node", zap.String("reason", awsapi.Describe(refusal)))
	}
}

// openFence returns our fence, made now if there was none, with its hold begun afresh.
// It adopts any other fence: the given one, or one that a read has shown since.
func (g *Group) openFence(since time.Time, foreign *foreignTag) *fence {
	if g.fence == nil {
		g.fence = &fence{
			phase: holding, since: since, openedAt: g.now, neededUntil: g.now.Add(Hold),
			allowance: newAllowance(g.read), cover: coverState{maximum: g.current.Max},
		}
		// Surplus that the read shows was there before. Any more that we know of comes from
		// a newer read, and so may be kept by a fence that this one is too old to show.
		shown := capacity.Measure(g.read)
		g.fence.allowance.present = max(0, g.surplusBeforeIncrease()-g.size.Units(max(0, shown.Filled-shown.Desired)))
		// A write to the empty group may have left a surplus. AWS would have ended it young,
		// but this fence keeps it until it may be a busy node.
		if g.now.Sub(g.fences.emptyAt) < Hold {
			g.inheritSurplus()
		}
	}
	f := g.fence
	if foreign != nil || g.fences.foreign != nil {
		g.log.Info("taking over a fence that another process made")
		f.protects = g.read.Suspends(awsapi.ProcessTerminate)
		g.fences.foreign = nil
		g.inheritSurplus()
	}
	if old := readFenceV1(g.read.Tags); old != nil {
		f.v1 = old.header
		g.inheritSurplus()
	}
	if g.contested() {
		f.allowance.expectUnseenWrites()
	}
	if g.inDoubt() {
		f.allowance.mayUndoRaise = true
	}
	g.extendHold()
	return f
}

// inheritSurplus takes all that an adopted fence keeps, or may come to, for its doing.
func (g *Group) inheritSurplus() {
	a := &g.fence.allowance
	a.present += max(0, g.surplusBeforeIncrease())
	a.expectUnseenWrites()
}

// surplusBeforeIncrease leaves out an increase that AWS has yet to hear of, and may refuse.
func (g *Group) surplusBeforeIncrease() int {
	return g.size.Units(g.size.Filled+g.increase.raised) - g.desired.value
}
