package inspect

import (
	"errors"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/fit"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// Explanation is the answer of the explain command: one Node for each group,
// or for each zone of a split group.
type Explanation struct {
	Nodes []ExplainedNode `json:"nodes"`
	// Unexplained says, for each node group that has no template, why.
	Unexplained []string `json:"unexplained,omitempty"`
}

// ExplainedNode is a node group's next Node.
type ExplainedNode struct {
	Group     string              `json:"group"`
	Types     []string            `json:"types"`
	Sources   []LaunchSource      `json:"launchedFrom"`
	Resources []ExplainedResource `json:"resources"`
	Labels    []ExplainedLabel    `json:"labels"`
	Taints    []ExplainedTaint    `json:"taints"`
	// Omitted gives the reason for each label that is not promised.
	Omitted map[string]string `json:"omittedLabels,omitempty"`
	Notes   []string          `json:"notes,omitempty"`
}

// ExplainedResource is a resource whose Arithmetic sums to Allocatable.
type ExplainedResource struct {
	Name        corev1.ResourceName `json:"name"`
	Capacity    resource.Quantity   `json:"capacity"`
	Allocatable resource.Quantity   `json:"allocatable"`
	// InstanceType is the type that has least of it.
	InstanceType string `json:"instanceType,omitempty"`
	Arithmetic   []Term `json:"arithmetic"`
}

// Term is the total, or a deduction from it.
type Term struct {
	Name   string            `json:"name"`
	Amount resource.Quantity `json:"amount"`
	Source string            `json:"source"`
}

// ExplainedLabel is a label and where it comes from.
type ExplainedLabel struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

// ExplainedTaint is a taint and where it comes from.
type ExplainedTaint struct {
	corev1.Taint
	Source string `json:"source"`
}

// Explain predicts the Node of each node group in the survey.
func (s *Survey) Explain() Explanation {
	answer := Explanation{Nodes: []ExplainedNode{}}
	for _, n := range s.NodeGroups {
		if prediction, err := s.Templates.Explain(n.Group.Name, n.Zone); err != nil {
			answer.Unexplained = append(answer.Unexplained, fmt.Sprintf("%s has no template: %v", n.ID, err))
		} else {
			answer.Nodes = append(answer.Nodes, s.explainNode(n, prediction))
		}
	}
	return answer
}

// Err implements Verdict.
func (e Explanation) Err() error {
	if len(e.Unexplained) > 0 {
		return errors.New(strings.Join(e.Unexplained, ". "))
	}
	return nil
}

func (s *Survey) explainNode(n *nodegroup.NodeGroup, p *templates.Prediction) ExplainedNode {
	node := ExplainedNode{Group: n.ID, Types: typeNames(s.Templates.Machines(n.Group.Name)), Taints: []ExplainedTaint{}, Omitted: p.Omitted}
	node.Sources = launchSources(s.Templates.Sources(n.Group))
	for _, name := range sortedKeys(p.Resources) {
		r := p.Resources[name]
		terms := []Term{{"capacity", r.Total.Quantity, r.Total.Source}}
		for _, deduction := range r.Deductions {
			amount := deduction.Quantity.DeepCopy()
			amount.Neg()
			terms = append(terms, Term{deduction.Name, amount, deduction.Source})
		}
		node.Resources = append(node.Resources, ExplainedResource{name, r.Capacity, r.Allocatable, r.InstanceType, terms})
	}
	for _, key := range sortedKeys(p.Labels) {
		node.Labels = append(node.Labels, ExplainedLabel{key, p.Labels[key].Value, p.Labels[key].Source})
	}
	for _, taint := range p.Taints {
		node.Taints = append(node.Taints, ExplainedTaint{taint.Taint, taint.Source})
	}
	for _, problem := range s.Templates.Problems(n.Group.Name) {
		node.Notes = append(node.Notes, problem.Error())
	}
	for _, limit := range n.Caps {
		node.Notes = append(node.Notes, "the group is "+limit.String())
	}
	for _, notice := range n.Notices {
		if notice.Kind != nodegroup.NoticeLimitsDisagree {
			node.Notes = append(node.Notes, "the group "+notice.Message)
		}
	}
	return node
}

// WriteText implements Report.
func (e Explanation) WriteText(w io.Writer) {
	for i, node := range e.Nodes {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "The next node of %s (%s)\n\n", Plain(node.Group), some(node.Types, 5))
		var sources table
		for _, source := range node.Sources {
			sources = append(sources, source.rows()...)
		}
		sources.write(w)
		fmt.Fprintln(w)
		node.resourceTable().write(w)
		rows := table{{"LABEL", "SOURCE"}}
		for _, label := range node.Labels {
			rows.add(label.Key+"="+label.Value, label.Source)
		}
		for _, key := range sortedKeys(node.Omitted) {
			rows.add(key, "not promised: "+node.Omitted[key])
		}
		if len(node.Taints) > 0 {
			rows.add("", "")
			rows.add("TAINT", "SOURCE")
		}
		for _, taint := range node.Taints {
			rows.add(taint.ToString(), taint.Source)
		}
		fmt.Fprintln(w)
		rows.write(w)
		writeNotes(w, node.Notes)
	}
}

func (n ExplainedNode) resourceTable() table {
	rows := table{{"RESOURCE", "AMOUNT", "SOURCE"}}
	for _, r := range n.Resources {
		total := r.Arithmetic[0]
		if len(n.Types) > 1 && r.InstanceType != "" && r.Name == corev1.ResourceMemory {
			total.Source += " (least: " + r.InstanceType + ")"
		}
		rows.add(string(r.Name), fit.Rounded(total.Amount), total.Source)
		for _, term := range r.Arithmetic[1:] {
			amount := term.Amount.DeepCopy()
			amount.Neg()
			rows.add("  - "+term.Name, fit.Rounded(amount), term.Source)
		}
		if len(r.Arithmetic) > 1 {
			rows.add("  = allocatable", fit.Rounded(r.Allocatable), "")
		}
	}
	return rows
}
