package move

import (
	"maps"
	"slices"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// AZRebalance ends a node undrained once one zone has two more than another. AWS launches
// in the emptiest zone, so a replacement keeps the zones within one of each other by five rules:
//   - Only the fullest zones lose a node, and one each at a time.
//   - While one may go, or room for one is on its way, no launch raises the fullest.
//   - A launch in a chosen zone is only ever in the emptiest.
//   - The extra nodes make the zones unequal only while each could lose an old node again.
//   - If no node that can go is in a fullest zone, the others are filled up.

const unevenZones = "draining now would leave the zones uneven, and AZRebalance would then end a node; " +
	"if this lasts, raise " + ExtraNodesTag + " or suspend AZRebalance"

// balance is the nodes in each of a group's zones.
type balance struct {
	load capacity.ZoneLoad
	// open counts the launches whose zone is not known yet.
	open int
}

// balanceOf is nil for a group that AWS does not rebalance.
func balanceOf(n *nodegroup.NodeGroup) *balance {
	if len(n.Group.Zones) < 2 || n.Group.Suspends(awsapi.ProcessAZRebalance) {
		return nil
	}
	b := &balance{load: capacity.ZoneLoad{}, open: n.Shortfall()}
	filled := capacity.FilledByZone(n.Group)
	for _, zone := range n.Group.Zones {
		b.load[zone] = filled[zone]
	}
	return b
}

func (b *balance) most() int  { return slices.Max(slices.Collect(maps.Values(b.load))) }
func (b *balance) least() int { return slices.Min(slices.Collect(maps.Values(b.load))) }

// below is how many nodes the zone has fewer than the fullest. One that the group has left counts as full.
func (b *balance) below(zone string) int {
	if load, listed := b.load[zone]; listed {
		return b.most() - load
	}
	return 0
}

// gap is how many more launches leave the fullest zones as they are. It is negative if open slots will raise them.
func (b *balance) gap() int {
	gap := -b.open
	for zone := range b.load {
		gap += b.below(zone)
	}
	return gap
}

// fullestFirst orders nodes as they could go if nothing were launched. Ties keep their order.
func fullestFirst[T any](b *balance, nodes []T, zoneOf func(T) string) []T {
	type turn struct {
		node  T
		below int
	}
	turns, gone := make([]turn, len(nodes)), map[string]int{}
	for i, n := range nodes {
		turns[i] = turn{n, b.below(zoneOf(n)) + gone[zoneOf(n)]}
		gone[zoneOf(n)]++
	}
	slices.SortStableFunc(turns, func(a, b turn) int { return a.below - b.below })
	ordered := make([]T, len(nodes))
	for i, t := range turns {
		ordered[i] = t.node
	}
	return ordered
}

// safeExtra is how many nodes the group may run beyond those that it had. A zone that rose above
// the others and had no old node to lose would force them all up to it, and so past the bound.
func (b *balance) safeExtra(had, bound int, unblocked []*oldNode, zonesOfLater []string) int {
	level, canLose := (had+bound)/len(b.load), map[string]int{}
	for _, n := range unblocked {
		canLose[n.zone]++
	}
	for _, zone := range zonesOfLater {
		canLose[zone]++
	}
	for zone, load := range b.load {
		if canLose[zone] <= max(0, load-level) {
			return max(1, level*len(b.load)-had)
		}
	}
	return bound
}

// spread keeps each zone to its share of the nodes that may have room set aside, since it loses only one at a time.
func (b *balance) spread(nodes []*oldNode, ahead int) []*oldNode {
	share, taken := (ahead+len(b.load)-1)/len(b.load), map[string]int{}
	return slices.DeleteFunc(fullestFirst(b, nodes, func(n *oldNode) string { return n.zone }), func(n *oldNode) bool {
		taken[n.zone]++
		return taken[n.zone] > share
	})
}

// mayGo picks the candidates that can leave in any order, beside those of the old nodes that are being drained.
func (b *balance) mayGo(candidates, old []*oldNode) (allowed []*oldNode) {
	losing := map[string]bool{}
	for _, n := range old {
		losing[n.zone] = losing[n.zone] || n.draining
	}
	for _, n := range candidates {
		if b.gap() >= 0 && b.below(n.zone) == 0 && !losing[n.zone] {
			losing[n.zone] = true
			allowed = append(allowed, n)
		}
	}
	return allowed
}

// limit narrows a supply whose zone is chosen.
func (b *balance) limit(s *supply) {
	if s.atOnce = min(s.atOnce, b.least()+1-b.load[s.zone]); b.load[s.zone] > b.least() && s.obstacle == "" {
		s.obstacle = "a new node in " + s.zone + " would leave the zones uneven, and AZRebalance would then end a node"
	}
}

// fillZones buys a node that no pod needs, if that is the only way for one of the movable nodes to go.
func (o *outlook) fillZones(f *facts, movable []*oldNode) {
	b := f.plan.balance
	inFullest := func(n *oldNode) bool { return b.below(n.zone) == 0 }
	if len(movable) > 0 && b.open == 0 && b.gap() > 0 && o.toBuy(nil) == 0 && !slices.ContainsFunc(o.next, inFullest) {
		o.addSpare(f)
	}
}
