package move

import (
	"fmt"
	"slices"
	"strings"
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

const (
	budgetExhausted = "a disruption budget allows no eviction for now"
	othersHoldAll   = "other moves hold all of the extra nodes that --max-move-extra-nodes allows"
	// nothingToMove becomes Blocked if any node is, which only the whole of a move's memory can tell.
	nothingToMove = "no old node has pods to move; empty ones are left to ordinary scale-down"

	refusalFlags = "see its --scale-down-delay-after-add, --scale-down-delay-after-delete, --scale-down-delay-after-failure, " +
		"--unremovable-node-recheck-timeout, --max-drain-parallelism and --min-replica-count, and its log"
)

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

// launchFailedLately is true in a shortage, which passes by itself.
func (f *facts) launchFailedLately() bool {
	return slices.ContainsFunc(f.supplies, func(s *supply) bool { return s.failing })
}
