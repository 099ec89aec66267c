package scale

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/failure"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// Listed is a poll's view of a group that is to be managed, asked for at began.
func Listed(read *awsapi.Group, began time.Time) Event {
	return func(g *Group) {
		if g.read == nil || g.retired != "" && !began.Before(g.readAt) {
			g.log.Info("managing group", zap.Int("min", read.Min), zap.Int("max", read.Max), zap.Int("desired", read.Desired))
			g.retired = ""
		}
		g.observe(read, began)
	}
}

// Reread answers Effects.Reread. It need not come.
func Reread(read *awsapi.Group, began time.Time) Event {
	return func(g *Group) { g.observe(read, began) }
}

// Unlisted says that a poll did not select the group.
func Unlisted(reason string) Event {
	return func(g *Group) { g.retire(cmp.Or(reason, "it was deleted or no longer matches discovery")) }
}

func (g *Group) readAfresh() {
	var read *awsapi.Group
	began := g.now
	g.call("", func(ctx context.Context, cloud Cloud, name string) (err error) {
		// A listing can come back empty, so only a second says that the group is gone.
		if read, err = cloud.GroupNow(ctx, name); read == nil && err == nil {
			read, err = cloud.GroupNow(ctx, name)
		}
		return err
	}, func(err error) {
		switch {
		case err != nil:
			g.failRead(err)
		case read == nil:
			g.retire("it no longer exists")
			g.fence = nil
		default:
			g.observe(read, began)
			g.work.fresh = true
		}
	})
}

// failRead answers the requests that were waiting for a read. Throttling turns no increase
// away: it is added to the last read, and its write waits for a fresh one.
func (g *Group) failRead(err error) {
	for _, r := range g.requests {
		if r.Delta > 0 && awsapi.KindOf(err) == awsapi.Throttled {
			g.acceptIncrease(r)
			g.recount()
		} else {
			g.reply(err, r)
		}
	}
	g.pause("read the group", err, nil)
}

// retire stops all work on the group, except for finishing a fence.
func (g *Group) retire(reason string) {
	if g.retired == "" {
		g.log.Info("no longer managing group", zap.String("reason", reason))
		g.retired = reason
	}
	err := Errorf(ErrUnknownGroup, "%s is not managed any more: %s", g.read.Name, g.retired)
	g.dropGrowth(err)
	g.pendingDecrease = 0
	g.writes.mustResend = false
	g.placeholders.open = nil
	g.reply(err, g.requests...)
}

// dropGrowth gives up the increases that have not been sent to AWS.
func (g *Group) dropGrowth(err error) {
	if g.increase.nodes > 0 && g.writes.inFlight == 0 {
		g.undoIncrease(err)
	}
	for _, l := range g.launches.active {
		if l.launching == 0 {
			g.endLaunch(l, nil, err)
		}
	}
}

// observe takes in a read, which may show a state up to MaxReadLag old and so be
// older than the read before it.
func (g *Group) observe(read *awsapi.Group, began time.Time) {
	if began.Before(g.readAt) {
		return
	}
	if g.read == nil {
		g.desired = desiredCapacity{value: read.Desired, atMost: read.Desired}
		// The next reads may be older than this one.
		g.desired.mayShow(read.Desired, g.now)
		g.instances.listed = read.Instances
		g.instances.since = g.now
		g.placeholders.asked = began.Add(-failure.Memory / 2)
	}
	g.read = read
	g.readAt = began
	g.instances.observe(read, began, g.now)
	g.observeFence()
	// The read may or may not show a write whose reply has not come, and cannot show one to come.
	if g.writes.inFlight == 0 && (g.increase.nodes == 0 || read.Desired >= g.desired.value) {
		g.observeDesired()
	}
	if reason := g.config.Disowns(read); reason != "" {
		g.retire(reason)
	}
	g.recount()
	g.placeholders.asked = began.Add(-MaxReadLag)
}

func (g *Group) observeDesired() {
	believed := g.desired.value
	if !g.desired.observe(g.read.Desired, g.readAt, g.now, g.readFollowsLowering()) {
		return
	}
	// Someone has since chosen a size, and theirs stands.
	g.pendingDecrease = 0
	g.writes.mustResend = false
	if g.fence != nil && !g.ownerEmptiedGroup() {
		g.fence.allowance.noteFall(max(0, believed-g.desired.value))
	}
}

// readFollowsLowering dates the read by our tag, which was written just before the lowering.
func (g *Group) readFollowsLowering() bool {
	f := g.fence
	return f != nil && f.loweredLast && !f.allowance.mayBeLowered && g.read.Tags[FenceTag] == f.tag
}

// ownerEmptiedGroup recognises the one lowering that no process makes by mistake. Repeated
// decrements can reach zero too, but not from a size that we set with no instance ending.
func (g *Group) ownerEmptiedGroup() bool {
	return g.desired.value == 0 && g.fence.allowance.wroteSize && len(g.instances.ending)+len(g.instances.died) == 0
}

// recount brings what is derived in line with what is known.
func (g *Group) recount() {
	current := *g.read
	current.Desired = g.desired.value
	current.Instances = g.instances.listed
	if g.readAt.Sub(g.limits.writtenAt) < MaxReadLag {
		current.Min = g.limits.written.Min
		current.Max = g.limits.written.Max
	}
	g.current = &current
	g.size = capacity.Measure(&current)
	if g.config.Limits != nil {
		g.size.Limits = g.config.Limits.Within(g.size.Limits)
	}
	// A launch that lands uses up capacity that was to be given back.
	g.pendingDecrease = max(0, min(g.pendingDecrease, g.size.Desired-max(g.size.Filled, g.size.Min)))
	if g.pendingDecrease == 0 {
		g.writes.awaitsPauseUntil = time.Time{}
	}
	g.resizePlaceholders()
	g.trackPending()
	if g.fence != nil {
		g.fence.allowance.noteInstances(current.Instances, g.size.Units(1))
	}
}

// target is the size that the autoscaler has asked for, in nodes.
func (g *Group) target() int { return g.size.Desired - g.pendingDecrease + g.placeholders.outside() }

// NodeGroups is what the autoscaler should see as of the last step: nothing, for
// a group that is not managed any more.
func (g *Group) NodeGroups() []*nodegroup.NodeGroup {
	if g.retired != "" {
		return nil
	}
	whole := nodegroup.Whole{
		Group: g.current, Size: g.size, Target: g.target(), Placeholders: g.placeholders.open,
		PendingSince: g.watch.pendingSince, Mode: g.launchMode(),
		Status: nodegroup.Status{PendingDecrease: g.pendingDecrease, LastFailure: g.watch.lastFailure, Outcomes: g.watch.outcomes, Fence: g.fenceStatus()},
	}
	whole.PartialLaunches = slices.Clone(g.launches.caps)
	if !g.config.SyncLimits || g.config.ReadOnly || g.limits.refused {
		whole.AskedLimits = g.config.Limits
	}
	return whole.NodeGroups()
}
