package move

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/outdated"
)

// KindReplace takes the pods of a group's outdated or aged nodes to new nodes of the same group.
const KindReplace Kind = "replace"

// replacesNow decides for a group that asks for a move too. Replacement ends and a move
// need not, so replacement goes first. Neither interrupts the other's step.
func (mv *move) replacesNow(report outdated.Report) bool {
	switch {
	case !mv.route.replaces || mv.route.Pattern == nil:
		return mv.route.replaces
	case mv.record.active():
		return mv.record.generation != ""
	}
	return len(report.Due) > 0 && report.Hold.Reason == ""
}

// planReplacement makes the group its own target.
func (p *plan) planReplacement(zones []*nodegroup.NodeGroup, report outdated.Report) {
	p.kind = KindReplace
	p.generation = report.Generation
	p.hold = report.Hold.Reason
	p.holdBlocks = report.Hold.Lasting
	p.ordered = true
	p.gate = mayOffer
	p.choosesZone = func(n *nodegroup.NodeGroup) bool { return n.Synchronous }
	p.newest = report.Newest

	zoneOf := map[string]string{}
	for _, in := range membersOf(zones) {
		zoneOf[in.ID] = in.Zone
	}
	for _, node := range report.Due {
		if _, present := zoneOf[node.ID]; present {
			p.old = append(p.old, node.ID)
		}
	}
	if p.balance = balanceOf(zones[0]); p.balance != nil {
		p.old = fullestFirst(p.balance, p.old, func(id string) string { return zoneOf[id] })
		// AWS chooses the zone of a new node, so reaching a given one can take a node in each.
		if !p.extraGiven {
			p.Extra.Number = max(p.Extra.Number, len(p.balance.load))
		}
	}
	// Without targets, a reason why no node is known to be due shows in place of "done".
	if len(p.old) > 0 || p.hold == "" {
		p.targets = zones
	}
}

func (l *look) yieldToRefresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	hold := l.Outdated.HoldByRefresh(ctx, l.plan.source)
	l.plan.hold = hold.Reason
	l.plan.holdBlocks = hold.Lasting
}

// mayOffer is a replacement's gate. Until one node has gone and new ones run pods, it lets
// one through at a time.
func mayOffer(candidates []*oldNode, ahead int, f *facts) (allowed []*oldNode, why string) {
	proven := f.now.Sub(f.progressAt) < f.plan.Timeout && slices.ContainsFunc(f.newest, newNode.runsPods)
	for _, n := range f.newest {
		// Once the image is proven, nodes may boot beside a drain.
		if t := f.troubleOf(n, 0); t.text != "" && (!proven || n.runsPods()) {
			return nil, "waiting, because " + t.text
		}
	}
	// Empty nodes wait for the first new one too, unless they leave no turn for a node that needs it.
	if len(f.newest) == 0 && len(candidates) < ahead && slices.ContainsFunc(f.old, func(n *oldNode) bool { return len(n.leaving) > 0 }) {
		return nil, ""
	}
	if b := f.plan.balance; b != nil {
		if candidates = b.mayGo(candidates, f.old); len(candidates) == 0 {
			return nil, unevenZones
		}
	}
	switch {
	case proven:
		return candidates, ""
	case slices.ContainsFunc(f.old, func(n *oldNode) bool { return n.draining }):
		return nil, ""
	}
	return candidates[:1], ""
}

// chartsAutoscaler selects the pod that our chart keeps from eviction.
const chartsAutoscaler = "app.kubernetes.io/name=asg-provider,app.kubernetes.io/component=autoscaler"

// adviceFor completes the reason why a pod keeps its node, or is "".
func adviceFor(pod *corev1.Pod) string {
	if pod.Labels["app.kubernetes.io/name"] != "asg-provider" || pod.Labels["app.kubernetes.io/component"] != "autoscaler" {
		return ""
	}
	return "; it is the autoscaler itself, so free the node with: kubectl drain " + pod.Spec.NodeName + " --delete-emptydir-data --pod-selector=" + chartsAutoscaler
}
