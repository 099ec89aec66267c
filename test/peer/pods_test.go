//go:build peer

package peer_test

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
)

// memoryMargin is the share of a real node's memory that a template promises at
// least. See Accuracy in docs/internals.md.
const memoryMargin = 0.97

// pod is what the scheduler weighs. Its requests include the pod slots that
// DaemonSets take.
type pod struct {
	terms       []corev1.NodeSelectorRequirement
	tolerations []corev1.Toleration
	requests    corev1.ResourceList
}

// randomPod asks for some of what the nodes have, often right up to the limit.
func randomPod(r *rand.Rand, nodes []*corev1.Node) pod {
	p := pod{requests: corev1.ResourceList{}}
	for range r.IntN(4) {
		key := pick(r, slices.Sorted(maps.Keys(pick(r, nodes...).Labels))...)
		term := corev1.NodeSelectorRequirement{Key: key, Operator: pick(r, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpNotIn)}
		switch term.Operator { //nolint:exhaustive // Exists takes no values.
		case corev1.NodeSelectorOpIn:
			for _, node := range nodes {
				term.Values = append(term.Values, node.Labels[key])
			}
		case corev1.NodeSelectorOpNotIn:
			term.Values = []string{pick(r, "other", pick(r, nodes...).Labels[key])}
		}
		p.terms = append(p.terms, term)
	}
	for _, taint := range pick(r, nodes...).Spec.Taints {
		p.tolerations = append(p.tolerations, corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	node := pick(r, nodes...)
	for _, name := range slices.Sorted(maps.Keys(node.Status.Allocatable)) {
		has, share := node.Status.Allocatable[name], pick(r, 0, 0, 0.5, 1)
		if name == corev1.ResourceMemory {
			share *= memoryMargin
		}
		p.requests[name] = *resource.NewMilliQuantity(int64(share*float64(has.MilliValue())), resource.DecimalSI)
	}
	return p
}

// fits leaves the given share of the node's memory to the pod.
func (p pod) fits(node *corev1.Node, memoryShare float64) bool {
	if node == nil {
		return false
	}
	for name, wanted := range p.requests {
		has, share := node.Status.Allocatable[name], 1.0
		if name == corev1.ResourceMemory {
			share = memoryShare
		}
		if !wanted.IsZero() && float64(wanted.MilliValue()) > share*float64(has.MilliValue()) {
			return false
		}
	}
	for _, taint := range node.Spec.Taints {
		if !scheduling.TolerationsTolerateTaint(logr.Discard(), p.tolerations, &taint, false) {
			return false
		}
	}
	matches, _ := scheduling.MatchNodeSelectorTerms(node, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: p.terms}}})
	return matches || len(p.terms) == 0
}
