package scale

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// FenceTag records a fence. Its value is "NONCE provider" or, if the group's owner
// had suspended Terminate first, "NONCE owner". Later releases must go on reading it.
const FenceTag = "asg-provider/fence-v2"

const (
	// hold outlasts a hidden launch and then a stale read. It also outlasts two
	// stale reads: another process writes its nonce because it cannot see ours,
	// and we must see that nonce before we resume.
	hold = 2 * unseenWrite
	// A fence that has stood for longestFence takes no more lowerings, and a rest
	// follows it, so that AWS can replace unhealthy instances.
	longestFence, rest = 3 * time.Minute, 2 * time.Minute
	// eksRecheck is how often a lowering asks whether EKS is still busy.
	eksRecheck = 30 * time.Second
)

var errEKSIsBusy = errors.New("EKS is updating or deleting the node group")

// fence keeps AWS from scaling in, by suspending the group's Terminate process,
// until any surplus that a doubtful write caused can be seen and taken in. If the
// suspension is not allowed, the same record drives a close watch instead.
type fence struct {
	// The last write needs it until neededUntil. Putting it back can extend the hold past that.
	since, neededUntil, holdUntil time.Time
	// Before usableAt, the process from which we took the fence may not have seen our
	// tag, and may lift it. untaggable says that AWS refuses the tag.
	taggedAt, usableAt time.Time
	untaggable         bool
	// protects says that Terminate is suspended, and suspended that it may be.
	// ownerFirst says that it is not ours to resume.
	protects, suspended, ownerFirst bool
	// Surplus is our doing up to ceiling. Desired capacity below floor is someone
	// else's choice, which stands.
	floor, ceiling int
	// shared is set if another process may have written too, and sizeIsSet while our
	// last write is one that set desired capacity.
	shared, sizeIsSet bool
	// v1 is the header of the earlier format's fence that this one is to lift.
	v1 string
}

// shareFully allows for writes that we know nothing of, so that no size is taken for the owner's.
func (f *fence) shareFully() { f.shared, f.floor = true, 0 }

func (g *Group) isProtected() bool { return g.fence != nil && g.fence.protects }

// needsNoFence reports whether AWS has lately shown the group with no instance, so that
// any it has now are too young to be nodes. A fence that is up may be keeping them, though.
func (g *Group) needsNoFence() bool {
	return g.fence == nil && g.fences.foreign == "" && g.size.Filled == 0 && !slices.ContainsFunc(g.read.Instances, capacity.Fills)
}

// mayFence reports whether a doubtful write can go on. None is made behind a fence that
// another process may lift, and only the process that is being called takes one over early.
func (g *Group) mayFence() bool {
	if g.fence != nil {
		return g.reached(g.fence.usableAt)
	}
	return g.fences.foreign == "" || g.calledWithin(leaderChange)
}

// mustFenceFirst raises the fence ahead of a doubtful write, unless that has just
// been done or there is no instance to lose. failed may be nil.
func (g *Group) mustFenceFirst(canWait bool, failed func(error)) bool {
	if g.work.fenced || g.needsNoFence() {
		return false
	}
	g.raiseFence(canWait, failed)
	return true
}

// raiseFence asks EKS first, which cannot delete a node group during a suspension.
func (g *Group) raiseFence(canWait bool, failed func(error)) {
	cluster, name := g.read.Tags[awsapi.TagEKSCluster], g.read.Tags[awsapi.TagEKSNodegroup]
	if name == "" || g.fences.foreign != "" || !canWait && g.read.Suspends(awsapi.ProcessTerminate) {
		g.tagAndSuspend(failed)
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
			g.tagAndSuspend(failed)
		case canWait:
			g.log.Info("not lowering desired capacity while " + errEKSIsBusy.Error())
			g.writes.lowerAt = g.now.Add(eksRecheck)
		default:
			g.openFence(false, false)
			g.fenceIsUp(errEKSIsBusy)
		}
	})
}

// tagAndSuspend does both whatever reads show, since they may be too old to show that
// someone has undone either. Taking over another process's fence stops at the tag.
func (g *Group) tagAndSuspend(failed func(error)) {
	takesOver, ownerFirst, tag := g.fences.foreign != "", g.ownerSuspendedFirst(), g.newID()+" provider"
	if ownerFirst {
		tag = g.newID() + " owner"
	}
	// A refusal will not pass, so the write goes ahead without what was refused.
	mayPass := func(err error) bool { return err != nil && !awsapi.Refused(err) }
	g.fences.touchedAt = g.now
	g.call("tag the fence", func(ctx context.Context, cloud Cloud, name string) error {
		return cloud.PutTags(ctx, name, map[string]string{FenceTag: tag})
	}, func(err error) {
		f := g.openFence(ownerFirst, takesOver)
		wasSuspended := f.suspended || takesOver
		if f.untaggable = awsapi.Refused(err); f.untaggable {
			g.log.Warn("cannot record the fence in a tag; a crash now would leave Terminate suspended", cause(err))
		} else if takesOver {
			f.usableAt = g.now.Add(unseenWrite)
		}
		// Our tag may have replaced one that we never saw.
		f.suspended = wasSuspended || !f.untaggable
		if mayPass(err) {
			g.pause("raise the fence", err, failed)
			return
		}
		f.taggedAt = g.now
		if g.now.Before(f.usableAt) {
			return
		}
		g.call("suspend Terminate", func(ctx context.Context, cloud Cloud, name string) error {
			return cloud.Suspend(ctx, name, awsapi.ProcessTerminate)
		}, func(err error) {
			f.suspended = wasSuspended || !awsapi.Refused(err)
			if mayPass(err) {
				g.pause("raise the fence", err, failed)
			} else if g.fence == f {
				g.fenceIsUp(err)
			}
		})
	})
}

func (g *Group) ownerSuspendedFirst() bool {
	switch tag, tagged := g.read.Tags[FenceTag]; {
	case !g.read.Suspends(awsapi.ProcessTerminate):
		return false
	case g.fence != nil && g.fence.suspended:
		return g.fence.ownerFirst
	case tagged:
		return strings.HasSuffix(tag, " owner")
	}
	return g.readAt.Sub(g.fences.resumedAt) > MaxReadLag
}

// fenceIsUp lets the write go ahead. obstacle is what kept us from suspending, or nil.
func (g *Group) fenceIsUp(obstacle error) {
	f := g.fence
	f.protects = obstacle == nil || (f.protects || f.ownerFirst) && g.read.Suspends(awsapi.ProcessTerminate)
	g.work.fenced, g.fences.touchedAt = true, g.now
	if f.protects {
		g.log.Info("fence is up")
	} else {
		g.log.Warn("the group is unfenced, so a late launch could cost a node", zap.String("reason", awsapi.Describe(obstacle)))
	}
}

// openFence returns our fence, made now if there was none. It takes over any other.
func (g *Group) openFence(ownerFirst, takesOver bool) *fence {
	if g.fence == nil {
		g.fence = &fence{since: g.now, neededUntil: g.now.Add(hold), floor: g.desired.value - g.size.Units(g.increase.raised)}
	}
	f, others := g.fence, &g.fences
	f.ownerFirst = ownerFirst
	if takesOver || others.foreign != "" {
		g.log.Info("taking over a fence that another process made")
		f.since, f.protects = others.foreignSince, g.read.Suspends(awsapi.ProcessTerminate)
		f.shareFully()
		others.foreign = ""
	}
	if old := readFenceV1(g.read.Tags); old != nil {
		f.shareFully()
		f.v1 = old.header
	}
	f.shared = f.shared || g.contested()
	if g.writes.mustResend || g.writes.inFlight > 0 {
		f.ceiling = math.MaxInt32 // Reads cannot be believed meanwhile.
	}
	g.extendHold()
	return f
}

func (g *Group) extendHold() {
	f := g.fence
	f.holdUntil = later(g.now, g.writes.settleAt).Add(hold)
	if g.unsettled() {
		f.shareFully()
	}
}
