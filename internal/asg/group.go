package asg

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// failureLookback is how old a failure may be and still explain a shortfall
	// that was there before we looked. AWS retries more often than this.
	failureLookback = 5 * time.Minute
	// denialMemory is how long an optional call is skipped once denied.
	denialMemory = 10 * time.Minute
	// rereadPause separates reads that wait for AWS to catch up.
	rereadPause = 250 * time.Millisecond
)

// action is a call that the provider can do without.
type action int

const (
	actionActivities action = iota
	actionProtect
	actionTag
	actionUpdateGroup
	actionBatchTerminate
	actionCount
)

// group is the changing state of one Auto Scaling group.
type group struct {
	manager *Manager
	cloud   Cloud
	log     *zap.Logger
	name    string

	views atomic.Pointer[views]

	// turn serialises writes to desired capacity, and fenceTurn the slower work
	// on the fence. Whoever needs both takes fenceTurn first.
	turn, fenceTurn gate

	// mu guards the rest. It is never held across a call to AWS.
	mu sync.Mutex
	// aws is the newest read, with our own writes applied.
	aws *awsapi.Group
	// readAt marks that read or the end of the last turn, whichever came later.
	readAt  readStart
	writing bool
	journal journal
	// retired says why the group is no longer managed, and since when.
	retired   string
	retiredAt time.Time

	// owed is capacity, in nodes, that the autoscaler has given up and AWS still
	// wants. launching is the reverse: promised, but not yet launched.
	owed, launching int
	slots           slots
	deletions       []*deletion
	guard           guard
	watch           watchState
	launches        launchState
	pending         pendingInstances
	indexed         []awsapi.Instance
	failures        map[Reason]int
	deniedAt        [actionCount]time.Time
}

// readStart is the moment before a read was sent.
type readStart struct {
	ticket uint64
	time   time.Time
}

func (m *Manager) beginRead() readStart { return readStart{m.tickets.Add(1), time.Now()} }

func newGroup(m *Manager, name string) *group {
	g := &group{
		manager: m, cloud: m.cloud, name: name, log: m.log.WithLazy(zap.String("group", name)),
		turn: make(gate, 1), fenceTurn: make(gate, 1),
	}
	g.slots.notBefore = time.Now().Add(-failureLookback)
	g.views.Store(&views{})
	return g
}

// gate is a lock whose waiters can give up.
type gate chan struct{}

func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) leave() { <-g }

// locked runs f with the state locked.
func (g *group) locked(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
}

// update changes the state and shows the result to readers.
func (g *group) update(change func()) {
	g.locked(func() {
		change()
		g.publish()
	})
}

func (g *group) latest() *awsapi.Group {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.aws
}

// inTurn runs one write. Background reads that overlap it are discarded.
func (g *group) inTurn(ctx context.Context, run func() error) error {
	if err := g.turn.enter(ctx); err != nil {
		return err
	}
	defer g.turn.leave()
	g.locked(func() { g.writing = true })
	defer g.locked(func() { g.writing, g.readAt.ticket = false, g.manager.tickets.Add(1) })
	return run()
}

// observePoll takes in a poll's view of a group that is to be managed.
func (g *group) observePoll(read *awsapi.Group, start readStart) {
	g.locked(func() {
		if g.overtaken(start) {
			return
		}
		if g.aws == nil || g.retired != "" {
			g.log.Info("managing group", zap.Int("min", read.Min), zap.Int("max", read.Max), zap.Int("desired", read.Desired))
		}
		g.retired = ""
		g.absorb(read, start)
	})
}

func (g *group) overtaken(start readStart) bool { return g.writing || start.ticket < g.readAt.ticket }

// absorb makes a read the current state; nil means that the group is gone.
func (g *group) absorb(read *awsapi.Group, start readStart) {
	g.readAt = start
	if read == nil {
		g.markRetired("it no longer exists")
		g.journal, g.guard = journal{}, guard{}
		g.publish()
		return
	}
	read = g.journal.correct(read, start.time)
	if g.aws != nil && read.Desired != g.aws.Desired {
		g.owed = 0 // Someone has since chosen a size, and theirs stands.
	}
	g.aws = read
	g.publish()
	g.slots.notBefore = start.time
}

// retire unlists a group that a poll did not select. It reports whether the
// group can now be forgotten.
func (g *group) retire(reason string) (forget bool) {
	g.update(func() {
		g.markRetired(cmp.Or(reason, "it was deleted or no longer matches discovery"))
		forget = time.Since(g.retiredAt) > retirement && !g.watch.running
	})
	return forget
}

func (g *group) markRetired(reason string) {
	if g.retired == "" {
		g.log.Info("no longer managing group", zap.String("reason", reason))
		g.retired, g.retiredAt, g.owed = reason, time.Now(), 0
	}
}

// purpose is the kind of write that a read prepares.
type purpose int

const (
	// toSetSize needs a size that AWS has confirmed, since the write is absolute.
	toSetSize purpose = iota
	toTerminate
)

// readFresh opens a turn with the group as it is now. If an earlier write is
// in doubt, it reads until that is settled. The result is nil for no group.
func (g *group) readFresh(ctx context.Context, why purpose) (*awsapi.Group, error) {
	// The journal of the process before us is gone, so its last writes must have
	// time to show.
	if hold := ReadLag - time.Since(g.manager.started); hold > 0 {
		if err := sleep(ctx, hold); err != nil {
			return nil, err
		}
	}
	for {
		start := g.manager.beginRead()
		read, err := g.cloud.GroupNow(ctx, g.name)
		if err != nil {
			return nil, err
		}
		settled := false
		g.locked(func() {
			if g.absorb(read, start); read != nil {
				read = g.aws
			}
			settled = g.journal.doubt == nil && (why == toTerminate || !g.journal.presumed)
		})
		if settled {
			return read, nil
		}
		if err := sleep(ctx, rereadPause); err != nil {
			return nil, err
		}
	}
}

// readForWrite is readFresh for a group that must still be ours to resize.
func (g *group) readForWrite(ctx context.Context, why purpose) (*awsapi.Group, error) {
	read, err := g.readFresh(ctx, why)
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if selector := g.manager.config.Selector; read != nil && (!selector.Matches(read) || selector.foreign(read) != "") {
		g.markRetired(cmp.Or(selector.foreign(read), "it no longer matches discovery"))
		g.publish()
	}
	if g.retired != "" {
		return nil, errorf(ErrUnknownGroup, "%s is not managed any more: %s", g.name, g.retired)
	}
	if held := measure(read).held; held != "" {
		return nil, errorf(ErrRefused, "%s cannot be resized: %s", g.name, held)
	}
	return read, nil
}

// apply records a write that AWS has accepted. The state must be locked.
func (g *group) apply(w write) {
	w.at = time.Now()
	g.journal.record(w)
	g.aws = g.journal.withInstances(g.aws)
	g.aws.Desired = w.to
}

// setDesired writes a target, in a turn, and clears what was owed.
func (g *group) setDesired(ctx context.Context, nodes int, why string) error {
	current := g.latest()
	s := measure(current)
	w := write{from: current.Desired, to: min(s.units(nodes), current.Max)}
	sent := time.Now()
	err := g.cloud.SetDesired(ctx, g.name, w.to)
	g.update(func() {
		switch {
		case err == nil:
			g.apply(w)
			g.owed, g.slots.notBefore = 0, sent
		case !awsapi.Refused(err):
			// Even a throttle may have followed an attempt that got through.
			w.at = time.Now()
			g.journal.doubt = &w
		}
	})
	if err == nil {
		g.log.Info(why, zap.Int("from", s.target), zap.Int("to", nodes))
	}
	return err
}

// size is the group as the autoscaler should see it. The state must be locked.
func (g *group) size() size {
	s := measure(g.aws)
	if asked, named := g.manager.config.Selector.Named[g.name]; named {
		s.Limits = asked.within(s.Limits)
	}
	// A launch that lands uses up capacity that was to be given back.
	g.owed = max(0, min(g.owed, s.target-max(s.filled, s.Min)))
	s.target += g.launching - g.owed
	return s
}

func (g *group) denied(a action) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Since(g.deniedAt[a]) < denialMemory
}

// noteDenial remembers whether err says that the action is not permitted.
func (g *group) noteDenial(a action, err error) (denied bool) {
	if denied = awsapi.KindOf(err) == awsapi.Denied; denied {
		g.locked(func() { g.deniedAt[a] = time.Now() })
	}
	return denied
}

func (g *group) countFailure(failure *Failure) {
	if g.failures == nil {
		g.failures = map[Reason]int{}
	}
	g.failures[failure.Reason]++
	g.log.Warn("launch failed", zap.String("reason", string(failure.Reason)), zap.String("message", failure.Message))
}
