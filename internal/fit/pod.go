// Package fit says whether a pod can run on a node, and why not. It judges what
// one node can settle: resources, selectors, taints, host ports, the zones of
// volumes, and anti-affinity between the pods of one node.
package fit

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Pod is a pod with what it asks of a node.
type Pod struct {
	*corev1.Pod
	// Title names the pod in reasons.
	Title    string
	Requests corev1.ResourceList
	// Volumes is for the caller to fill in, since a pod only names its claims.
	Volumes []Volume

	ports []hostPort
}

type hostPort struct {
	number   int32
	protocol corev1.Protocol
	// address is "" for all of them.
	address string
}

// NewPod works out what the pod asks for.
func NewPod(title string, pod *corev1.Pod) *Pod {
	p := &Pod{Pod: pod, Title: title, Requests: resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})}
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	for _, container := range slices.Concat(sidecars, pod.Spec.Containers) {
		for _, port := range container.Ports {
			if pod.Spec.HostNetwork {
				port.HostPort = port.ContainerPort
			}
			if port.HostIP == "0.0.0.0" {
				port.HostIP = ""
			}
			if port.HostPort > 0 {
				p.ports = append(p.ports, hostPort{port.HostPort, cmp.Or(port.Protocol, corev1.ProtocolTCP), port.HostIP})
			}
		}
	}
	return p
}

// Unpin drops the affinity that ties a DaemonSet's pod to its node. It has
// replaced the DaemonSet's own, which only the DaemonSet can still tell.
func Unpin(pod *corev1.Pod) {
	if pod.Spec.Affinity != nil {
		pod.Spec.Affinity.NodeAffinity = nil
	}
}

// HasZoneRules reports whether the zone of the pod depends on where other pods run.
// No single node can settle that.
func (p *Pod) HasZoneRules() bool {
	affinity := cmp.Or(p.Spec.Affinity, &corev1.Affinity{})
	terms := slices.Concat(
		cmp.Or(affinity.PodAffinity, &corev1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution,
		cmp.Or(affinity.PodAntiAffinity, &corev1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution)
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool { return term.TopologyKey == corev1.LabelTopologyZone }) ||
		slices.ContainsFunc(p.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return c.TopologyKey == corev1.LabelTopologyZone && c.WhenUnsatisfiable == corev1.DoNotSchedule
		})
}

func (p hostPort) conflictsWith(other hostPort) bool {
	return p.number == other.number && p.protocol == other.protocol && (p.address == "" || other.address == "" || p.address == other.address)
}

// avoids reports whether the pod refuses to share a node with the other. The
// labels of namespaces are not known, so any selector of them counts as met.
func (p *Pod) avoids(other *Pod) bool {
	if p.Spec.Affinity == nil || p.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	return slices.ContainsFunc(p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		inScope := term.NamespaceSelector != nil || slices.Contains(term.Namespaces, other.Namespace) ||
			len(term.Namespaces) == 0 && p.Namespace == other.Namespace
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return inScope && err == nil && selector.Matches(labels.Set(other.Labels))
	})
}
