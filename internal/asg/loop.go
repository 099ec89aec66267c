package asg

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/panics"
)

const (
	// callTimeout is longer than an RPC's deadline, because hanging up on AWS
	// leaves a write's outcome unknown.
	callTimeout = 15 * time.Second
	// parallelCalls keeps one group's terminations from filling the queue for all.
	parallelCalls = 25
)

// group feeds events to one state machine, one at a time, and carries out the effects.
type group struct {
	manager *Manager
	name    string
	log     *zap.Logger
	machine atomic.Pointer[machine]
	views   atomic.Pointer[views]
	calls   chan struct{}

	// mu guards the machine's state and the rest. It is never held across a call to AWS.
	mu      sync.Mutex
	timer   *time.Timer
	indexed []awsapi.Instance
}

// machine is a group's state, which lives until a panic.
type machine struct {
	*scale.Group
	life    context.Context
	discard context.CancelFunc
}

// views is a group's node groups: those listed now, and those that lately were.
type views struct {
	listed, unlisted []*nodegroup.NodeGroup
	// unlistedAt is when the last of those went.
	unlistedAt time.Time
}

func newGroup(m *Manager, name string) *group {
	g := &group{manager: m, name: name, log: m.log.WithLazy(zap.String("group", name)), calls: make(chan struct{}, parallelCalls)}
	g.views.Store(&views{})
	return g
}

// list passes on a poll's read, to a new machine if the group has no live one.
func (g *group) list(read *awsapi.Group, began time.Time) {
	state := g.machine.Load()
	if state == nil || state.life.Err() != nil {
		state = g.newMachine()
	}
	g.step(state, scale.Listed(read, began))
	g.machine.Store(state)
}

func (g *group) newMachine() *machine {
	m := g.manager
	config := scale.Config{
		Epoch: strings.ToLower(rand.Text()[:10]), ReadOnly: m.config.ReadOnly, NoWatch: m.config.NoWatch,
		SyncLimits: m.config.SyncSizeLimits, Mode: m.config.Mode, StuckAfter: m.stuckAfter(),
		Disowns: m.config.Selector.Disowns,
	}
	if limits, named := m.config.Selector.Named[g.name]; named {
		config.Limits = &limits
	}
	life, discard := context.WithCancel(m.life)
	return &machine{scale.New(config, g.log, time.Now()), life, discard}
}

func (m *Manager) send(name string, event scale.Event) {
	if g := m.group(name); g != nil {
		g.step(g.machine.Load(), event)
	}
}

// step applies one event and starts its effects, unless the machine has been discarded.
// A panic costs the group what a restart would: its last snapshot is served until the
// next poll gives it a new machine.
func (g *group) step(state *machine, event scale.Event) {
	m := g.manager
	g.mu.Lock()
	defer g.mu.Unlock()
	if state.life.Err() != nil {
		return
	}
	defer func() {
		if cause := recover(); cause != nil {
			g.log.Error("internal error; starting the group afresh", zap.Any("panic", cause), zap.Stack("stack"))
			state.discard()
		}
	}()
	effects := state.Step(event, time.Now(), scale.Facts{Contact: m.Contact(), PendingNodes: g.pendingNodes()})
	g.publish(state.NodeGroups())
	for _, notify := range effects.Notify {
		notify()
	}
	for _, call := range effects.Calls {
		go func() { g.step(state, call.Answered(g.execute(call))) }()
	}
	if g.timer != nil {
		g.timer.Stop()
	}
	if !effects.WakeAt.IsZero() {
		g.timer = time.AfterFunc(time.Until(effects.WakeAt), func() { g.step(state, scale.Tick) })
	}
	if effects.Reread {
		select {
		case m.rereads <- g.name:
		default:
		}
	}
	if effects.Turn {
		go func() {
			m.turns <- struct{}{}
			turn, end := context.WithCancel(state.life)
			g.step(state, scale.Turn(end))
			<-turn.Done()
			<-m.turns
		}()
	}
}

func (g *group) execute(call scale.Call) error {
	m := g.manager
	sleep(m.life, call.After)
	if call.Watch {
		_ = m.watchBudget.Wait(m.life) // It fails only when the call would.
	}
	g.calls <- struct{}{}
	defer func() { <-g.calls }()
	err := callAWS(m.life, callTimeout, func(ctx context.Context) error { return call.Send(ctx, m.cloud, g.name) })
	if call.Write != "" && m.config.OnWrite != nil {
		m.config.OnWrite(g.name, call.Write, err)
	}
	return err
}

// callAWS makes requests to AWS for so long at most. A panic becomes their error.
func callAWS(ctx context.Context, timeout time.Duration, request func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if fault := panics.Catch(func() { err = request(ctx) }); fault != nil {
		return fault
	}
	return err
}

func (g *group) publish(listed []*nodegroup.NodeGroup) {
	previous := g.views.Load()
	next := &views{listed: listed, unlistedAt: previous.unlistedAt}
	if time.Since(previous.unlistedAt) < retirement {
		next.unlisted = slices.DeleteFunc(slices.Clone(previous.unlisted), func(n *nodegroup.NodeGroup) bool { return nodegroup.WithID(listed, n.ID) != nil })
	}
	for _, old := range previous.listed {
		if nodegroup.WithID(listed, old.ID) == nil {
			next.unlisted = append(next.unlisted, old.Unlisted())
			next.unlistedAt = time.Now()
		}
	}
	g.views.Store(next)
	if len(listed) == 0 {
		g.index(nil)
		return
	}
	g.index(listed[0].Group.Instances)
	for _, notice := range listed[0].Notices {
		if len(previous.listed) == 0 || !slices.Contains(previous.listed[0].Notices, notice) {
			g.log.Warn(notice.Message, zap.String("notice", string(notice.Kind)), zap.String("fix", notice.Fix))
		}
	}
}

func (g *group) status() scale.Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	if state := g.machine.Load(); state.life.Err() == nil {
		return state.Status()
	}
	return scale.Status{}
}
