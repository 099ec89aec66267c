package move

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/cluster"
	"github.com/asgprovider/asg-provider/internal/outdated"
	"github.com/asgprovider/asg-provider/internal/panics"
	"github.com/asgprovider/asg-provider/internal/pricing"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// DefaultMaxExtraNodes lets three moves take full steps at once.
var DefaultMaxExtraNodes = Bound{Number: 10}

// roundLength is how long the moves that have no step under way may hold up those that have.
const roundLength = 5 * time.Second

// Mover runs every move. It looks and acts only after the autoscaler has begun a
// loop, so a spare replica does nothing. It is safe for concurrent use.
type Mover struct {
	// Set these before Run.

	// MaxExtraNodes bounds all moves together. A percentage is of all managed nodes.
	MaxExtraNodes Bound
	Autoscaler    Autoscaler
	ReadOnly      bool
	// Cluster is nil if there is no way to it, and NoCluster then says why.
	Cluster   *cluster.Client
	NoCluster error
	// Capped gives a node group the maximum that the autoscaler is told of.
	Capped func(*nodegroup.NodeGroup) *nodegroup.NodeGroup
	// Outdated says which nodes are due for replacement.
	Outdated *outdated.Finder

	groups    *asg.Manager
	templates *templates.Store
	prices    *pricing.Book
	log       *zap.Logger
	loopBegun chan struct{}
	published atomic.Pointer[published]
	known     knowledge

	// mu guards the rest. It is never held across a call to AWS or Kubernetes.
	mu    sync.Mutex
	moves []*move
	// loopAt is when the autoscaler last began a loop.
	loopAt time.Time
	// scaledUpAt is when the autoscaler last asked to grow each node group, and
	// probedAt when a move last did since.
	scaledUpAt, probedAt map[string]time.Time
	// resizing has a channel for each node group that a move is resizing, closed when it has.
	resizing map[string]chan struct{}
}

// move is what this process knows of one source.
type move struct {
	source string

	// Mover.mu guards these.
	route  *Route
	record record
	// storedAt is when this process last wrote the record. erased says that someone
	// has removed it since, and unreadable that someone has written something else.
	storedAt           time.Time
	erased, unreadable bool
	result             result
	logged             Status

	// Only the goroutine that looks uses these.
	old        map[string]*oldMemory
	step       stepMemory
	progressAt time.Time
	// fellShort is set if the last look found room for fewer old nodes than it could have.
	fellShort bool
	// lookAgainAt spaces out the looks of a move that has no step under way.
	lookAgainAt time.Time
	// launchFailure is why the step's present launch has failed, or "". It outlasts the slots that said so.
	launchFailure string
	// storeError is why the record could not be stored, until storeAgainAt.
	storeError   string
	storeAgainAt time.Time
	// failure is the record of the failed launch that this move last passed on.
	failure    record
	generation string
	claim      claim
}

// New returns a mover that knows no moves until Update.
func New(groups *asg.Manager, store *templates.Store, prices *pricing.Book, log *zap.Logger) *Mover {
	m := &Mover{
		MaxExtraNodes: DefaultMaxExtraNodes, Autoscaler: DefaultAutoscaler(), NoCluster: cluster.ErrNoCluster,
		groups: groups, templates: store, prices: prices, log: log, loopBegun: make(chan struct{}, 1),
		known:      knowledge{targets: map[string]*targetMemory{}, failures: map[string]record{}},
		scaledUpAt: map[string]time.Time{}, probedAt: map[string]time.Time{}, resizing: map[string]chan struct{}{},
	}
	m.published.Store(&published{})
	return m
}

// Update reads the routes again. Call it after each poll, once the templates are built.
func (m *Mover) Update() {
	m.contain(func() {
		routes := Routes(m.groups.NodeGroups(), m.templates, time.Now())
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, route := range routes {
			if !slices.ContainsFunc(m.moves, func(mv *move) bool { return mv.source == route.Source }) {
				m.moves = append(m.moves, &move{source: route.Source})
			}
		}
		m.moves = slices.DeleteFunc(m.moves, func(mv *move) bool {
			if i := slices.IndexFunc(routes, func(r *Route) bool { return r.Source == mv.source }); i >= 0 {
				mv.route = routes[i]
				return false
			}
			// A record that we have just stored may not show yet, and must be cleared away.
			mv.route = &Route{Source: mv.source}
			return mv.record == record{}
		})
		m.publish()
	})
}

// BeginLoop implements view.Steps.
func (m *Mover) BeginLoop() {
	m.contain(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.loopAt = time.Now()
		m.publish()
	})
}

// Advance implements view.Steps. What the round that it starts decides shows in the next loop.
func (m *Mover) Advance() {
	select {
	case m.loopBegun <- struct{}{}:
	default:
	}
}

// Run takes the moves forward, one round for each of the autoscaler's loops, until ctx ends.
func (m *Mover) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.loopBegun:
		}
		// Loops can follow each other at once, and pods do not move that fast.
		pause := time.After(2 * time.Second)
		m.contain(func() { m.round(ctx) })
		select {
		case <-ctx.Done():
		case <-pause:
		}
	}
}

// round serves every step that is under way, and then the other moves in turn.
func (m *Mover) round(ctx context.Context) {
	m.mu.Lock()
	moves := slices.Clone(m.moves)
	active := map[*move]bool{}
	for _, mv := range moves {
		active[mv] = mv.record.active()
	}
	m.mu.Unlock()
	if len(moves) == 0 {
		return
	}
	slices.SortStableFunc(moves, func(a, b *move) int {
		if active[a] != active[b] {
			return falseFirst(active[b], active[a])
		}
		return a.lookAgainAt.Compare(b.lookAgainAt)
	})
	m.known.forgetGone(m.snapshot())
	var othersBegan time.Time
	for _, mv := range moves {
		if !active[mv] && othersBegan.IsZero() {
			othersBegan = time.Now()
		}
		mayRead := active[mv] || time.Since(othersBegan) < roundLength && !time.Now().Before(mv.lookAgainAt)
		if err := panics.Catch(func() { m.advance(ctx, mv, mayRead) }); err != nil {
			m.conclude(mv, result{Status: Status{State: Blocked, Message: err.Error(), Stuck: true}})
		}
	}
	m.locked(m.publish)
}

func (m *Mover) locked(work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	work()
}

// contain keeps a fault in a move from costing the autoscaler anything.
func (m *Mover) contain(work func()) {
	if err := panics.Catch(work); err != nil {
		m.published.Store(&published{})
		m.log.Error("moves are suspended", zap.Error(err))
	}
}
