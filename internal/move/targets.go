package move

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/fit"
)

const (
	daemonSetsLife = 5 * time.Minute
	// countedAtOnce is how many of the targets' nodes are checked for pods before one purchase.
	countedAtOnce = 60
	// bootingAtOnce is the most missing nodes that the autoscaler always overlooks. Past
	// that and 45% of a group, it calls the group unhealthy and passes it over in a scale-up.
	bootingAtOnce = 3
)

// membersOf lists the instances that count towards the node groups' sizes.
func membersOf(groups []*nodegroup.NodeGroup) (members []member) {
	for _, n := range groups {
		for _, instance := range n.Instances() {
			if capacity.Fills(instance) {
				members = append(members, member{instance, n})
			}
		}
	}
	return members
}

// targetMembers leaves out the old nodes, and makes sure that the others are remembered.
func (l *look) targetMembers() []member {
	members := slices.DeleteFunc(membersOf(l.plan.targets), func(in member) bool { return l.mv.old[in.ID] != nil })
	for _, in := range members {
		if l.known.targets[in.ID] == nil {
			// Until it is read, it ranks behind the nodes that are known to have much room.
			l.known.targets[in.ID] = &targetMemory{seenAt: l.now, free: 0.5}
		}
	}
	return members
}

// readTargets reads the nodes that the step counts on, and the roomiest of the others.
func (l *look) readTargets(ctx context.Context) error {
	if err := l.readDaemonSets(ctx); err != nil {
		return err
	}
	members := slices.DeleteFunc(l.targetMembers(), func(in member) bool { return l.nodeName(in.ID) == "" })
	return l.readRoomiest(ctx, members)
}

func (l *look) readRoomiest(ctx context.Context, members []member) error {
	rank := func(in member) float64 {
		known := l.known.targets[in.ID]
		isNew := l.mv.step.bought[in.ID] != "" && known.readAt.IsZero()
		if isNew || l.mv.step.used[in.ID] != "" || known.isEmpty() {
			return 1 + known.free
		}
		return known.free
	}
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(rank(b), rank(a)) })
	for _, in := range members[:min(len(members), max(len(l.mv.step.used), l.bound())+3)] {
		n, err := l.readNode(ctx, in)
		switch {
		case err != nil:
			return err
		case n == nil: // Its Node was deleted, so it runs nothing.
			l.noteRead(in, false, 0)
		default:
			l.noteRead(in, len(n.occupants) > 0, n.FreeShare())
			l.fresh = append(l.fresh, n)
		}
	}
	l.describeTargets()
	return nil
}

func (l *look) noteRead(in member, busy bool, free float64) {
	known := l.known.targets[in.ID]
	known.readAt = l.now
	known.busy = busy
	known.free = free
	l.counted[in.ID] = true
}

// countTargets checks the targets' other nodes for pods and for room, those that were
// read longest ago first. It reports how many have never been read.
func (l *look) countTargets(ctx context.Context) (unread int, err error) {
	members := slices.DeleteFunc(l.targetMembers(), func(in member) bool { return l.counted[in.ID] || l.nodeName(in.ID) == "" })
	slices.SortStableFunc(members, func(a, b member) int { return l.known.targets[a.ID].readAt.Compare(l.known.targets[b.ID].readAt) })
	var roomy []member
	for i, in := range members {
		if i >= countedAtOnce {
			if l.known.targets[in.ID].readAt.IsZero() {
				unread++
			}
			continue
		}
		pods, err := l.Cluster.PodsOn(ctx, l.nodeName(in.ID))
		if err != nil {
			return 0, err
		}
		// The template stands in for the Node, which saves a call for each that is full.
		shape, busy := fit.NewNode(l.templateOf(in.of, in.Zone), nil), false
		for j := range pods {
			shape = shape.With(fit.NewPod("", &pods[j]))
			busy = busy || l.Autoscaler.occupies(&pods[j], l.now)
		}
		l.noteRead(in, busy, shape.FreeShare())
		if slices.ContainsFunc(l.old, func(n *oldNode) bool { return slices.ContainsFunc(n.leaving, shape.Fits) }) {
			roomy = append(roomy, in)
		}
	}
	return unread, l.readRoomiest(ctx, roomy)
}

func (l *look) readDaemonSets(ctx context.Context) error {
	if l.now.Sub(l.known.daemonSetsAt) < daemonSetsLife {
		return nil
	}
	sets, err := l.Cluster.DaemonSets(ctx)
	if err != nil {
		return err
	}
	l.known.daemonSets = nil
	l.known.daemonSetsAt = l.now
	for _, set := range sets {
		pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
		pod.Namespace = set.Namespace
		l.known.daemonSets = append(l.known.daemonSets, fit.NewPod("DaemonSet/"+set.Name, pod))
	}
	return nil
}

// templateOf is a node with no room if the template has just been lost.
func (l *look) templateOf(n *nodegroup.NodeGroup, zone string) *corev1.Node {
	key := n.Group.Name + ":" + zone
	if l.predicted[key] == nil {
		l.predicted[key] = &corev1.Node{}
		if prediction, err := l.templates.Explain(n.Group.Name, zone); err == nil {
			l.predicted[key] = prediction.Node()
		}
	}
	return l.predicted[key]
}

// shapesOf is a new node of the group, in any of the zones. A node that the step
// bought and that is still empty shows what the template may have missed.
func (l *look) shapesOf(n *nodegroup.NodeGroup, zones ...string) (all shapes) {
	for _, zone := range zones {
		all = append(all, fit.NewNode(l.templateOf(n, zone), l.known.daemonSets))
	}
	for _, real := range l.fresh {
		if l.mv.step.bought[real.instance] == n.ID && slices.Contains(zones, real.zone) && len(real.occupants) == 0 && takesPods(real) && !l.starting(real, n) {
			return append(all, real.Node)
		}
	}
	return all
}

func takesPods(n *node) bool {
	return isReady(n.Node.Node) && !n.Spec.Unschedulable && !isDraining(n.Node.Node)
}

// starting reports whether a young, empty node has yet to become what its template promises.
func (l *look) starting(n *node, of *nodegroup.NodeGroup) bool {
	if len(n.occupants) > 0 || l.now.Sub(n.CreationTimestamp.Time) >= l.plan.startUp() || n.Spec.Unschedulable || isDraining(n.Node.Node) {
		return false
	}
	template := l.templateOf(of, n.zone)
	for name, promised := range template.Status.Allocatable {
		if has := n.Status.Allocatable[name]; has.IsZero() && !promised.IsZero() && isRequested(name, l.old) {
			return true
		}
	}
	return !isReady(n.Node.Node) || slices.ContainsFunc(n.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(template.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
	})
}

func isRequested(name corev1.ResourceName, nodes []*oldNode) bool {
	return slices.ContainsFunc(nodes, func(n *oldNode) bool {
		return slices.ContainsFunc(n.leaving, func(pod *fit.Pod) bool { return !new(pod.Requests[name]).IsZero() })
	})
}

// describeTargets works out the rooms, the supplies and the idle nodes from what has been read.
func (l *look) describeTargets() {
	var ready, coming []room
	booting := map[string]int{}
	for _, in := range l.targetMembers() {
		known := l.known.targets[in.ID]
		joined := l.nodeName(in.ID) != ""
		i := slices.IndexFunc(l.fresh, func(n *node) bool { return n.instance == in.ID })
		switch {
		case in.Unhealthy: // AWS will end it.
		case !joined && l.now.Sub(known.seenAt) < joinTimeout, i >= 0 && l.starting(l.fresh[i], in.of):
			coming = append(coming, room{shapes: l.shapesOf(in.of, in.Zone)})
			booting[in.of.ID]++
		case i >= 0 && takesPods(l.fresh[i]):
			ready = append(ready, room{shapes: shapes{l.fresh[i].Node}, node: l.fresh[i]})
		}
	}
	l.idle = 0
	l.supplies = nil
	for _, n := range l.plan.targets {
		l.idle += l.idleOf(n) + n.Shortfall()
		// The slots of the autoscaler's own scale-ups are for other pods, and may well fail.
		if l.launch != nil && l.launch.group == n.ID && !l.launch.takenOver {
			coming = append(coming, slices.Repeat([]room{{shapes: l.shapesOf(n, n.Zones()...)}}, n.Shortfall())...)
		}
		l.addSupplies(n, booting[n.ID])
	}
	slices.SortStableFunc(ready, func(a, b room) int { return cmp.Compare(b.node.FreeShare(), a.node.FreeShare()) })
	l.rooms = slices.Concat(ready, coming)
}

// idleOf counts a target's instances that have no Node, were empty when they were last read,
// or are about to be replaced by an empty one.
func (l *look) idleOf(n *nodegroup.NodeGroup) (count int) {
	for _, in := range membersOf([]*nodegroup.NodeGroup{n}) {
		if l.mv.old[in.ID] == nil && (in.Unhealthy || l.nodeName(in.ID) == "" || l.known.targets[in.ID].isEmpty()) {
			count++
		}
	}
	return count
}

func (l *look) addSupplies(n *nodegroup.NodeGroup, booting int) {
	capped, failure := l.Capped(n), l.known.failures[ref(n.ID)]
	whole := supply{group: n.ID, size: n.Target, room: capped.Max - n.Target, atOnce: max(bootingAtOnce, n.Target/2) - booting, failures: failure.failures}
	switch last := n.LastFailure; {
	case l.now.Before(failure.retryAt()):
		whole.obstacle = "a launch in " + n.ID + " has failed; " + failure.retryText()
		whole.failing = true
	case last != nil && l.now.Sub(last.Time) < firstRetry && (last.Zone == "" || n.Covers(last.Zone)):
		whole.obstacle = "a launch in " + n.ID + " has just failed"
		whole.failing = true
	case n.Target >= n.Max:
		whole.obstacle = n.ID + " is at its maximum size, so no node can be added"
	case whole.room <= 0:
		whole.obstacle = n.ID + " is capped"
	case n.Shortfall() > 0 || n.PendingDecrease > 0:
		whole.obstacle = n.ID + " is being resized"
	}
	add := func(zones ...string) {
		s := whole
		s.zones = zones
		s.shapes = l.shapesOf(n, zones...)
		if len(zones) == 1 {
			s.zone = zones[0]
			if l.plan.balance != nil {
				l.plan.balance.limit(&s)
			}
		}
		has := sizeOf(s.shapes[0].Node)
		s.price = l.prices.Group(n.Group, n.Zone).Hourly / max(0.1, min(has[coresLimit], has[memoryLimit]/(4<<30)))
		l.supplies = append(l.supplies, &s)
	}
	if zones := n.Zones(); len(zones) > 0 {
		add(zones...)
	}
	if len(n.Zones()) > 1 && l.plan.choosesZone != nil && l.plan.choosesZone(n) {
		for _, zone := range n.Zones() {
			add(zone)
		}
	}
}
