package inspect

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/fit"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// comparer finds the differences of one group.
type comparer struct {
	ComparedGroup
	report *Comparison
	group  *awsapi.Group
	// zones are the group's node groups, and node is the one that Here describes.
	zones    []*nodegroup.NodeGroup
	node     *nodegroup.NodeGroup
	machines []templates.Machine
	problems []templates.Problem
	// template is nil if we have none.
	template *templates.Prediction
}

func (c *comparer) add(isRisk bool, kind, key, inTree, here, why string) {
	list := &c.report.Changes
	if isRisk {
		list = &c.report.Risks
	}
	*list = append(*list, Difference{c.Name, kind, key, inTree, here, why})
}

func (c *comparer) compare(exclusion string) {
	switch {
	case c.Here == nil && c.InTree != nil:
		c.add(true, "group", "", "managed", "left alone", exclusion)
	case c.Here != nil && c.InTree == nil:
		c.add(false, "group", "", "left alone", "managed", "each discovery flag selects groups here, where in-tree a group needs the tags of all")
	case c.Here != nil:
		c.limits()
		if c.templatesExist() {
			c.labels()
			c.taints()
			c.resources()
		}
		for _, name := range keysOfBoth(c.InTree.Options, c.Here.Options) {
			if theirs, ours := c.InTree.Options[name], c.Here.Options[name]; theirs != ours {
				c.add(false, "option", name, theirs, ours, "tag")
			}
		}
	}
}

func (c *comparer) limits() {
	var notices, ids []string
	for _, notice := range c.node.Notices {
		notices = append(notices, notice.Message)
	}
	why := strings.Join(notices, "; ")
	span := func(o *Offer) string { return fmt.Sprintf("%d to %d", o.Min, o.Max) }
	switch {
	case c.node.Held:
		c.add(true, "group", "", "managed", "held", why)
	case c.node.Zone != "":
		for _, n := range c.zones {
			ids = append(ids, n.ID)
		}
		c.add(false, "group", "", "one node group", fmt.Sprint(len(ids), " node groups"), "split into "+strings.Join(ids, ", "))
	case span(c.InTree) != span(c.Here):
		isFull := c.Here.Max <= c.node.Target && c.InTree.Max > c.group.Desired
		c.add(isFull, "limits", "", span(c.InTree), span(c.Here), cmp.Or(why, "counted in nodes, not in units of capacity"))
	}
}

func (c *comparer) templatesExist() bool {
	theirs := "served"
	if c.InTree.NoTemplate != "" {
		theirs = ""
	}
	if c.template == nil {
		c.add(true, "template", "", theirs, "", c.Here.NoTemplate)
		return false
	}
	// What could not be read is missing from both sides, so it may hide a risk.
	if i := slices.IndexFunc(c.problems, func(p templates.Problem) bool { return p.Incomplete && p.Kind == templates.LookupFailed }); i >= 0 {
		c.add(true, "template", "", theirs, "incomplete", c.problems[i].Error())
	} else if c.template.Incomplete != "" {
		c.add(false, "template", "", theirs, "incomplete", c.template.Incomplete)
	} else if theirs == "" {
		c.add(false, "template", "", "", "served", "in-tree has none: "+c.InTree.NoTemplate)
	}
	return theirs != ""
}

// isRoutineLabel is true of labels that every group gains, or that the autoscaler adds itself.
func isRoutineLabel(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return strings.HasSuffix(domain, "beta.kubernetes.io") || key == "topology.k8s.aws/zone-id"
}

func (c *comparer) labels() {
	for _, key := range keysOfBoth(c.InTree.Labels, c.Here.Labels) {
		theirs, theyHave := c.InTree.Labels[key]
		ours, weHave := c.template.Labels[key]
		switch {
		case !weHave:
			c.add(true, "label", key, cmp.Or(theirs, `""`), "", cmp.Or(c.template.Omitted[key], "the tag gives no valid label, so no node can have it"))
		case theyHave && theirs != ours.Value:
			c.add(true, "label", key, cmp.Or(theirs, `""`), cmp.Or(ours.Value, `""`), ours.Source)
		case !theyHave && !isRoutineLabel(key):
			c.add(false, "label", key, "", cmp.Or(ours.Value, `""`), ours.Source)
		}
	}
}

func (c *comparer) taints() {
	has := func(taints []corev1.Taint, taint corev1.Taint) bool {
		return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.ToString() == taint.ToString() })
	}
	text := func(taint corev1.Taint) string { return taint.Value + ":" + string(taint.Effect) }
	for _, taint := range c.template.Taints {
		if !has(c.InTree.Taints, taint.Taint) {
			c.add(taint.Effect != corev1.TaintEffectPreferNoSchedule, "taint", taint.Key, "", text(taint.Taint), taint.Source)
		}
	}
	for _, taint := range c.InTree.Taints {
		if !has(c.Here.Taints, taint) {
			c.add(false, "taint", taint.Key, text(taint), "", "a start-up taint, or replaced, or not valid")
		}
	}
}

func (c *comparer) resources() {
	for _, name := range keysOfBoth(c.InTree.Allocatable, c.Here.Allocatable) {
		theirs, ours := c.InTree.Allocatable[name], c.template.Resources[name]
		if theirs.Cmp(ours.Allocatable) == 0 {
			continue
		}
		why := ours.Total.Source
		switch isSmaller := c.beforeOverhead(name, ours).Cmp(theirs) < 0 && name != corev1.ResourcePods; {
		case ours.Allocatable.IsZero():
			c.add(theirs.Sign() > 0, "resource", string(name), amount(theirs), "", "not on every type that the group may launch")
		case isSmaller && ours.InstanceType != "":
			c.add(true, "resource", string(name), amount(theirs), amount(ours.Allocatable), "the least is on "+ours.InstanceType)
		default:
			if len(ours.Deductions) > 0 {
				why = "what is left for pods"
			}
			c.add(isSmaller, "resource", string(name), amount(theirs), amount(ours.Allocatable), why)
		}
	}
}

// beforeOverhead is our figure in the in-tree provider's terms. What the kernel
// and the kubelet keep is no risk, since no pod could ever use it.
func (c *comparer) beforeOverhead(name corev1.ResourceName, r templates.Resource) *resource.Quantity {
	if name == corev1.ResourceMemory && r.InstanceType != "" {
		least := slices.MinFunc(c.machines, func(a, b templates.Machine) int { return a.MemoryMiB - b.MemoryMiB })
		return resource.NewQuantity(int64(least.MemoryMiB)<<20, resource.BinarySI)
	}
	return &r.Capacity
}

func amount(q resource.Quantity) string {
	if q.IsZero() {
		return ""
	}
	return fit.Rounded(q)
}

func keysOfBoth[M ~map[K]V, K ~string, V any](a, b M) []K {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

// WriteText implements Report.
func (c Comparison) WriteText(w io.Writer) {
	section := func(title string, differences []Difference) {
		rows := table{{"GROUP", "WHAT", "IN-TREE", "HERE", "WHY"}}
		for _, d := range differences {
			rows.add(d.Group, strings.TrimSpace(d.Kind+" "+d.Key), cmp.Or(d.InTree, "-"), cmp.Or(d.Here, "-"), d.Why)
		}
		if len(differences) > 0 {
			fmt.Fprintln(w, title)
			rows.write(w)
			fmt.Fprintln(w)
		}
	}
	section("These could stop a pod from waking a group:", c.Risks)
	section("Other changes:", c.Changes)
	fmt.Fprintf(w, "Groups: %d. Risks: %d. Other changes: %d.\n", len(c.Groups), len(c.Risks), len(c.Changes))
	writeNotes(w, c.Notes)
}
