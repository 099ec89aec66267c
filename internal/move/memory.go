package move

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/fit"
)

// What this file keeps saves calls and sharpens decisions. A new process is correct
// without it. Only the goroutine that looks uses it.

// offerPatience gives the autoscaler two tries, at the chart's --unremovable-node-recheck-timeout.
const offerPatience = 150 * time.Second

// knowledge is what all moves share.
type knowledge struct {
	// targets is by instance.
	targets map[string]*targetMemory
	// failures holds the record of each target's latest failed launch, by ref.
	failures     map[string]record
	daemonSets   []*fit.Pod
	daemonSetsAt time.Time
	size         clusterSize
}

// targetMemory is what is kept of a target's instance between looks.
type targetMemory struct {
	seenAt, readAt time.Time
	free           float64
	// busy is set for a node that was not empty.
	busy bool
}

func (t *targetMemory) isEmpty() bool { return t != nil && !t.busy && !t.readAt.IsZero() }

// oldMemory is what is kept of an old node between looks.
type oldMemory struct {
	readAt time.Time
	free   float64
	// obstacle is nil for a node that could go. waits says that it is only a budget.
	obstacle *Obstacle
	waits    bool
	// reported is the obstacle that the Node has an event for.
	reported Obstacle
	// next is set for a node that had room set aside in the last look.
	next bool
	// offeredAt is when its present offer began. wasOffered outlasts that offer.
	offeredAt, refusedAt time.Time
	wasOffered           bool
	// volumes is by claim. A bound claim keeps its volume.
	volumes map[string][]fit.Volume
}

// stepMemory lasts as long as a step.
type stepMemory struct {
	// before holds the targets' instances that the step did not buy. It is nil until the
	// first launch. bought and used hold those that it protects, with their node groups.
	before       map[string]bool
	bought, used map[string]string
	// drainSeenAt is when an old node was last being drained.
	drainSeenAt time.Time
	refused     bool
}

// noteDepartures brings the memory of old nodes in line with the plan. Only the going
// of a node that was offered is progress.
func (mv *move) noteDepartures(p *plan, s snapshot) {
	present := map[string]bool{}
	for _, in := range membersOf(s.byGroup[p.source]) {
		present[in.ID] = true
	}
	before := mv.old
	for id, known := range before {
		if known.wasOffered && !present[id] {
			mv.progressAt = s.now
			mv.step.refused = false
		}
	}
	mv.old = make(map[string]*oldMemory, len(p.old))
	for _, id := range p.old {
		if mv.old[id] = before[id]; before[id] == nil {
			mv.old[id] = &oldMemory{volumes: map[string][]fit.Volume{}}
		}
	}
}

// remember keeps what a look found, and times the offers.
func (l *look) remember(d decision) {
	step := &l.mv.step
	l.mv.fellShort = len(d.outlook.next) < d.outlook.ahead
	for _, n := range l.old {
		known := l.mv.old[n.instance]
		obstacle, blocked := d.outlook.blocked[n.instance]
		known.waits = !blocked && n.waits != nil && !n.draining
		switch {
		case blocked:
			known.obstacle = &obstacle
		case known.waits:
			known.obstacle = n.waits
		default:
			known.obstacle = nil
		}
		known.next = slices.Contains(d.outlook.next, n)
		if n.draining {
			step.drainSeenAt = l.now
		}
	}
	for id, known := range l.mv.old {
		switch {
		case !slices.ContainsFunc(d.offered, func(n *oldNode) bool { return n.instance == id }):
			known.offeredAt = time.Time{}
		case known.offeredAt.IsZero():
			known.offeredAt = l.now
			known.wasOffered = true
		case min(l.now.Sub(known.offeredAt), l.now.Sub(step.drainSeenAt), l.now.Sub(l.progressAt)) >= min(offerPatience, l.plan.Timeout/2):
			known.offeredAt = l.now
			known.refusedAt = l.now
			step.refused = true
		}
	}
	step.used = map[string]string{}
	for _, r := range d.outlook.rooms {
		if r.used && r.node != nil {
			step.used[r.node.instance] = r.node.group
		}
	}
}

// endStep stops protecting what was bought, which leaves it to ordinary scale-down.
func (mv *move) endStep() {
	mv.step = stepMemory{}
	for _, known := range mv.old {
		known.next = false
		known.wasOffered = false
	}
}

// report puts each new obstacle on its Node. A budget that the step's own drains use up is no news.
func (l *look) report(ctx context.Context) {
	for _, n := range l.old {
		known := l.mv.old[n.instance]
		if known.obstacle == nil || *known.obstacle == known.reported || known.waits && l.record.active() {
			continue
		}
		known.reported = *known.obstacle
		if err := l.Cluster.Warn(ctx, n.Node.Node, "MoveBlocked", "Not drained, because "+known.obstacle.String()); err != nil {
			l.log.Warn("cannot write an event", zap.String("node", n.Name), zap.Error(err))
			return
		}
	}
}

// forgetGone drops the instances and node groups that no longer exist.
func (k *knowledge) forgetGone(s snapshot) {
	maps.DeleteFunc(k.failures, func(target string, _ record) bool { return s.byRef[target] == nil })
	if len(k.targets) == 0 {
		return
	}
	kept := make(map[string]*targetMemory, len(k.targets))
	for _, zones := range s.byGroup {
		for _, instance := range zones[0].Group.Instances {
			if known := k.targets[instance.ID]; known != nil {
				kept[instance.ID] = known
			}
		}
	}
	k.targets = kept
}
