package fit

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// placementObstacles says why the node's labels or taints keep the pod out.
func placementObstacles(node *corev1.Node, pod *corev1.Pod) (reasons []string) {
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		if value, has := node.Labels[key]; !has || value != pod.Spec.NodeSelector[key] {
			reasons = append(reasons, fmt.Sprintf("needs label %s=%s, %s", key, pod.Spec.NodeSelector[key], nodeHas(node, key)))
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		if required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
			if matches, _ := scheduling.MatchNodeSelectorTerms(node, required); !matches {
				reasons = append(reasons, "node affinity "+unmetTerms(node, required))
			}
		}
	}
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !scheduling.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint, false) {
			reasons = append(reasons, "does not tolerate "+taint.ToString())
		}
	}
	return reasons
}

// unmetTerms names the first requirement that fails in each alternative.
func unmetTerms(node *corev1.Node, required *corev1.NodeSelector) string {
	if _, err := nodeaffinity.NewNodeSelector(required); err != nil {
		return "is invalid: " + err.Error()
	}
	var unmet []string
	for _, term := range required.NodeSelectorTerms {
		for _, expression := range term.MatchExpressions {
			alone := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{expression}}}}
			if matches, _ := scheduling.MatchNodeSelectorTerms(node, alone); !matches {
				unmet = append(unmet, fmt.Sprintf("%s %s %v, %s", expression.Key, expression.Operator, expression.Values, nodeHas(node, expression.Key)))
				break
			}
		}
	}
	if len(unmet) == 0 {
		return "matches no new node"
	}
	return "needs " + strings.Join(unmet, "; or ")
}

func nodeHas(node *corev1.Node, key string) string {
	if value, has := node.Labels[key]; has {
		return "node has " + strconv.Quote(value)
	}
	return "node has none"
}
