package move

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/asgprovider/asg-provider/internal/fit"
)

// layout is where the pods of the next old nodes would go. Trying a node makes a copy.
type layout struct {
	// rooms has the ready nodes first, then those on their way, then those to buy.
	rooms []room
	// neighbours are old nodes that may take the pods which cannot run on any target.
	neighbours []room
	// next are the old nodes whose pods are placed, and ready those of them that need only ready nodes.
	next, ready []*oldNode
}

// outlook is the layout for a step, with what it leaves out.
type outlook struct {
	layout
	// ahead is the most old nodes that it may have.
	ahead int
	// blocked are the old nodes that cannot go as things stand, by instance.
	blocked map[string]Obstacle
	// lacking says why the room that other nodes need cannot be bought now, or is "".
	lacking string
}

// layOut finds room for the pods of as many old nodes as may be ahead of their drains.
func (f *facts) layOut() outlook {
	start := layout{rooms: f.rooms}
	for _, n := range f.old {
		if !n.draining && isReady(n.Node.Node) && !n.Spec.Unschedulable {
			start.neighbours = append(start.neighbours, room{shapes: shapes{n.Node}, node: n.node})
		}
	}
	o := outlook{layout: start, ahead: f.ahead(), blocked: map[string]Obstacle{}}
	var movable, waiting []*oldNode
	for _, n := range f.old {
		switch obstacle := f.obstacleOf(n, start); {
		case n.draining:
			// The autoscaler has found room for these pods, so nothing is bought for them.
			o.layout, _ = f.place(o.layout, n, nil)
		case obstacle != nil:
			o.blocked[n.instance] = *obstacle
		case n.waits != nil:
			waiting = append(waiting, n)
		default:
			movable = append(movable, n)
		}
	}
	// An empty node goes early, or it would draw evicted pods. But that is all that a
	// move has against it: by itself it is left to ordinary scale-down.
	if !f.plan.inPlace() && !slices.ContainsFunc(movable, func(n *oldNode) bool { return len(n.leaving) > 0 }) {
		movable = nil
	}

	if b := f.plan.balance; b != nil {
		o.ahead = min(o.ahead, b.safeExtra(f.nodesAtStart(), f.bound(), slices.Concat(movable, waiting), f.later))
		movable = b.spread(movable, o.ahead)
	}

	// Room that is there is used before any is bought. A node that waits for a budget
	// keeps its room, since the last drain may be the cause, but earns no more.
	o.take(f, movable, nil)
	o.take(f, movable, slices.DeleteFunc(slices.Clone(f.supplies), func(s *supply) bool { return s.obstacle != "" }))
	o.take(f, waiting, nil)
	if f.plan.inPlace() {
		o.stayAboveMinimum(f)
	}
	if f.plan.balance != nil {
		o.fillZones(f, movable)
	}
	return o
}

// obstacleOf says why a node could not go even if it were the only one, and every target had capacity.
func (f *facts) obstacleOf(n *oldNode, start layout) *Obstacle {
	if n.kept != nil {
		return n.kept
	}
	alone, unplaced := f.place(start, n, f.supplies)
	switch needs := alone.toBuy(nil); {
	case len(unplaced) > 0:
		return &Obstacle{n.Name, unplaced[0].Title, f.whyNoTarget(unplaced[0])}
	case len(n.leaving) > 0 && !slices.ContainsFunc(alone.rooms, func(r room) bool { return r.used }):
		// Draining it would only shuffle pods about within the source.
		return &Obstacle{n.Name, n.leaving[0].Title, f.whyNoTarget(n.leaving[0])}
	case needs > min(f.bound(), f.total):
		return &Obstacle{Node: n.Name, Reason: fmt.Sprintf("needs %d new nodes for its pods, which is more than %s and --max-move-extra-nodes allow", needs, ExtraNodesTag)}
	}
	return nil
}

// whyNoTarget gives the reasons of the target that comes closest to suiting the pod.
func (f *facts) whyNoTarget(pod *fit.Pod) string {
	why := "has no target to go to"
	var fewest []string
	for _, s := range f.supplies {
		var reasons []string
		fitsOneZone := false
		for _, shape := range s.shapes {
			if obstacles := shape.Obstacles(pod); len(obstacles) == 0 {
				fitsOneZone = true
			} else if reasons == nil || len(obstacles) < len(reasons) {
				reasons = obstacles
			}
		}
		if fewest != nil && len(reasons) >= len(fewest) {
			continue
		}
		fewest = reasons
		why = "cannot run on " + s.group + ": " + strings.Join(reasons, "; ")
		if fitsOneZone && s.zone == "" {
			why = "cannot run in every zone of " + s.group + ", and AWS would choose the zone of a new node: " + strings.Join(reasons, "; ")
		}
	}
	return why
}

// take adds those of the nodes whose pods can all be placed, buying from the given supplies.
func (o *outlook) take(f *facts, nodes []*oldNode, supplies []*supply) {
	for _, n := range nodes {
		takesPinnedPods := slices.ContainsFunc(o.neighbours, func(r room) bool { return r.node == n.node && r.used })
		if len(o.next) >= o.ahead || slices.Contains(o.next, n) || takesPinnedPods {
			continue
		}
		next, unplaced := f.place(o.layout, n, supplies)
		why := f.whyNotBuy(next)
		switch {
		case len(unplaced) == 0 && why == "":
			o.layout = next
		case supplies != nil:
			o.lacking = cmp.Or(o.lacking, f.whyNoSupply(unplaced), why)
		}
	}
}

// supplyFor is the first supply that suits the pod, whether or not it can deliver now.
func (f *facts) supplyFor(pod *fit.Pod) *supply {
	if i := slices.IndexFunc(f.supplies, func(s *supply) bool { return s.fits(pod) }); i >= 0 {
		return f.supplies[i]
	}
	return nil
}

func (f *facts) whyNoSupply(pods []*fit.Pod) string {
	for _, pod := range pods {
		if s := f.supplyFor(pod); s != nil && s.obstacle != "" {
			return s.obstacle
		}
	}
	return ""
}

// stayAboveMinimum buys even where pods need no room, since the autoscaler drains
// no node of a group that is at its minimum.
func (o *outlook) stayAboveMinimum(f *facts) {
	for len(o.next) > f.spare+o.toBuy(nil) {
		if !o.addSpare(f) {
			return
		}
	}
}

// addSpare adds a node to buy that no pod is placed on, and reports whether it could.
func (o *outlook) addSpare(f *facts) bool {
	if len(f.supplies) == 0 {
		return false
	}
	s := f.supplies[max(0, slices.IndexFunc(f.supplies, func(s *supply) bool { return s.obstacle == "" }))]
	next := o.layout
	next.rooms = append(slices.Clip(o.rooms), room{shapes: s.shapes, supply: s})
	if why := cmp.Or(s.obstacle, f.whyNotBuy(next)); why != "" {
		o.lacking = cmp.Or(o.lacking, why)
		return false
	}
	o.layout = next
	return true
}

// place puts each of the node's pods on the first room that has space, or else on a
// new node from the supplies. One that suits no target may go to another old node.
// It also returns the pods that found nowhere.
func (f *facts) place(l layout, n *oldNode, supplies []*supply) (_ layout, unplaced []*fit.Pod) {
	l.rooms = slices.Clone(l.rooms)
	l.neighbours = slices.DeleteFunc(slices.Clone(l.neighbours), func(r room) bool { return r.node == n.node })
	// Staying in the zone keeps the pods as spread out as they were.
	away := func(s *supply) bool { return !slices.Contains(s.zones, n.zone) }
	supplies = slices.Clone(supplies)
	slices.SortStableFunc(supplies, func(a, b *supply) int { return cmp.Or(falseFirst(away(a), away(b)), cmp.Compare(a.price, b.price)) })

	ready := true
	for _, pod := range n.leaving {
		if r := put(l.rooms, pod); r != nil {
			ready = ready && r.node != nil
		} else if i := slices.IndexFunc(supplies, func(s *supply) bool { return s.fits(pod) }); i >= 0 {
			l.rooms = append(l.rooms, room{shapes: supplies[i].with(pod), supply: supplies[i], used: true})
			ready = false
		} else if f.supplyFor(pod) != nil || put(l.neighbours, pod) == nil {
			unplaced = append(unplaced, pod)
		}
	}
	l.next = append(slices.Clip(l.next), n)
	if ready {
		l.ready = append(slices.Clip(l.ready), n)
	}
	return l, unplaced
}

// put places a pod on the first of the rooms that it fits, and returns that one.
func put(rooms []room, pod *fit.Pod) *room {
	i := slices.IndexFunc(rooms, func(r room) bool { return r.fits(pod) })
	if i < 0 {
		return nil
	}
	rooms[i].shapes = rooms[i].with(pod)
	rooms[i].used = true
	return &rooms[i]
}

// toBuy counts the new nodes that the layout needs from a supply, or from all for nil.
func (l layout) toBuy(from *supply) (count int) {
	for _, r := range l.rooms {
		if r.supply != nil && (from == nil || r.supply == from) {
			count++
		}
	}
	return count
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
