package move

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/fit"
)

const (
	// furtherNodes is how many old nodes a look reads beyond those that are next.
	furtherNodes = 10
	// recheckAfter is how long an obstacle is believed.
	recheckAfter = time.Minute
	// neighboursAsked is how many old nodes are tried for pods that suit no target.
	neighboursAsked = 5
)

// look is one reading of the cluster for one source. It holds the only copies of
// pods, so that memory does not grow with the cluster.
type look struct {
	*Mover
	*facts
	mv      *move
	sources []*nodegroup.NodeGroup
	budgets map[string][]policyv1.PodDisruptionBudget
	// counted holds the targets' instances whose pods this look has read.
	counted map[string]bool
	// predicted holds templates, by group and zone.
	predicted map[string]*corev1.Node
	names     map[string]string
}

// member is an instance of a node group.
type member struct {
	awsapi.Instance
	of *nodegroup.NodeGroup
}

// read fills in the facts that come from the cluster. Targets go first: a pod that
// moves between the two reads is then missed, where the other order would buy for it twice.
func (l *look) read(ctx context.Context) error {
	if err := l.readTargets(ctx); err != nil {
		return err
	}
	if l.plan.kind == KindReplace {
		if err := l.readNewest(ctx); err != nil {
			return err
		}
	}
	ids := l.oldToRead()
	if err := l.readOld(ctx, ids); err != nil {
		return err
	}
	pinned := func(n *oldNode) bool {
		return slices.ContainsFunc(n.leaving, func(pod *fit.Pod) bool { return l.supplyFor(pod) == nil })
	}
	if slices.ContainsFunc(l.old, pinned) {
		others := slices.DeleteFunc(slices.Clone(l.plan.old), func(id string) bool { return slices.Contains(ids, id) })
		slices.SortStableFunc(others, func(a, b string) int { return cmp.Compare(l.mv.old[b].free, l.mv.old[a].free) })
		if err := l.readOld(ctx, others[:min(len(others), neighboursAsked)]); err != nil {
			return err
		}
	}
	for _, in := range membersOf(l.sources) {
		if known := l.mv.old[in.ID]; known != nil && !known.readAt.Equal(l.now) && (known.obstacle == nil || known.waits) {
			l.later = append(l.later, in.Zone)
		}
	}
	// Whether a new node has finished starting depends on what these pods ask for.
	l.describeTargets()
	slices.SortStableFunc(l.old, func(a, b *oldNode) int { return l.order(a.instance, b.instance) })
	return nil
}

// order says which of two old nodes should go first. Those whose offer was not taken go last.
func (l *look) order(a, b string) int {
	first, second := l.mv.old[a], l.mv.old[b]
	if refusal := first.refusedAt.Compare(second.refusedAt); refusal != 0 {
		return refusal
	}
	if l.plan.ordered {
		return slices.Index(l.plan.old, a) - slices.Index(l.plan.old, b)
	}
	// A node with free space draws evicted pods, which then have to move again.
	return cmp.Or(falseFirst(!first.next, !second.next), cmp.Compare(second.free, first.free))
}

// oldToRead is the nodes that are next, and some of those that were never read or longest ago.
func (l *look) oldToRead() (ids []string) {
	var movable, doubtful []string
	for _, id := range l.plan.old {
		switch known := l.mv.old[id]; {
		case known.next:
			ids = append(ids, id)
		case known.obstacle == nil && !known.readAt.IsZero():
			movable = append(movable, id)
		case l.now.Sub(known.readAt) >= recheckAfter || known.waits:
			doubtful = append(doubtful, id)
		}
	}
	slices.SortStableFunc(movable, l.order)
	needed := min(len(movable), max(0, l.ahead()-len(ids))+1)
	if l.mv.fellShort {
		// The first could not all have room, perhaps for want of one zone, so others get a turn.
		doubtful = append(doubtful, movable[needed:]...)
	}
	movable = movable[:needed]
	slices.SortStableFunc(doubtful, func(a, b string) int { return l.mv.old[a].readAt.Compare(l.mv.old[b].readAt) })
	further := max(furtherNodes, l.ahead()-len(ids)-len(movable))
	return slices.Concat(ids, movable, doubtful[:min(len(doubtful), further)])
}

func (l *look) readOld(ctx context.Context, ids []string) error {
	members := membersOf(l.sources)
	for _, id := range ids {
		known := l.mv.old[id]
		known.readAt = l.now
		i := slices.IndexFunc(members, func(in member) bool { return in.ID == id })
		if i < 0 {
			continue
		}
		n, err := l.readNode(ctx, members[i])
		if err != nil {
			return err
		}
		if n == nil {
			known.obstacle = &Obstacle{Node: id, Reason: "has not joined the cluster"}
			known.next = false
			continue
		}
		known.free = n.FreeShare()
		old, err := l.examine(ctx, n, known)
		if err != nil {
			return err
		}
		l.old = append(l.old, old)
	}
	return nil
}

// nodeName is "" for an instance that has no Node. It gives one answer throughout the
// look, or a node that joins meanwhile would count neither as starting nor as read.
func (l *look) nodeName(instance string) string {
	name, asked := l.names[instance]
	if !asked {
		name = l.groups.NodeName(instance)
		l.names[instance] = name
	}
	return name
}

// readNode is nil for an instance that has no Node.
func (l *look) readNode(ctx context.Context, in member) (*node, error) {
	name := l.nodeName(in.ID)
	if name == "" {
		return nil, nil
	}
	object, err := l.Cluster.Node(ctx, name)
	if object == nil {
		return nil, err
	}
	pods, err := l.Cluster.PodsOn(ctx, name)
	n := &node{instance: in.ID, group: in.of.ID, zone: in.Zone}
	var takingRoom []*fit.Pod
	for i := range pods {
		pod := fit.NewPod(pods[i].Namespace+"/"+pods[i].Name, &pods[i])
		n.pods = append(n.pods, pod)
		if !l.Autoscaler.expendable(pod.Pod) {
			takingRoom = append(takingRoom, pod)
		}
		if l.Autoscaler.occupies(pod.Pod, l.now) {
			n.occupants = append(n.occupants, pod)
		}
	}
	n.Node = fit.NewNode(object, nil).With(takingRoom...)
	return n, err
}

// examine finds what keeps a node, and what its pods need.
func (l *look) examine(ctx context.Context, n *node, known *oldMemory) (*oldNode, error) {
	old := &oldNode{node: n, budgets: map[budget]int{}, draining: isDraining(n.Node.Node)}
	if reason := nodeKept(n.Node.Node); reason != "" {
		old.kept = &Obstacle{Node: n.Name, Reason: reason}
	}
	var holders []*fit.Pod
	for _, pod := range n.occupants {
		if _, read := l.budgets[pod.Namespace]; !read {
			all, err := l.Cluster.Budgets(ctx, pod.Namespace)
			if err != nil {
				return nil, err
			}
			l.budgets[pod.Namespace] = all
		}
		budgets := budgetsOf(pod.Pod, l.budgets[pod.Namespace])
		for _, b := range budgets {
			old.budgets[b]++
			if b.allowed < 1 && old.waits == nil {
				old.waits = &Obstacle{n.Name, pod.Title, "waits for the disruption budget " + b.name + ", which allows no eviction"}
			}
		}
		if _, unready := podUnreadySince(pod.Pod); unready && pod.DeletionTimestamp == nil && slices.ContainsFunc(budgets, func(b budget) bool { return b.allowed < 1 }) {
			holders = append(holders, pod)
		}
		if reason := l.Autoscaler.podKept(pod.Pod, len(budgets) > 0, l.now); reason != "" && old.kept == nil {
			old.kept = &Obstacle{n.Name, pod.Title, reason + adviceFor(pod.Pod)}
		}
		// The successor of a pod that is terminating has most likely taken its room already.
		if pod.DeletionTimestamp == nil {
			old.leaving = append(old.leaving, pod)
		}
	}
	old.blameUnready(holders)
	if old.kept != nil && !old.draining {
		old.leaving = nil
	}
	for _, pod := range old.leaving {
		if err := l.readVolumes(ctx, pod, known); err != nil {
			return nil, err
		}
		l.keepInZone(pod, n.zone)
	}
	slices.SortStableFunc(old.leaving, func(a, b *fit.Pod) int { return cmp.Compare(n.ShareOf(b), n.ShareOf(a)) })
	return old, nil
}

func (l *look) readVolumes(ctx context.Context, pod *fit.Pod, known *oldMemory) error {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		name := volume.PersistentVolumeClaim.ClaimName
		key := string(pod.UID) + pod.Title + "/" + name
		if _, read := known.volumes[key]; !read {
			claim, err := l.Cluster.Claim(ctx, pod.Namespace, name)
			if err != nil {
				return err
			}
			if claim == nil || claim.Spec.VolumeName == "" {
				continue
			}
			bound, err := l.Cluster.Volume(ctx, claim.Spec.VolumeName)
			if err != nil {
				return err
			}
			known.volumes[key] = nil
			if bound == nil {
				continue
			}
			if nodes := fit.VolumeNodes(bound.Spec.NodeAffinity, bound.Labels); nodes != nil {
				known.volumes[key] = []fit.Volume{{Title: "volume " + bound.Name, Nodes: nodes}}
			}
		}
		pod.Volumes = append(pod.Volumes, known.volumes[key]...)
	}
	return nil
}

// keepInZone ties a pod that has rules about zones to the one that it is in, where those
// rules are met, if a node can be bought there. Judging them would take all of its peers.
func (f *facts) keepInZone(pod *fit.Pod, zone string) {
	if pod.HasZoneRules() && slices.ContainsFunc(f.supplies, func(s *supply) bool { return s.zone == zone && s.fits(pod) }) {
		pod.Volumes = append(pod.Volumes, fit.Volume{Title: "its spread over zones", Nodes: fit.VolumeNodes(nil, map[string]string{corev1.LabelTopologyZone: zone})})
	}
}
