package move

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	lookTimeout = 3 * time.Minute
	// restBetweenLooks applies to a move that has no step under way.
	restBetweenLooks = 30 * time.Second
	// quietFor is how long the autoscaler must have added no node to a source before a step begins.
	quietFor = time.Minute
	// storeRetry is the pause after the record could not be stored.
	storeRetry = time.Minute
)

// claim is what a move holds against the others.
type claim struct {
	// groups take part in its step, if one is under way.
	groups []string
	// idle counts the empty nodes and open slots of each target, and ahead the old nodes that have room set aside.
	idle  map[string]int
	ahead int
}

// advance takes one move forward: it gathers the facts, decides and acts.
func (m *Mover) advance(ctx context.Context, mv *move, mayRead bool) {
	l := m.beginLook(mv)
	if l == nil || l.needsCluster() && !mayRead {
		return
	}
	if l.needsCluster() && !l.record.active() {
		mv.lookAgainAt = l.now.Add(restBetweenLooks)
	}
	if l.needsCluster() && l.plan.kind == KindReplace {
		l.yieldToRefresh(ctx)
	}
	var d decision
	if !l.needsCluster() {
		d = l.decide()
	} else {
		reading, cancel := context.WithTimeout(ctx, lookTimeout)
		defer cancel()
		var err error
		if d, err = l.readAndDecide(reading); err != nil {
			l.old = nil
			l.plan.block("cannot read the cluster: " + err.Error())
			d = l.decide()
		}
	}
	if ctx.Err() != nil || !m.carryOut(ctx, l, d) {
		return
	}
	if l.remember(d); !d.record.active() {
		mv.endStep()
	}
	mv.claim = l.claimAfter(d)
	m.conclude(mv, l.resultOf(d))
	l.report(ctx)
}

// beginLook gathers the facts that need no call. It is nil if this process must leave the move alone.
func (m *Mover) beginLook(mv *move) *look {
	s := m.snapshot()
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.byGroup[mv.source] == nil || m.mustNotAct(s) != "" {
		return nil
	}
	if mv.recall(s); mv.unreadable {
		mv.claim = claim{}
		mv.endStep()
		return nil
	}
	p := m.planOf(mv, s)
	if p == nil {
		return nil
	}
	mv.noteDepartures(p, s)
	l := &look{
		Mover: m, mv: mv, sources: s.byGroup[mv.source],
		budgets: map[string][]policyv1.PodDisruptionBudget{}, counted: map[string]bool{}, predicted: map[string]*corev1.Node{}, names: map[string]string{},
		facts: &facts{now: s.now, plan: p, record: mv.record, progressAt: mv.progressAt, total: m.MaxExtraNodes.Of(s.nodes)},
	}
	l.size, l.spare = sizeOfSource(l.sources)
	l.recallSetbacks()
	l.refused = mv.step.refused
	l.undoing = slices.ContainsFunc(p.old, func(id string) bool { return mv.step.bought[id] != "" })
	l.offering = len(mv.result.offered) > 0
	if target := s.byRef[l.record.target]; l.record.phase == launching && target != nil {
		l.launch = l.launchIn(target)
	}
	l.takeTurn()
	return l
}

// recallSetbacks shares a failed launch with the other moves, and forgets setbacks once
// the plan is for other nodes or someone has deleted the record.
func (l *look) recallSetbacks() {
	mv := l.mv
	if l.record.generation != l.plan.digest() && !l.record.active() {
		l.record = record{}
	}
	if mv.generation != l.plan.generation {
		mv.generation = l.plan.generation
		mv.step.refused = false
		mv.progressAt = time.Time{}
		l.progressAt = time.Time{}
	}
	switch r := l.record; {
	case r.phase == failed && r.since.After(l.known.failures[r.target].since):
		l.known.failures[r.target] = r
		mv.failure = r
	case r == record{} && mv.failure != record{}:
		delete(l.known.failures, mv.failure.target)
		mv.failure = record{}
	case r.active():
		mv.failure = record{}
		if r.phase != launching && r.failures == 0 {
			delete(l.known.failures, r.target)
		}
	}
}

// launchIn also notes which instances the step has bought.
func (l *look) launchIn(target *nodegroup.NodeGroup) *launch {
	step, members := &l.mv.step, membersOf([]*nodegroup.NodeGroup{target})
	state := &launch{group: target.ID, open: target.Shortfall(), takenOver: l.takenOver(l.record, target), lowering: target.PendingDecrease > 0}
	if step.bought == nil {
		step.bought = map[string]string{}
	}
	for _, in := range members {
		joined := l.nodeName(in.ID) != ""
		// After a restart, the instances that have yet to join are taken for the launch's.
		if step.before == nil && !joined || step.before != nil && !step.before[in.ID] {
			step.bought[in.ID] = target.ID
		}
		if step.bought[in.ID] != "" && !joined && l.mv.old[in.ID] == nil {
			state.booting++
		}
	}
	if last := target.LastFailure; last != nil && state.open == 0 && target.Target < l.record.goal && last.Time.After(l.record.since) {
		l.mv.launchFailure = last.Message
	}
	for _, slot := range target.Placeholders {
		if slot.Failure != nil {
			l.mv.launchFailure = slot.Failure.Message
		}
	}
	state.failure = l.mv.launchFailure
	return state
}

// takeTurn sets the move's share of the bound for all moves, and holds the move if it cannot begin a step.
func (l *look) takeTurn() {
	p, idle := l.plan, map[string]int{}
	sharesGroups := false
	l.share = l.total
	for _, other := range l.moves {
		if other == l.mv {
			continue
		}
		sharesGroups = sharesGroups || slices.ContainsFunc(p.groups(), func(name string) bool { return slices.Contains(other.claim.groups, name) })
		maps.Copy(idle, other.claim.idle)
		// Pods spread over all new nodes, so a step has more extra nodes than empty ones.
		l.share -= max(0, other.claim.ahead-sum(other.claim.idle))
	}
	for _, n := range p.targets {
		delete(idle, n.ID)
	}
	l.share -= sum(idle)

	switch {
	case p.hold != "" || len(p.targets) == 0:
	case l.Cluster == nil:
		p.block("cannot read the cluster: " + l.NoCluster.Error())
	case !l.Autoscaler.ScaleDownEnabled:
		p.block("the autoscaler drains nothing, since --scale-down-enabled is false")
	case l.now.Before(l.mv.storeAgainAt):
		p.block(l.mv.storeError)
	case l.record.active():
	case sharesGroups:
		p.hold = "one of its groups is taking part in another move"
	case l.share <= 0:
		p.hold = othersHoldAll
	case !p.inPlace() && slices.ContainsFunc(l.sources, func(n *nodegroup.NodeGroup) bool { return l.now.Sub(l.scaledUpAt[n.ID]) < quietFor }):
		p.hold = "pods are causing scale-ups"
	}
}

func sum(counts map[string]int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

// readAndDecide checks the rest of the targets' nodes, and the cluster's limits, only if there is something to buy.
func (l *look) readAndDecide(ctx context.Context) (d decision, err error) {
	if err := l.read(ctx); err != nil {
		return d, err
	}
	if d = l.decide(); d.buy == nil {
		return d, nil
	}
	if l.unread, err = l.countTargets(ctx); err != nil {
		return d, err
	}
	if l.unread > 0 {
		l.mv.lookAgainAt = l.now
	}
	if l.headroom, err = l.readHeadroom(ctx); err != nil {
		return d, err
	}
	return l.decide(), nil
}

// claimAfter is nothing for a move that has bought nothing, or has seen its step through.
func (l *look) claimAfter(d decision) claim {
	c := claim{idle: map[string]int{}}
	if d.record == (record{}) {
		return c
	}
	for _, n := range l.plan.targets {
		if count := l.idleOf(n) + n.Shortfall(); count > 0 {
			c.idle[n.ID] = count
		}
	}
	if d.buy != nil {
		c.idle[d.buy.group] += d.buy.nodes
	}
	if d.record.active() {
		c.groups = l.plan.groups()
		c.ahead = len(d.outlook.next)
	}
	return c
}

// carryOut adds no node that the record does not show, so that any later process
// can finish the step. It reports whether the decision stands.
func (m *Mover) carryOut(ctx context.Context, l *look, d decision) bool {
	mv := l.mv
	var unchanged, mayAct bool
	m.locked(func() {
		s := m.snapshot()
		if s.byGroup[mv.source] == nil {
			return
		}
		// Reading takes a while, in which the autoscaler may have left for another
		// replica, or added nodes that the bound on a purchase did not count.
		if d.buy != nil && slices.ContainsFunc(l.plan.targets, s.hasGrown) {
			return
		}
		mv.recall(s)
		mayAct = m.mustNotAct(s) == "" && !mv.unreadable && s.now.Sub(m.loopAt) < writeShowsAfter
		unchanged = d.record == mv.record && !mv.erased
	})
	if !mayAct {
		return false
	}
	if d.giveUp > 0 {
		_ = m.resize(ctx, l.launch.group, "", -d.giveUp, l.now)
	}
	if unchanged || l.now.Before(mv.storeAgainAt) {
		return true
	}
	if err := m.groups.Tag(mv.source, RecordTag, d.record.String()); err != nil {
		mv.storeError = "cannot write tag " + RecordTag + ": " + awsapi.Describe(err)
		mv.storeAgainAt = time.Now().Add(storeRetry)
		m.conclude(mv, result{Status: Status{Kind: l.plan.kind, State: Blocked, Message: mv.storeError, NodesLeft: l.left(), Stuck: true}})
		return false
	}
	if d.buy != nil || d.record.phase != launching {
		mv.launchFailure = ""
	}
	m.locked(func() {
		mv.record = d.record
		mv.storedAt = time.Now()
		mv.erased = false
		m.publish()
	})
	if d.buy != nil {
		mv.step.before = map[string]bool{}
		for _, in := range membersOf(l.plan.targets) {
			mv.step.before[in.ID] = true
		}
		if err := m.buy(ctx, d.buy, l.now); err != nil {
			mv.launchFailure = awsapi.Describe(err)
		}
	}
	return true
}

func (m *Mover) buy(ctx context.Context, p *purchase, decidedAt time.Time) error {
	return m.resize(ctx, p.group, p.zone, p.nodes, decidedAt)
}
