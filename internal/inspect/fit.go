package inspect

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/fit"
	"github.com/asgprovider/asg-provider/internal/pricing"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// FitReport is the answer of explain --pod and --pending.
type FitReport struct {
	Workloads []WorkloadFit `json:"workloads"`
	// DaemonSets are those whose room was taken from the nodes they run on.
	DaemonSets []string `json:"daemonSets,omitempty"`
	Notes      []string `json:"notes,omitempty"`
}

// WorkloadFit says where one pod can run.
type WorkloadFit struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	// Alike counts the further Pending pods of the same owner that this one stands for.
	Alike    int                 `json:"alike,omitempty"`
	Requests corev1.ResourceList `json:"requests"`
	Groups   []Fit               `json:"groups"`
	// NotEvaluated lists constraints that the input cannot settle.
	NotEvaluated []string `json:"notEvaluated"`
}

// Fit is a pod against the next node of one node group.
type Fit struct {
	Group   string `json:"group"`
	Fits    bool   `json:"fits"`
	PerNode int64  `json:"perNode"`
	// Price is that of one node, in a group that fits.
	Price *pricing.Price `json:"price,omitempty"`
	// LimitedBy is what keeps PerNode from being higher.
	LimitedBy string   `json:"limitedBy,omitempty"`
	Reasons   []string `json:"reasons,omitempty"`
	// Caveats may keep the group from helping, or make the answer wrong.
	Caveats []string `json:"caveats,omitempty"`
}

// demand is a pod with what is known of its storage.
type demand struct {
	*fit.Pod
	storage storageNeeds
}

// Fit tries each workload on each node group.
func (s *Survey) Fit(ctx context.Context, m *Manifests) FitReport {
	report := FitReport{Workloads: []WorkloadFit{}, Notes: slices.Clone(m.notes)}
	var prices sync.WaitGroup
	prices.Go(func() { s.loadPrices(ctx) })
	history, err := s.history(ctx)
	prices.Wait()
	if err != nil {
		report.Notes = append(report.Notes, "launch failures are unknown: "+awsapi.Describe(err))
	}
	var daemonSets []*fit.Pod
	for _, w := range m.daemonSets {
		daemonSets = append(daemonSets, fit.NewPod(w.Name, w.Pod))
		report.DaemonSets = append(report.DaemonSets, qualified(w.Name, w.Namespace))
	}
	var demands []demand
	for _, w := range m.Workloads {
		d := demand{fit.NewPod(w.Name, w.Pod), m.storage.needs(w)}
		d.Volumes = d.storage.volumes
		demands = append(demands, d)
		report.Workloads = append(report.Workloads, WorkloadFit{
			Name: w.Name, Namespace: w.Namespace, Alike: w.alike, Requests: d.Requests, Groups: []Fit{},
			NotEvaluated: notEvaluated(&w.Pod.Spec, m.knowsDaemonSets || len(daemonSets) > 0, d.storage.unknown),
		})
	}
	for _, n := range s.NodeGroups {
		for i, result := range s.fitGroup(n, history[n.Group.Name], daemonSets, demands) {
			result.Group = n.ID
			report.Workloads[i].Groups = append(report.Workloads[i].Groups, result)
		}
	}
	return report
}

func (s *Survey) fitGroup(n *nodegroup.NodeGroup, history []awsapi.Activity, daemonSets []*fit.Pod, demands []demand) (fits []Fit) {
	prediction, err := s.Templates.Explain(n.Group.Name, n.Zone)
	if err != nil {
		return slices.Repeat([]Fit{{Reasons: []string{"no template: " + err.Error()}}}, len(demands))
	}
	node := fit.NewNode(prediction.Node(), daemonSets)
	price := s.Prices.Group(n.Group, n.Zone)
	doubts := templateDoubts(prediction, s.Templates.Problems(n.Group.Name))
	obstacles := s.launchObstacles(n, history)
	for _, d := range demands {
		result := Fit{Reasons: slices.Concat(d.storage.missing, node.Obstacles(d.Pod)), Caveats: doubts}
		if result.Fits = len(result.Reasons) == 0; result.Fits {
			result.PerNode, result.LimitedBy = node.Copies(d.Pod)
			result.Price = &price
			result.Caveats = slices.Concat(obstacles, doubts)
			if len(d.storage.unknown) > 0 {
				result.Caveats = append(result.Caveats, "the zone of its volume is unknown")
			}
		}
		if len(d.Volumes) > 0 && len(n.Zones()) > 1 {
			result.Caveats = append(slices.Clip(result.Caveats), "the group spans zones, so the node may launch in a zone that the volume does not allow")
		}
		fits = append(fits, result)
	}
	return fits
}

// templateDoubts says why the real node may differ from the prediction.
func templateDoubts(prediction *templates.Prediction, problems []templates.Problem) []string {
	const prefix = "the template is incomplete: "
	if prediction.Incomplete != "" {
		return []string{prefix + prediction.Incomplete}
	}
	for _, problem := range problems {
		if problem.Incomplete || problem.Kind == templates.UnknownStatically || problem.Kind == templates.UnknownOS {
			return []string{prefix + problem.Message}
		}
	}
	return nil
}

// launchObstacles says why a group may not deliver a node that it is asked for.
func (s *Survey) launchObstacles(n *nodegroup.NodeGroup, history []awsapi.Activity) (obstacles []string) {
	c := s.newGroupCheck(n)
	c.notices()
	c.images()
	c.launchFailure(history)
	for _, finding := range c.findings {
		if finding.Severity == Error || finding.Code == codeLaunchFailure {
			obstacles = append(obstacles, finding.Message)
		}
	}
	if n.Target >= n.Max {
		obstacles = append(obstacles, fmt.Sprintf("the group cannot grow past %d", n.Max))
	}
	for _, limit := range n.Caps {
		obstacles = append(obstacles, "the group is "+limit.String())
	}
	return obstacles
}

func notEvaluated(spec *corev1.PodSpec, knowsDaemonSets bool, unknownStorage []string) []string {
	skipped := []string{}
	note := func(present bool, what string) {
		if present {
			skipped = append(skipped, what)
		}
	}
	note(!knowsDaemonSets, "room taken by DaemonSets")
	note(spec.Affinity != nil && (spec.Affinity.PodAffinity != nil || spec.Affinity.PodAntiAffinity != nil), "pod affinity and anti-affinity")
	note(len(spec.TopologySpreadConstraints) > 0, "topology spread")
	for _, what := range unknownStorage {
		skipped = append(skipped, what+" (not in the input)")
	}
	note(slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }), "volume limits")
	note(len(spec.ResourceClaims) > 0, "resource claims")
	note(spec.RuntimeClassName != nil, "the runtime class")
	note(spec.NodeName != "", "nodeName")
	note(len(spec.SchedulingGates) > 0, "scheduling gates")
	return skipped
}

func qualified(name, namespace string) string {
	if namespace == "" {
		return name
	}
	return name + " in " + namespace
}

// Err implements Verdict.
func (r FitReport) Err() error {
	var homeless []string
	for _, workload := range r.Workloads {
		if !slices.ContainsFunc(workload.Groups, func(f Fit) bool { return f.Fits }) {
			homeless = append(homeless, qualified(workload.Name, workload.Namespace))
		}
	}
	if len(homeless) > 0 {
		return fmt.Errorf("no group fits %s", some(homeless, 5))
	}
	return nil
}

// WriteText implements Report.
func (r FitReport) WriteText(w io.Writer) {
	if len(r.Workloads) == 0 {
		fmt.Fprintln(w, "No pod is pending.")
		return
	}
	for i, workload := range r.Workloads {
		if i > 0 {
			fmt.Fprintln(w)
		}
		workload.writeText(w)
	}
	notes := r.Notes
	if len(r.DaemonSets) > 0 {
		notes = append(slices.Clip(notes), "room was left for "+strings.Join(r.DaemonSets, ", "))
	}
	writeNotes(w, notes)
}

func (f WorkloadFit) writeText(w io.Writer) {
	var requests []string
	for _, name := range sortedKeys(f.Requests) {
		requests = append(requests, fmt.Sprintf("%s %s", fit.Rounded(f.Requests[name]), name))
	}
	if len(requests) == 0 {
		requests = []string{"nothing"}
	}
	title := qualified(f.Name, f.Namespace)
	if f.Alike > 0 {
		title += fmt.Sprintf(", like %d more,", f.Alike)
	}
	fmt.Fprintf(w, "%s requests %s\n\n", Plain(title), Plain(strings.Join(requests, ", ")))
	rows := table{{"GROUP", "FITS", "PER NODE", "PRICE/H", "WHY"}}
	for _, g := range f.Groups {
		if !g.Fits {
			rows.add(g.Group, "no", "-", "-", strings.Join(slices.Concat(g.Reasons, g.Caveats), "; "))
			continue
		}
		answer := "yes"
		if len(g.Caveats) > 0 {
			answer = "yes, but"
		}
		why := append([]string{"limited by " + g.LimitedBy}, g.Caveats...)
		rows.add(g.Group, answer, strconv.FormatInt(g.PerNode, 10), priceText(*g.Price), strings.Join(why, "; "))
	}
	rows.write(w)
	if len(f.NotEvaluated) > 0 {
		fmt.Fprintf(w, "\nNot evaluated: %s.\n", Plain(strings.Join(f.NotEvaluated, ", ")))
	}
}
