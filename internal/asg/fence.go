package asg

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// fenceLease is how long other processes leave a fence to its maker. Large
	// groups take longer to fence and get leasePerBatch more for each call.
	fenceLease    = 30 * time.Second
	leasePerBatch = 200 * time.Millisecond
)

var errForeignFence = errorf(ErrUnavailable, "another process has fenced the group")

// fence is scale-in protection that we put on running instances, so that AWS
// cannot choose one of them. Values are replaced, never changed.
type fence struct {
	marker
	// tags are the keys of the marker's tags, none if it could not be written.
	tags []string
	// protected holds the instances on which AWS has confirmed it.
	protected map[string]bool
}

// exposed lists the instances that AWS could scale in and we have not
// protected. The state must be locked.
func (g *group) exposed() []string {
	gd := &g.guard
	var ids []string
	for _, instance := range g.aws.Instances {
		if instance.State != stateInService || gd.fence != nil && gd.fence.protected[instance.ID] {
			continue
		}
		if !instance.Protected || g.protectionIsOurs(instance.ID) {
			ids = append(ids, instance.ID)
		}
	}
	return ids
}

// protectionIsOurs tells our protection, which may be half set or just lifted,
// from the user's.
func (g *group) protectionIsOurs(id string) bool {
	gd := &g.guard
	return gd.fence != nil && gd.fence.covers(id) ||
		gd.lifted != nil && g.readAt.time.Sub(gd.liftedAt) < writeMemory && gd.lifted.covers(id)
}

// fenceHolds reports whether the group is as safe as permissions allow, for
// long enough to make a write. The state must be locked.
func (g *group) fenceHolds() bool {
	if time.Since(g.deniedAt[actionProtect]) < denialMemory {
		return true
	}
	current := g.guard.fence
	return g.foreignFence() == nil && len(g.exposed()) == 0 && (current == nil || time.Until(current.expires) > writeTimeout)
}

// foreignFence is the fence that the tags record, unless it is this process's.
// The state must be locked.
func (g *group) foreignFence() *fence {
	if g.guard.fence != nil {
		return nil
	}
	found, tags := readMarker(g.aws.Tags)
	if found == nil || g.guard.lifted != nil && !found.expires.After(g.guard.lifted.expires) {
		return nil
	}
	return &fence{marker: *found, tags: tags}
}

// adoptAbandonedFence takes over from a process that died with its fence up.
// The state must be locked.
func (g *group) adoptAbandonedFence() {
	// An early read may show an older marker than the last that was written.
	if g.readAt.time.Sub(g.manager.started) < writeMemory {
		return
	}
	if found := g.foreignFence(); found != nil && time.Now().After(found.expires) {
		g.log.Info("taking over a fence that an earlier process left")
		g.guard.fence = found
		g.startGuard(found.ceiling)
	}
}

// raiseFence protects the running instances, in the fence's turn. The marker
// goes first, so that a successor can undo whatever follows.
func (g *group) raiseFence(ctx context.Context, ceiling int) error {
	var next *fence
	var ids []string
	var err error
	g.locked(func() { next, ids, err = g.planFence(ceiling) })
	if next == nil {
		return err
	}
	previousTags := next.tags
	if !g.denied(actionTag) {
		tags := next.asTags()
		next.tags = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(previousTags), maps.Keys(tags)))))
		// Lost protection matters more than left-over protection, so a group that
		// cannot be tagged is fenced all the same.
		if err = g.cloud.PutTags(ctx, g.name, tags); awsapi.Refused(err) {
			g.noteDenial(actionTag, err)
			g.log.Warn("cannot record the fence in a tag; a crash now would leave instances protected", zap.String("error", awsapi.Describe(err)))
			next.tags, err = previousTags, nil
		}
	}
	g.locked(func() {
		g.guard.fence = next
		g.startGuard(ceiling)
	})
	if err != nil {
		return err
	}
	if err := g.protect(ctx, ids, true); err != nil {
		if g.noteDenial(actionProtect, err) {
			return nil
		}
		return err
	}
	confirmed := *next
	confirmed.protected = maps.Clone(next.protected)
	for _, id := range ids {
		confirmed.protected[id] = true
	}
	g.locked(func() { g.guard.fence = &confirmed })
	if len(ids) > 0 {
		g.log.Info("protected running instances from scale-in", zap.Strings("instances", ids))
	}
	return nil
}

// planFence is the fence to put up and the instances that it adds, or nil if
// none is needed. The state must be locked.
func (g *group) planFence(ceiling int) (*fence, []string, error) {
	switch {
	case g.fenceHolds() && (g.guard.fence == nil || g.guard.fence.ceiling >= ceiling):
		return nil, nil, nil
	case g.foreignFence() != nil:
		return nil, nil, errForeignFence
	}
	ids, next := g.exposed(), &fence{protected: map[string]bool{}}
	if current := g.guard.fence; current != nil {
		next.tags = current.tags
		maps.Copy(next.protected, current.protected)
	}
	var ours, theirs []string
	for _, instance := range g.aws.Instances {
		switch {
		case g.protectionIsOurs(instance.ID) || instance.State == stateInService && !instance.Protected:
			ours = append(ours, instance.ID)
		case instance.Protected || g.aws.ProtectsNewInstances:
			theirs = append(theirs, instance.ID)
		}
	}
	lease := fenceLease + time.Duration(len(ids)/awsapi.MaxProtectBatch)*leasePerBatch
	next.marker = newMarker(ours, theirs, g.aws.ProtectsNewInstances)
	if current := g.guard.fence; current != nil {
		next.keep(current.marker)
	}
	next.expires, next.ceiling = time.Now().Add(lease).Truncate(time.Second), max(ceiling, g.guard.ceiling)
	if lifted := g.guard.lifted; lifted != nil && !next.expires.After(lifted.expires) {
		next.expires = lifted.expires.Add(time.Second)
	}
	return next, ids, nil
}

// liftFence undoes the protection and then the marker, in the fence's turn.
func (g *group) liftFence(ctx context.Context) error {
	var current *fence
	var ids []string
	g.locked(func() {
		if current = g.guard.fence; current == nil {
			return
		}
		for _, instance := range g.aws.Instances {
			if instance.Protected && phaseOf(instance.State) != Leaving && current.covers(instance.ID) {
				ids = append(ids, instance.ID)
			}
		}
		// From here on, none of the protection can be relied on.
		g.guard.fence = &fence{marker: current.marker, tags: current.tags}
	})
	if current == nil {
		return nil
	}
	if err := g.protect(ctx, ids, false); err != nil && !g.noteDenial(actionProtect, err) {
		return err
	} else if err != nil {
		g.log.Warn("not allowed to remove scale-in protection that a fence added", zap.Strings("instances", ids))
	} else if len(ids) > 0 {
		g.log.Info("removed scale-in protection", zap.Strings("instances", ids))
	}
	if len(current.tags) > 0 {
		if err := g.cloud.DeleteTags(ctx, g.name, current.tags); err != nil && !g.noteDenial(actionTag, err) {
			return err
		}
	}
	g.locked(func() { g.guard.fence, g.guard.lifted, g.guard.liftedAt = nil, current, time.Now() })
	return nil
}

func (g *group) protect(ctx context.Context, ids []string, protected bool) error {
	var tasks errgroup.Group
	tasks.SetLimit(parallelCalls)
	for batch := range slices.Chunk(ids, awsapi.MaxProtectBatch) {
		tasks.Go(func() error { return g.cloud.Protect(ctx, g.name, batch, protected) })
	}
	return tasks.Wait()
}
