// Package move takes the pods off old nodes, a few nodes at a time. It looks at
// their pods, buys the room that is missing, and offers the nodes to the autoscaler,
// which does all of the draining and deleting.
//
// The rules are pure: drainable.go says which nodes can go, layout.go where their
// pods would, and this file what to do next. Mover gathers the facts and acts.
package move

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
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

	budgetExhausted = "a disruption budget allows no eviction for now"

	refusalFlags = "see its --scale-down-delay-after-add, --scale-down-delay-after-delete, --scale-down-delay-after-failure, " +
		"--unremovable-node-recheck-timeout, --max-drain-parallelism and --min-replica-count, and its log"
)

// State is where a move stands, in one word.
type State string

// The states.
const (
	Blocked    State = "blocked"
	Idle       State = "idle"
	Done       State = "done"
	Waiting    State = "waiting"
	Launching  State = "launching"
	Draining   State = "draining"
	BackingOff State = "backing-off"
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

type purchase struct {
	*supply
	nodes int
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

// bound is the most empty nodes and open slots that a purchase may leave in the targets.
func (f *facts) bound() int { return f.plan.Extra.Of(f.nodesAtStart()) }

// nodesAtStart is the source's size before the step bought anything.
func (f *facts) nodesAtStart() int {
	if f.record.active() {
		return f.record.nodes
	}
	return f.size
}

// ahead is how many old nodes may have room set aside for them. After a stall it is
// one, until a node has gone.
func (f *facts) ahead() int {
	if f.record.stalls > 0 {
		return 1
	}
	return min(f.left(), f.bound(), max(1, f.share))
}

// whyNotBuy says why the nodes that a layout needs may not be bought, or is "".
func (f *facts) whyNotBuy(l layout) string {
	count, idle := l.toBuy(nil), f.idle
	if f.plan.inPlace() {
		// Empty nodes that make up the group's minimum are no extra.
		idle = min(idle+f.emptyOld(), f.spare)
	}
	switch {
	case count == 0:
		return ""
	case f.unread > 0:
		return "checking the targets' nodes for room before buying"
	case f.refused:
		return "nothing more is bought until the autoscaler takes an offer"
	case idle+count > f.bound():
		return fmt.Sprintf("the targets have %d empty nodes and open slots, and %s allows %d", idle, ExtraNodesTag, f.bound())
	case f.undoing && len(l.next) > 1 && f.size+count > f.record.nodes+f.bound():
		return "the nodes that were bought for the last template go before more are"
	case idle+count > f.share:
		return othersHoldAll
	}
	for _, s := range f.supplies {
		wanted := l.toBuy(s)
		if wanted == 0 {
			continue
		}
		if wanted > s.room {
			return s.group + " is too close to its maximum size"
		}
		if allowed, limit := f.headroom.allows(sizeOf(s.shapes[0].Node)); count > allowed {
			return "the cluster is close to " + limit + ", and what is left is kept for pending pods"
		}
	}
	return ""
}

// emptyOld counts the old nodes that are empty, as those bought for an earlier template may be.
func (f *facts) emptyOld() (count int) {
	for _, n := range f.old {
		if len(n.occupants) == 0 && n.kept == nil && !n.draining {
			count++
		}
	}
	return count
}

const othersHoldAll = "other moves hold all of the extra nodes that --max-move-extra-nodes allows"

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

// launchFailedLately is true in a shortage, which passes by itself.
func (f *facts) launchFailedLately() bool {
	return slices.ContainsFunc(f.supplies, func(s *supply) bool { return s.failing })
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

// offers picks the nodes whose room is ready. The autoscaler lets its first candidate
// use up a budget and then refuses the rest, so a further node that shares a budget
// is offered only if that allows for both.
func (f *facts) offers(l outlook) (draining, offers []*oldNode, whyNone string) {
	spent := map[string]int{}
	spend := func(n *oldNode) {
		for b, pods := range n.budgets {
			spent[b.name] += pods
		}
	}
	for _, n := range l.next {
		if n.draining {
			draining = append(draining, n)
			spend(n)
		} else if n.waits != nil {
			whyNone = budgetExhausted
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(l.ready), func(n *oldNode) bool { return n.draining || n.waits != nil })
	if f.plan.gate != nil && len(candidates) > 0 {
		candidates, whyNone = f.plan.gate(candidates, l.ahead, f)
	}
	mayGo := f.spare - len(draining)
	if f.plan.inPlace() {
		mayGo -= f.coming()
	}
	for _, n := range candidates {
		affordable := true
		for b, pods := range n.budgets {
			affordable = affordable && (spent[b.name] == 0 || spent[b.name]+pods <= b.allowed)
		}
		if affordable && len(offers) < mayGo {
			offers = append(offers, n)
			spend(n)
		}
	}
	return draining, offers, whyNone
}

// coming counts the rooms that are not ready yet.
func (f *facts) coming() (count int) {
	for _, r := range f.rooms {
		if r.node == nil {
			count++
		}
	}
	return count
}

// purchase is from one supply. The record can name only one, so the next waits until
// this one's slots are filled.
func (f *facts) purchase(l layout) *purchase {
	i := slices.IndexFunc(l.rooms, func(r room) bool { return r.supply != nil })
	if i < 0 || f.record.phase == launching && f.launch.open > 0 {
		return nil
	}
	s := l.rooms[i].supply
	if nodes := min(l.toBuy(s), s.atOnce); nodes > 0 {
		return &purchase{s, nodes}
	}
	return nil
}

func (f *facts) describe(d decision, why string) (State, string) {
	var names []string
	for _, n := range d.offered {
		names = append(names, n.Name)
	}
	slices.Sort(names)
	switch o := d.outlook; {
	case len(names) > 0 && f.refused:
		return Draining, "the autoscaler has not taken its offer, so nothing more is bought; " + refusalFlags
	case len(names) > 0:
		return Draining, "the autoscaler may drain " + strings.Join(names, ", ")
	case d.buy != nil:
		return Launching, fmt.Sprintf("growing %s to %d nodes", d.buy.group, d.buy.size+d.buy.nodes)
	case f.record.phase == launching:
		return Launching, fmt.Sprintf("growing %s to %d nodes", f.launch.group, f.record.goal)
	case len(o.next) == 0 && why != "" && f.launchFailedLately():
		return BackingOff, why
	case why != "":
		return Waiting, why
	case len(o.next) > 0:
		return Launching, "waiting for new nodes to become ready"
	case slices.ContainsFunc(f.old, func(n *oldNode) bool { return n.waits != nil && o.blocked[n.instance] == Obstacle{} }):
		return Waiting, budgetExhausted
	}
	return Waiting, nothingToMove
}

// nothingToMove becomes Blocked if any node is, which only the whole of a move's memory can tell.
const nothingToMove = "no old node has pods to move; empty ones are left to ordinary scale-down"
