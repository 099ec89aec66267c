package move

import (
	"fmt"
	"slices"
)

type purchase struct {
	*supply
	nodes int
}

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
