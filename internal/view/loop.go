package view

import (
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg"
)

// loop follows the autoscaler through one pass, from a Refresh to the next.
// Only its atomic fields change once it is published.
type loop struct {
	// caller began it. Calls on other connections are no part of it.
	caller *asg.Connection
	groups map[string]*groupInLoop
	// listed is set once the autoscaler has asked for the node groups.
	listed atomic.Bool
}

type groupInLoop struct {
	unlisted bool
	// offered is fixed for the loop. The autoscaler keeps each node's minimum that long
	// but asks for options afresh, so an offer begun later would cover every node.
	offered    []string
	remembered rememberedNode

	targetSizeCalls atomic.Int32
	templateAsked   atomic.Bool
	deletedNodes    atomic.Int32
}

func (v *View) nextLoop(caller *asg.Connection) *loop {
	previous := v.loop.Load()
	groups := v.groups.NodeGroups()
	next := &loop{caller: caller, groups: make(map[string]*groupInLoop, len(groups))}
	for _, n := range groups {
		g := &groupInLoop{offered: v.steps.Wish(n.ID).Offered}
		next.groups[n.ID] = g
		revision := v.templates.Revision(n.Group.Name)
		before := previous.group(n.ID)
		if before == nil || before.unlisted && previous.listed.Load() {
			g.remembered = rememberedNode{revision: revision, running: countRunning(n)}
			continue
		}
		g.remembered = before.remembered.after(n, revision, int(before.deletedNodes.Load()))
		// An autoscaler that asks for the template remembers no node.
		if g.remembered.misleading && !before.templateAsked.Load() && isEmpty(n) {
			g.unlisted = true
			v.log.Info("unlisting an empty group for one loop, so that the autoscaler takes up its template", zap.String("group", n.ID))
		}
	}
	return next
}

// loopOf is the loop that the caller has begun. It is nil for any other connection,
// such as a script's, or an autoscaler's that has come from another replica in mid-loop.
func (v *View) loopOf(caller *asg.Connection) *loop {
	if l := v.loop.Load(); l != nil && l.caller == caller {
		return l
	}
	return nil
}

func (l *loop) group(id string) *groupInLoop {
	if l == nil {
		return nil
	}
	return l.groups[id]
}

// countingReadyNodes tells the stage of the loop from the calls to TargetSize.
// The autoscaler makes its first for every group just before it counts ready
// nodes. Scale-up and scale-down each make another before they read options.
func (g *groupInLoop) countingReadyNodes() bool { return g.targetSizeCalls.Load() == 1 }
