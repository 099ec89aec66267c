// Package move takes the pods off old nodes, a few nodes at a time. It looks at
// their pods, buys the room that is missing, and offers the nodes to the autoscaler,
// which does all of the draining and deleting.
//
// The rules are pure: drainable.go says which nodes can go, layout.go where their
// pods would, buy.go and offer.go what may be bought and drained, and this file
// what to do next. Mover gathers the facts and acts.
package move

import (
	"cmp"
	"slices"
	"time"
)

const (
	// The pause of a target whose launch failed doubles between these.
	firstRetry, longestRetry = 3 * time.Minute, 30 * time.Minute
	// So does that of a move in which no node went. The first gives ordinary
	// scale-down the time to remove what was bought.
	firstPause, longestPause = 15 * time.Minute, 4 * time.Hour
	// joinTimeout is just short of the autoscaler's own provisioning timeout. It would
	// otherwise remove an instance that never joins, and the step would buy another.
	joinTimeout = 14 * time.Minute
	// longestDrain is how long a drain that is under way can keep its step going.
	longestDrain = time.Hour
)

// decision is what follows from the facts.
type decision struct {
	record record
	// giveUp is how many of the launch's open slots go.
	giveUp int
	// buy follows the record. It is nil for nothing.
	buy *purchase
	// offered includes the nodes that are being drained.
	offered []*oldNode
	outlook outlook

	state State
	// message says the same for people. It is logged, so it quotes nothing of a pod.
	message string
	// stuck is set for a wait that may well last until someone steps in.
	stuck bool
}

// left counts the old nodes that are still to go.
func (f *facts) left() int {
	if f.plan.inPlace() {
		return len(f.plan.old)
	}
	return min(len(f.plan.old), f.spare)
}

// needsCluster reports whether the decision can depend on any pod.
func (f *facts) needsCluster() bool {
	return len(f.plan.targets) > 0 && f.left() > 0 && f.plan.hold == "" && !f.paused()
}

func (f *facts) paused() bool { return f.record.phase == stalled && f.now.Before(f.record.retryAt()) }

func (f facts) decide() decision {
	d := f.next()
	// Slots that are given up stay in AWS for a moment. Until they have gone, the
	// record must hide them from any process that follows this one.
	if l := f.launch; l != nil && !l.takenOver && (d.giveUp > 0 || l.lowering) && !d.record.active() && f.now.Sub(f.record.since) < joinTimeout {
		d.record = f.record
	}
	return d
}

func (f facts) next() decision {
	if f.record.active() && f.progressAt.After(f.record.since) {
		f.record.stalls = 0
		if f.record.phase != launching {
			f.record = f.record.enter(moving, f.now)
		}
	}
	switch {
	case len(f.plan.targets) == 0 && f.plan.hold != "":
		return f.callOff(Blocked, f.plan.hold)
	case len(f.plan.targets) == 0:
		return f.callOff(Done, "no move is asked for")
	case f.left() == 0 && len(f.plan.old) > 0:
		return f.callOff(Done, "the group is at its minimum")
	case f.left() == 0:
		return f.callOff(Done, "no old node is left")
	}
	if f.record.phase == launching {
		if d, failed := f.launchSetback(); failed {
			return d
		}
		f.record = f.afterLaunch()
	}
	switch {
	case f.paused():
		return decision{record: f.record, state: BackingOff, message: "no old node went during the last step; " + f.record.retryText() +
			". If new nodes joined and the autoscaler did not drain, " + refusalFlags}
	case f.plan.hold != "":
		return f.held()
	}
	if d, stopped := f.stop(); stopped {
		return d
	}
	if f.record.stopped() {
		f.record = record{}
	}
	return f.step()
}

func (f *facts) callOff(state State, why string) decision {
	d := decision{state: state, message: why}
	if f.launch != nil && !f.launch.takenOver {
		d.giveUp = f.launch.open
	}
	return d
}

func (f *facts) launchSetback() (d decision, isOne bool) {
	l, late := f.launch, f.now.Sub(f.record.since) >= joinTimeout
	switch {
	case l == nil || l.takenOver:
	case l.failure != "" || late && l.open > 0:
		r := f.record.enter(failed, f.now)
		r.failures++
		why := cmp.Or(l.failure, "AWS launched none in time")
		return decision{record: r, giveUp: l.open, state: BackingOff, message: "cannot add nodes to " + l.group + ": " + why + "; " + r.retryText()}, true
	case late && l.booting > 0:
		return f.stall("new instances of " + l.group + " did not join the cluster"), true
	}
	return decision{}, false
}

// afterLaunch is the record once the launch has nothing more to wait for.
func (f *facts) afterLaunch() record {
	r := f.record
	switch l := f.launch; {
	case l != nil && !l.takenOver && l.open+l.booting > 0:
		return r
	case l == nil || l.takenOver:
		return r.enter(moving, f.now)
	}
	r.failures = 0
	if f.progressAt.After(r.since) {
		return r.enter(moving, f.now)
	}
	return r.enter(bought, f.now)
}

func (f *facts) stall(why string) decision {
	r := f.record.enter(stalled, f.now)
	r.stalls++
	return decision{record: r, state: BackingOff, message: why + "; " + r.retryText()}
}

// held lets a step that is under way run out, which is no fault of the step's.
func (f *facts) held() decision {
	d := decision{record: f.record, state: Waiting, message: f.plan.hold}
	if f.plan.holdBlocks {
		d.state = Blocked
	}
	if f.overdue(0) {
		d.record = record{}
	}
	return d
}

// overdue reports whether a step has gone without progress for its timeout, and so much more.
func (f *facts) overdue(more time.Duration) bool {
	if f.record.phase == bought {
		more += f.plan.startUp()
	}
	return f.record.active() && f.record.phase != launching && f.now.Sub(f.record.since) >= f.plan.Timeout+more
}

// startUp is how long a new Node may take to become ready, shed its start-up taints and show its devices.
func (p *plan) startUp() time.Duration { return min(10*time.Minute, p.Timeout) }

func (f *facts) step() decision {
	o := f.layOut()
	draining, offers, whyNoOffer := f.offers(o)
	d := decision{record: f.record, outlook: o, offered: slices.Concat(draining, offers), buy: f.purchase(o.layout)}
	if b := f.plan.balance; b != nil && d.buy != nil && (f.offering || len(d.offered)+f.coming() > 0) {
		if d.buy.nodes = min(d.buy.nodes, b.gap()); d.buy.nodes <= 0 {
			d.buy = nil
		}
	}
	d.state, d.message = f.describe(d, cmp.Or(whyNoOffer, o.lacking))
	d.stuck = d.state == Waiting && d.message != nothingToMove && d.message != othersHoldAll
	end := func(ended decision) decision {
		ended.outlook = outlook{ahead: o.ahead, blocked: o.blocked}
		return ended
	}
	nothingToDo := len(o.next)+o.toBuy(nil) == 0
	switch r := f.record; {
	case f.overdue(0) && len(draining) == 0, f.overdue(longestDrain):
		return end(f.stall("no old node went within " + f.plan.Timeout.String() + ": " + d.message))
	case nothingToDo && r.phase == bought:
		return end(f.stall("the nodes that were bought cannot be used: " + d.message))
	case d.buy != nil:
		d.record = f.begun(launching)
		d.record.target = ref(d.buy.group)
		d.record.goal = d.buy.size + d.buy.nodes
		d.record.failures = d.buy.failures
	case len(offers) > 0 && r.phase != launching && r.phase != moving:
		d.record = f.begun(moving)
	case nothingToDo && r.phase == moving:
		d.record = record{}
	}
	if !d.record.active() {
		d.offered = nil
		return end(d)
	}
	return d
}

// begun is the record in a phase of the present step, or of a new one.
func (f *facts) begun(next phase) record {
	r := f.record.enter(next, f.now)
	r.generation = f.plan.digest()
	if !f.record.active() {
		r.nodes = f.size
	}
	return r
}
