package scale

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// batchMemory is how long instances are ended one by one after a batch has failed.
	batchMemory = 10 * time.Minute
	// maxAttempts bounds the tries at each instance when AWS's answers are lost.
	maxAttempts = 3
)

// termination is what ending an instance does to desired capacity.
type termination int

const (
	keep termination = iota
	decrement
	// repeat lowers it by a write of its own, since an earlier call may have decremented.
	repeat
)

// deletionPlan is one round of terminations.
type deletionPlan struct {
	listed  map[string]awsapi.Instance
	planned map[string]bool
	ids     [repeat + 1][]string
	// surplus counts instances that AWS keeps above desired capacity, and room the
	// nodes that the minimum lets go.
	surplus, room int
}

// deleteInstances serves all waiting deletions with one round of calls.
func (g *Group) deleteInstances() {
	forget(g.writes.unanswered, g.now.Add(-endMemory))
	target := g.size.Desired - g.pendingDecrease
	plan := deletionPlan{listed: byID(g.current.Instances), planned: map[string]bool{}, surplus: max(0, g.size.Kept-target), room: max(0, target-g.size.Min)}
	var waiting []*Request
	for _, r := range g.requests {
		if r.Delta != 0 {
			continue
		}
		if err := g.plan(&plan, r); err != nil {
			g.reply(err, r)
		} else if len(r.Instances) == 0 {
			g.finishDeletion(r)
		} else {
			waiting = append(waiting, r)
		}
	}
	doubtful := len(plan.ids[decrement]) > 0 && (g.inDoubt() || g.terminationsMayBeHidden())
	if doubtful && !g.mayFence() {
		// It cannot be put off like a resize, because pods may return to the node.
		g.reply(Errorf(ErrUnavailable, "another process may still be finishing its fence on %s; try again in a minute", g.current.Name), waiting...)
		return
	}
	if doubtful && g.mustFence() {
		g.raiseFence(false, func(err error) { g.reply(err, waiting...) })
		return
	}
	size := awsapi.MaxTerminateBatch
	if g.now.Before(g.writes.singlyUntil) {
		size = 1
	}
	doubtful = g.beginWrite(0)
	for kind, ids := range plan.ids {
		for batch := range slices.Chunk(ids, size) {
			g.terminate(batch, termination(kind), doubtful, waiting)
		}
	}
}

// terminationsMayBeHidden reports whether another process may have ended instances
// that the read shows in service, because they wait for a fence to be lifted.
func (g *Group) terminationsMayBeHidden() bool {
	f := g.fence
	switch _, tagged := g.read.Tags[FenceTag]; {
	case !tagged:
		return false
	case f == nil || g.readMayPredate(g.fences.resumedAt):
		return true
	}
	// Steady deletions must not keep a fence up, unless it cannot be lifted anyway.
	return f.allowance.mayBeLowered && (g.now.Sub(f.openedAt) < longestFence || f.obstacle != "")
}

// plan adds all of a request's instances, or none. Those that are gone are struck off.
func (g *Group) plan(plan *deletionPlan, r *Request) error {
	n, err := g.resizable(r.NodeGroup)
	if err != nil {
		return err
	}
	var nodes, replaceable []string
	for _, id := range slices.Sorted(maps.Keys(r.Instances)) {
		instance, present := plan.listed[id]
		switch phase, reason := capacity.PhaseOf(instance.State), r.Instances[id]; {
		case !present && g.contested() && !g.instances.hasEnded(awsapi.Instance{ID: id, State: capacity.StatePending}):
			return Errorf(ErrUnavailable, "AWS does not list %s, which has gone or is too new to show; try again in a minute", id)
		case !present || phase == capacity.Leaving:
			delete(r.Instances, id)
		case plan.planned[id]:
		case !n.Covers(instance.Zone):
			return Errorf(ErrInvalid, "%s is in %s, not in %s", id, instance.Zone, n.ID)
		case phase == capacity.Parked:
			return Errorf(ErrRefused, "%s is in state %s, where its owner put it", id, instance.State)
		case reason == ReportedFailed && (phase == capacity.Running || g.isPendingNode(instance)):
			return Errorf(ErrRefused, "%s has come up since it was reported as failed", id)
		case reason != Unneeded:
			replaceable = append(replaceable, id)
		default:
			nodes = append(nodes, id)
		}
	}
	if len(nodes) > plan.surplus+plan.room {
		return Errorf(ErrRefused, "deleting %d would take %s below its minimum of %d nodes", len(nodes), g.current.Name, g.size.Min)
	}
	for _, id := range append(nodes, replaceable...) {
		kind := keep
		switch _, unanswered := g.writes.unanswered[id]; {
		case plan.surplus > 0:
			plan.surplus--
		case plan.room == 0: // AWS replaces an instance that has no Node.
		case unanswered:
			plan.room--
			kind = repeat
		default:
			plan.room--
			kind = decrement
		}
		plan.planned[id], plan.ids[kind] = true, append(plan.ids[kind], id)
	}
	return nil
}

func (g *Group) terminate(ids []string, kind termination, doubtful bool, waiting []*Request) {
	if kind != keep {
		g.writes.inFlight++
	}
	g.call("terminate "+strings.Join(ids, " "), func(ctx context.Context, cloud Cloud, name string) error {
		return cloud.Terminate(ctx, name, ids, kind == decrement)
	}, func(err error) {
		if kind != keep && g.endWrite(doubtful, err) && doubtful && g.fence != nil {
			// Another process may have decremented for the same instances.
			g.fence.allowance.present += g.size.Units(len(ids))
		}
		if err != nil && (len(ids) > 1 || !awsapi.InstanceGone(err)) {
			g.failTermination(ids, kind, err, waiting)
			return
		}
		from := g.target()
		if kind == repeat || kind == decrement && err == nil {
			g.desired.change(g.desired.value-g.size.Units(len(ids)), g.now)
			g.writes.mustResend = g.writes.mustResend || kind == repeat || g.unsettled()
		}
		g.instances.end(ids, g.now)
		g.recount()
		g.log.Info("terminated instances", zap.Int("from", from), zap.Int("to", g.target()), zap.Strings("instances", ids))
		for _, r := range waiting {
			maps.DeleteFunc(r.Instances, func(id string, _ DeleteReason) bool { return slices.Contains(ids, id) })
			if len(r.Instances) == 0 && slices.Contains(g.requests, r) {
				g.finishDeletion(r)
			}
		}
	})
}

// failTermination leaves a request in the queue while another round may help.
func (g *Group) failTermination(ids []string, kind termination, err error, waiting []*Request) {
	outcome, alone := awsapi.KindOf(err), len(ids) == 1
	if outcome == awsapi.Uncertain {
		g.log.Warn("no clear answer to a termination", zap.Strings("instances", ids), cause(err))
		for _, id := range ids {
			if kind == decrement {
				g.writes.unanswered[id] = g.now
			}
		}
	}
	// One bad instance fails a batch, and so does an endpoint that knows of none.
	if !alone && outcome != awsapi.Throttled {
		g.writes.singlyUntil = g.now.Add(batchMemory)
		return
	}
	for _, r := range waiting {
		if slices.ContainsFunc(ids, func(id string) bool { _, named := r.Instances[id]; return named }) {
			r.failures++
			if outcome != awsapi.Uncertain || r.failures >= maxAttempts*len(r.Instances) {
				g.reply(err, r)
			}
		}
	}
}

// finishDeletion gives up the request's placeholders, once its instances are ending.
func (g *Group) finishDeletion(r *Request) {
	g.giveUp(len(r.Placeholders), r.names)
	if g.writes.mustResend {
		g.accept(r)
	} else {
		g.reply(nil, r)
	}
}
