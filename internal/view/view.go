// Package view decides what the autoscaler is told: which node groups are listed,
// their limits, targets, slots and options, and which nodes it may drain. The RPCs,
// the metrics and the status all read it, so they cannot disagree.
//
// What is unlisted and what is on offer change only when a loop begins. The rest is live.
package view

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/caps"
	"github.com/asgprovider/asg-provider/internal/outdated"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// Steps is what takes pods off nodes. See move.Mover.
type Steps interface {
	// BeginLoop brings the wishes up to date. Advance, once the loop's offers are fixed,
	// takes each step forward. Neither waits.
	BeginLoop()
	Advance()
	// Wish is called on every read, and must not wait either.
	Wish(nodeGroup string) Wish
	// Increase carries out one of the autoscaler's scale-ups, which may take over hidden slots.
	Increase(ctx context.Context, nodeGroup string, delta int) error
}

// Wish is what the steps want the autoscaler to be told of one node group.
type Wish struct {
	// Offered are the instances that the autoscaler should drain. It is read once,
	// as a loop begins. No other node of the group is a candidate in that loop.
	Offered []string
	// Protected are the instances that must stay, however empty they are.
	Protected []string
	// HiddenSlots is how many of the newest open slots are a step's. They are left out,
	// so that no pod waits for a launch that may fail, and no failure earns a backoff.
	HiddenSlots int
	// Probed says that the latest launch was a step's, so that its failure caps no group.
	Probed bool
}

// View is safe for concurrent use, and its reads never wait.
type View struct {
	groups    *asg.Manager
	templates *templates.Store
	caps      *caps.Keeper
	outdated  *outdated.Finder
	steps     Steps
	log       *zap.Logger

	// loop is nil until one has begun.
	loop    atomic.Pointer[loop]
	awaited awaitedLaunches
}

// New returns a view of the manager's groups.
func New(groups *asg.Manager, store *templates.Store, keeper *caps.Keeper, finder *outdated.Finder, steps Steps, log *zap.Logger) *View {
	return &View{groups: groups, templates: store, caps: keeper, outdated: finder, steps: steps, log: log}
}

// BeginLoop answers Refresh. After an error the autoscaler skips the loop.
func (v *View) BeginLoop(ctx context.Context, caller *asg.Connection) error {
	v.groups.TakeCharge(caller)
	if err := v.groups.Refresh(); err != nil {
		return err
	}
	v.awaitOutcomes(ctx)
	v.caps.Apply()
	v.steps.BeginLoop()
	v.loop.Store(v.nextLoop(caller))
	v.steps.Advance()
	return nil
}

// Groups has every managed node group, the unlisted ones too.
func (v *View) Groups() []Group {
	nodeGroups := v.groups.NodeGroups()
	groups := make([]Group, len(nodeGroups))
	for i, n := range nodeGroups {
		groups[i] = v.show(n)
	}
	return groups
}

// List answers NodeGroups.
func (v *View) List(caller *asg.Connection) []Group {
	if l := v.loopOf(caller); l != nil {
		l.listed.Store(true)
	}
	return slices.DeleteFunc(v.Groups(), func(g Group) bool { return g.Unlisted })
}

// Group finds a node group by id, even one that is not listed.
func (v *View) Group(id string) (Group, error) {
	n, err := v.groups.NodeGroup(id)
	if err != nil {
		return Group{}, err
	}
	return v.show(n), nil
}

// GroupOf finds a node's group. It never leads the autoscaler to one that is not listed.
func (v *View) GroupOf(caller *asg.Connection, node asg.NodeRef) (g Group, found bool) {
	n := v.groups.NodeGroupFor(caller, node)
	if n == nil {
		return Group{}, false
	}
	g = v.show(n)
	return g, !g.Unlisted
}

// Outdated counts the group's instances that it would no longer launch.
func (v *View) Outdated(g Group) int { return v.outdated.Report(g.Group.Name).Count(g.NodeGroup) }

// TargetSize answers the RPC of that name, whose calls tell how far the loop has come.
func (v *View) TargetSize(caller *asg.Connection, g Group) int {
	if state := v.loopOf(caller).group(g.ID); state != nil {
		state.targetSizeCalls.Add(1)
	}
	return g.Target
}

// Template is the group's next node, as a v1.Node in protobuf form.
func (v *View) Template(caller *asg.Connection, g Group) ([]byte, error) {
	if state := v.loopOf(caller).group(g.ID); state != nil {
		state.templateAsked.Store(true)
	}
	return v.templates.Node(g.Group.Name, g.Zone)
}

// Increase adds nodes. If they may well fail to launch, the next loop waits to see.
func (v *View) Increase(ctx context.Context, id string, delta int) error {
	asked := time.Now()
	err := v.steps.Increase(ctx, id, delta)
	if err == nil {
		v.expectOutcome(id, asked)
	}
	return err
}

// Delete ends instances and gives up slots.
func (v *View) Delete(ctx context.Context, id string, nodes []asg.NodeRef) error {
	if state := v.loop.Load().group(id); state != nil {
		for _, node := range nodes {
			if node.Registered() {
				state.deletedNodes.Add(1)
			}
		}
	}
	return v.groups.Delete(ctx, id, nodes)
}
