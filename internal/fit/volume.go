package fit

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Volume is the nodes that one of a pod's claims allows.
type Volume struct {
	// Title names the volume in reasons.
	Title string
	Nodes *corev1.NodeSelector
}

// VolumeNodes reads a PersistentVolume's node affinity, or else the label that
// gave its zones before there was such a thing. It is nil if any node will do.
func VolumeNodes(affinity *corev1.VolumeNodeAffinity, labels map[string]string) *corev1.NodeSelector {
	if affinity != nil && affinity.Required != nil {
		return affinity.Required
	}
	zones := cmp.Or(labels[corev1.LabelTopologyZone], labels[corev1.LabelFailureDomainBetaZone])
	if zones == "" {
		return nil
	}
	return TopologyNodes([]corev1.TopologySelectorTerm{{
		MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelTopologyZone, Values: strings.Split(zones, "__")}},
	}})
}

// TopologyNodes reads a storage class's allowed topologies. It is nil if any node will do.
func TopologyNodes(topologies []corev1.TopologySelectorTerm) *corev1.NodeSelector {
	if len(topologies) == 0 {
		return nil
	}
	selector := &corev1.NodeSelector{}
	for _, topology := range topologies {
		var term corev1.NodeSelectorTerm
		for _, label := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: label.Key, Operator: corev1.NodeSelectorOpIn, Values: label.Values})
		}
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, term)
	}
	return selector
}
