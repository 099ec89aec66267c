package inspect

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/asgprovider/asg-provider/internal/asg"
)

// FitReport is the answer of explain --pod.
type FitReport struct {
	Workloads []WorkloadFit `json:"workloads"`
}

// WorkloadFit says where one pod can run.
type WorkloadFit struct {
	Name     string              `json:"name"`
	Requests corev1.ResourceList `json:"requests"`
	Groups   []Fit               `json:"groups"`
	// NotEvaluated lists constraints that only the cluster can settle.
	NotEvaluated []string `json:"notEvaluated"`
}

// Fit is a pod against the next node of one node group.
type Fit struct {
	Group   string `json:"group"`
	Fits    bool   `json:"fits"`
	PerNode int64  `json:"perNode"`
	// LimitedBy is what keeps PerNode from being higher.
	LimitedBy string   `json:"limitedBy,omitempty"`
	Reasons   []string `json:"reasons,omitempty"`
	// Caveats may keep the group from helping, although the pod fits.
	Caveats []string `json:"caveats,omitempty"`
}

// Fit tries each workload on each node group.
func (s *Survey) Fit(workloads []Workload) FitReport {
	var report FitReport
	for _, workload := range workloads {
		admit(workload.Pod)
		requests := resourcehelper.PodRequests(workload.Pod, resourcehelper.PodResourcesOptions{})
		report.Workloads = append(report.Workloads, WorkloadFit{workload.Name, requests, []Fit{}, notEvaluated(&workload.Pod.Spec)})
	}
	for _, n := range s.NodeGroups {
		prediction, err := s.Templates.Explain(n.Group.Name, n.Zone)
		var node *corev1.Node
		if err == nil {
			node = prediction.Node()
		}
		for i, workload := range workloads {
			result := &report.Workloads[i]
			if err != nil {
				result.Groups = append(result.Groups, Fit{Group: n.ID, Reasons: []string{"no template: " + err.Error()}})
				continue
			}
			result.Groups = append(result.Groups, fit(n, node, workload.Pod, result.Requests, prediction.Incomplete))
		}
	}
	return report
}

// admit does to a pod what an EKS API server would: requests default to limits,
// and asking for a device tolerates the taint named after it.
func admit(pod *corev1.Pod) {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			resources := &containers[i].Resources
			if resources.Requests == nil {
				resources.Requests = corev1.ResourceList{}
			}
			for name, limit := range resources.Limits {
				if _, set := resources.Requests[name]; !set {
					resources.Requests[name] = limit
				}
			}
			for name := range resources.Requests {
				if strings.Contains(string(name), "/") {
					pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
				}
			}
		}
	}
}

func fit(n *asg.NodeGroup, node *corev1.Node, pod *corev1.Pod, requests corev1.ResourceList, incomplete string) Fit {
	result := Fit{Group: n.ID, Reasons: placementObstacles(node, pod), PerNode: node.Status.Allocatable.Pods().Value(), LimitedBy: "pods"}
	if result.PerNode == 0 {
		result.Reasons = append(result.Reasons, "the node allows no pods")
	}
	for _, name := range sortedKeys(requests) {
		wanted, offered := requests[name], node.Status.Allocatable[name]
		if wanted.Cmp(offered) > 0 {
			result.Reasons = append(result.Reasons, fmt.Sprintf("needs %s %s, node has %s", rounded(wanted), name, rounded(offered)))
		} else if times := timesIn(offered, wanted, name); times < result.PerNode {
			result.PerNode, result.LimitedBy = times, string(name)
		}
	}
	if len(result.Reasons) > 0 {
		return Fit{Group: n.ID, Reasons: result.Reasons}
	}
	if result.Fits = true; usesHostPort(&pod.Spec) {
		result.PerNode, result.LimitedBy = 1, "host port"
	}
	if n.Target >= n.Max {
		result.Caveats = append(result.Caveats, fmt.Sprintf("the group cannot grow past %d", n.Max))
	}
	if incomplete != "" {
		result.Caveats = append(result.Caveats, incomplete)
	}
	return result
}

// timesIn counts in the scheduler's units: thousandths for CPU, else whole ones.
func timesIn(offered, wanted resource.Quantity, name corev1.ResourceName) int64 {
	switch {
	case wanted.Sign() <= 0:
		return math.MaxInt64
	case name == corev1.ResourceCPU:
		return offered.MilliValue() / max(1, wanted.MilliValue())
	}
	return offered.Value() / max(1, wanted.Value())
}

func placementObstacles(node *corev1.Node, pod *corev1.Pod) (reasons []string) {
	for _, key := range sortedKeys(pod.Spec.NodeSelector) {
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

func usesHostPort(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort > 0 || spec.HostNetwork })
	})
}

func notEvaluated(spec *corev1.PodSpec) []string {
	skipped := []string{"room taken by DaemonSets"}
	note := func(present bool, what string) {
		if present {
			skipped = append(skipped, what)
		}
	}
	note(spec.Affinity != nil && (spec.Affinity.PodAffinity != nil || spec.Affinity.PodAntiAffinity != nil), "pod affinity and anti-affinity")
	note(len(spec.TopologySpreadConstraints) > 0, "topology spread")
	note(slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }), "volume zones and limits")
	note(len(spec.ResourceClaims) > 0, "resource claims")
	note(spec.RuntimeClassName != nil, "the runtime class")
	note(spec.NodeName != "", "nodeName")
	note(len(spec.SchedulingGates) > 0, "scheduling gates")
	return skipped
}

// WriteText implements Report.
func (r FitReport) WriteText(w io.Writer) {
	for i, workload := range r.Workloads {
		var requests []string
		for _, name := range sortedKeys(workload.Requests) {
			requests = append(requests, fmt.Sprintf("%s %s", rounded(workload.Requests[name]), name))
		}
		if len(requests) == 0 {
			requests = []string{"nothing"}
		}
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "%s requests %s\n\n", Plain(workload.Name), Plain(strings.Join(requests, ", ")))
		rows := table{{"GROUP", "FITS", "PER NODE", "WHY"}}
		for _, f := range workload.Groups {
			if f.Fits {
				rows.add(f.Group, "yes", strconv.FormatInt(f.PerNode, 10), strings.Join(append([]string{"limited by " + f.LimitedBy}, f.Caveats...), "; "))
			} else {
				rows.add(f.Group, "no", "-", strings.Join(f.Reasons, "; "))
			}
		}
		rows.write(w)
		fmt.Fprintf(w, "\nNot evaluated: %s.\n", strings.Join(workload.NotEvaluated, ", "))
	}
}
