package move

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/panics"
	"github.com/asgprovider/asg-provider/internal/pricing"
)

// DefaultMaxExtraNodes lets three moves take full steps at once.
const DefaultMaxExtraNodes = 10

const (
	callTimeout = 15 * time.Second
	// storeRetry is the pause after the record could not be stored.
	storeRetry = time.Minute
	// probeMemory outlasts any cap that a failed launch can cause.
	probeMemory = 10 * time.Minute
)

// Mover runs every move. It acts only when the autoscaler begins a loop, so an idle
// replica does nothing. It is safe for concurrent use.
type Mover struct {
	// MaxExtraNodes bounds all moves together, in their sources' nodes' worth. Set
	// it and ReadOnly before the first Update.
	MaxExtraNodes int
	ReadOnly      bool
	// Capped gives a node group the maximum that the autoscaler is told of.
	Capped func(*nodegroup.NodeGroup) *nodegroup.NodeGroup

	groups    *asg.Manager
	templates Templates
	prices    *pricing.Book
	log       *zap.Logger
	view      atomic.Pointer[view]

	// mu guards the rest, and each move. It is never held across a call to AWS.
	mu    sync.Mutex
	moves []*move
	// scaledUpAt is when the autoscaler last asked to grow each node group, and
	// probedAt when a move last did since.
	scaledUpAt, probedAt map[string]time.Time
	// resizing has a channel for each node group that a move is resizing, closed when it has.
	resizing map[string]chan struct{}
}

// move is what this process knows of one source.
type move struct {
	route  *Route
	record record
	status Status
	// storedAt is when this process last wrote the record, and erased says that
	// someone has removed it since.
	storedAt time.Time
	erased   bool
	// acting is set while the decision in next is carried out.
	acting bool
	next   record
	// refusal is why the step's last increase failed, or "".
	refusal string
	// storeError is why the record could not be stored, until storeAgainAt.
	storeError   string
	storeAgainAt time.Time
}

// claim is the record by which other moves must go, which may not be stored yet.
func (mv *move) claim() record {
	if mv.acting && mv.next.active() {
		return mv.next
	}
	return mv.record
}

// New returns a mover that knows no moves until Update.
func New(groups *asg.Manager, store Templates, prices *pricing.Book, log *zap.Logger) *Mover {
	m := &Mover{
		MaxExtraNodes: DefaultMaxExtraNodes, groups: groups, templates: store, prices: prices, log: log,
		scaledUpAt: map[string]time.Time{}, probedAt: map[string]time.Time{}, resizing: map[string]chan struct{}{},
	}
	m.view.Store(&view{})
	return m
}

// Update reads the routes again. Call it after each poll, once the templates are built.
func (m *Mover) Update() {
	m.contain(func() {
		routes := Routes(m.groups.NodeGroups(), m.templates, time.Now())
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, route := range routes {
			if !slices.ContainsFunc(m.moves, func(mv *move) bool { return mv.route.Source == route.Source }) {
				m.moves = append(m.moves, &move{route: route})
			}
		}
		m.moves = slices.DeleteFunc(m.moves, func(mv *move) bool {
			if i := slices.IndexFunc(routes, func(r *Route) bool { return r.Source == mv.route.Source }); i >= 0 {
				mv.route = routes[i]
				return false
			}
			// A record that we have just stored may not show yet, and must be cleared away.
			mv.route = &Route{Source: mv.route.Source}
			return !mv.acting && mv.record == record{}
		})
		m.review(false)
	})
}

// BeginLoop takes each move forward. It does not wait for AWS.
func (m *Mover) BeginLoop() {
	m.contain(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.review(true)
	})
}

// contain keeps a fault in a move from costing the autoscaler anything.
func (m *Mover) contain(work func()) {
	if err := panics.Catch(work); err != nil {
		m.view.Store(&view{})
		m.log.Error("moves are suspended", zap.Error(err))
	}
}

// review applies the rules to each move, and publishes the result. m.mu must be held.
func (m *Mover) review(mayAct bool) {
	next := &view{changes: map[string]change{}, statuses: map[string]Status{}}
	if len(m.moves) == 0 {
		m.view.Store(next)
		return
	}
	s := m.snapshot()
	m.moves = slices.DeleteFunc(m.moves, func(mv *move) bool { return s.byGroup[mv.route.Source] == nil })
	for _, mv := range m.moves {
		mv.recall(s)
		if latest := s.latest[mv.record.target]; latest == nil || mv.record.since.After(latest.record.since) {
			s.latest[mv.record.target] = mv
		}
	}
	for _, mv := range m.moves {
		f, obstacle := m.factsOf(mv, s), m.notInCharge(s)
		if obstacle == "" && s.now.Before(mv.storeAgainAt) {
			obstacle = mv.storeError
		}
		if obstacle != "" {
			f.hindrance = obstacle
		}
		switch d := f.decide(); {
		case mv.acting:
		case obstacle == noAutoscaler && !mv.route.Blocked():
			m.announce(mv, decision{state: Idle, message: obstacle})
		case d.record == mv.record && d.resize == 0 && !mv.erased:
			m.announce(mv, d)
		case obstacle != "":
			m.announce(mv, decision{state: Waiting, message: obstacle})
		case mayAct:
			mv.acting, mv.next = true, d.record
			id := ""
			if d.resize != 0 {
				id = s.byRef[d.record.target].ID
			}
			go m.contain(func() { m.carryOut(mv, f, d, id) })
		}
		if next.addStatus(f, mv.status); !m.ReadOnly {
			next.addStep(f, s.byGroup[mv.route.Source])
		}
		if f.ownsSlots() {
			m.probedAt[f.last.id] = s.now
		}
	}
	maps.DeleteFunc(m.probedAt, func(_ string, at time.Time) bool { return s.now.Sub(at) > probeMemory })
	for id := range m.probedAt {
		next.edit(id, func(c *change) { c.probed = true })
	}
	m.view.Store(next)
}

// carryOut adds no node that the record does not show, so that any later process
// can finish the step.
func (m *Mover) carryOut(mv *move, f facts, d decision, target string) {
	locked := func(change func()) {
		m.mu.Lock()
		defer m.mu.Unlock()
		change()
		m.review(false)
	}
	defer locked(func() { mv.acting = false })
	if d.resize < 0 {
		// Slots go while the stored record still hides them, in case we are killed.
		_ = m.resize(target, d.resize, f.now)
	}
	storeErr := m.store(f.route.Source, d.record)
	locked(func() {
		if storeErr != nil {
			mv.storeError, mv.storeAgainAt = "cannot write tag "+RecordTag+": "+awsapi.Describe(storeErr), time.Now().Add(storeRetry)
			return
		}
		mv.record, mv.storedAt, mv.erased, mv.refusal = d.record, time.Now(), false, ""
		m.announce(mv, d)
	})
	if d.resize > 0 && storeErr == nil {
		if err := m.resize(target, d.resize, f.now); err != nil {
			locked(func() { mv.refusal = awsapi.Describe(err) })
		}
	}
}

func (m *Mover) store(group string, r record) error {
	if r == (record{}) {
		return m.groups.Tag(group, RecordTag, "")
	}
	return m.groups.Tag(group, RecordTag, r.String())
}

// resize does nothing if the autoscaler has grown the node group since the decision.
func (m *Mover) resize(id string, delta int, decidedAt time.Time) error {
	m.mu.Lock()
	if !m.scaledUpAt[id].Before(decidedAt) {
		m.mu.Unlock()
		return nil
	}
	done := make(chan struct{})
	m.resizing[id] = done
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.resizing, id)
		close(done)
	}()
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	return m.grow(ctx, id, delta)
}

// grow gives up open slots for a negative delta.
func (m *Mover) grow(ctx context.Context, id string, delta int) error {
	switch {
	case delta > 0:
		return m.groups.Increase(ctx, id, delta)
	case delta < 0:
		return m.groups.Decrease(ctx, id, delta)
	}
	return nil
}

// announce logs each change of state or of reason.
func (m *Mover) announce(mv *move, d decision) {
	if d.state == mv.status.State && (d.message == mv.status.Message || d.state == BackingOff) {
		return
	}
	mv.status.State, mv.status.Message = d.state, d.message
	level := zap.InfoLevel
	if d.state == Blocked || d.state == BackingOff || d.message == mv.storeError {
		level = zap.WarnLevel
	}
	m.log.Log(level, "move", zap.String("group", mv.route.Source), zap.String("state", string(d.state)), zap.String("detail", d.message))
}
