package move

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/fit"
)

// A replacement judges its image by the group's newest nodes as they are now. It follows no pod.

// evidenceAge is how much older than a stop a healthy node may be, and still end it.
const evidenceAge = time.Hour

const waysOn = ". Set the earlier launch template version to roll back, or a new one to go on"

// newNode is one of the newest instances that are not due for replacement.
type newNode struct {
	// node is nil until it has joined.
	*node
	id     string
	seenAt time.Time
}

func (n newNode) runsPods() bool { return n.node != nil && len(n.occupants) > 0 }

// trouble is what is wrong with a new node, and the phase in which that stops a replacement.
type trouble struct {
	phase phase
	text  string
}

// readNewest reads the nodes of the last two purchases. The earlier one may hold all of the pods that have moved.
func (l *look) readNewest(ctx context.Context) error {
	rank := map[string]int{}
	for i, id := range l.plan.newest {
		rank[id] = i + 1 // Those that have come since the poll have 0.
	}
	members := l.targetMembers()
	slices.SortStableFunc(members, func(a, b member) int {
		return cmp.Or(l.known.targets[b.ID].seenAt.Compare(l.known.targets[a.ID].seenAt), rank[a.ID]-rank[b.ID])
	})
	l.newest = nil
	for _, in := range members[:min(len(members), 2*l.bound())] {
		n := newNode{id: in.ID, seenAt: l.known.targets[in.ID].seenAt}
		var err error
		if i := slices.IndexFunc(l.fresh, func(read *node) bool { return read.instance == in.ID }); i >= 0 {
			n.node = l.fresh[i]
		} else if n.node, err = l.readNode(ctx, in); err != nil {
			return err
		}
		l.newest = append(l.newest, n)
	}
	return nil
}

// troubleOf overlooks whatever has lasted for less than the grace.
func (f *facts) troubleOf(n newNode, grace time.Duration) trouble {
	lasts := func(since time.Time) bool { return grace == 0 || f.now.Sub(since) >= grace }
	switch {
	case n.node == nil && lasts(n.seenAt):
		return trouble{unjoined, "new instance " + n.id + " has not joined the cluster"}
	case n.node == nil:
		return trouble{}
	case !isReady(n.Node.Node) && lasts(nodeUnreadySince(n.Node.Node)):
		return trouble{unjoined, "new node " + n.Name + " is not ready"}
	}
	// DaemonSets' pods must neither be overlooked nor outvote the others.
	for _, pods := range [][]*fit.Pod{n.occupants, n.pods} {
		total, unready := 0, 0
		for _, pod := range pods {
			if pod.DeletionTimestamp != nil {
				continue
			}
			total++
			if since, is := podUnreadySince(pod.Pod); is && lasts(since) {
				unready++
			}
		}
		if unready > 0 && 2*unready >= total {
			return trouble{unhealthy, fmt.Sprintf("%d of %d pods on new node %s are not ready", unready, total, n.Name)}
		}
	}
	return trouble{}
}

func nodeUnreadySince(node *corev1.Node) time.Time {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady && !c.LastTransitionTime.IsZero() {
			return c.LastTransitionTime.Time
		}
	}
	return node.CreationTimestamp.Time
}

func podUnreadySince(pod *corev1.Pod) (since time.Time, unready bool) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return cmp.Or(c.LastTransitionTime, pod.CreationTimestamp).Time, c.Status != corev1.ConditionTrue
		}
	}
	return pod.CreationTimestamp.Time, true
}

// stop ends a step whose new nodes have been in trouble for too long. The record keeps it
// stopped after those nodes have gone, until the template changes or a new node shows that it works.
func (f *facts) stop() (d decision, stopped bool) {
	grace := min(10*time.Minute, f.plan.Timeout/2)
	for _, n := range f.newest {
		if t := f.troubleOf(n, grace); t.text != "" {
			d = f.callOff(Blocked, "stopped, because "+t.text+waysOn)
			if d.record = f.record; f.record.active() {
				d.record = f.begun(t.phase)
			}
			return d, true
		}
	}
	if !f.record.stopped() || slices.ContainsFunc(f.newest, f.endsStop) {
		return decision{}, false
	}
	why := map[phase]string{unjoined: "new nodes did not join the cluster, or were not ready", unhealthy: "pods on new nodes were not ready"}[f.record.phase]
	return decision{record: f.record, state: Blocked, message: "stopped, because " + why + waysOn + ", or delete tag " + RecordTag + " to try again"}, true
}

func (f *facts) endsStop(n newNode) bool {
	return f.troubleOf(n, 0).text == "" && f.record.since.Sub(n.CreationTimestamp.Time) < evidenceAge && (f.record.phase == unjoined || n.runsPods())
}

// blameUnready names the node's own pods that use up a budget, since no drain will ever remove them.
func (n *oldNode) blameUnready(holders []*fit.Pod) {
	if len(holders) == 0 {
		return
	}
	reason := "is not ready"
	if len(holders) > 1 {
		var others []string
		for _, pod := range holders[1:min(len(holders), 10)] {
			others = append(others, pod.Title)
		}
		reason += " (like " + strings.Join(others, ", ") + ")"
	}
	n.waits = &Obstacle{n.Name, holders[0].Title, reason + ", and its disruption budget allows no eviction; cordon the node and delete such pods"}
}
