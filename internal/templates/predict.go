package templates

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/userdata/kubelet"
)

// predict applies every source to a zone's Node, weakest first.
func (f *facts) predict(zone string) *Prediction {
	own, managed := f.hints()
	p := f.derive(zone)
	p.applyHints(managed)
	p.applyHints(own)
	// The in-tree provider lets EKS win, so its users' groups rely on that.
	f.applyNodegroup(p)
	p.applyResources(managed)
	p.applyResources(readHints(f.tags.fromFile, f.tags.fileSource))
	p.deductHugePages()
	p.Incomplete = f.whyIncomplete(own)
	return p
}

// hints reads the group's own tags, and those of its EKS node group.
func (f *facts) hints() (own, managed hints) {
	if f.nodegroup != nil {
		managed = readHints(f.nodegroup.Tags, "EKS node group tag")
	}
	return f.tags.hints(), managed
}

// derive predicts without node-template tags and without the EKS API. It keeps
// only what every launch offers, and every taint that any launch has. Labels
// that name the machine are the exception: see machineLabels.
func (f *facts) derive(zone string) *Prediction {
	f = f.inZone(zone)
	first := f.launches[0]
	p := &Prediction{Name: f.group + "-template", Labels: first.labels(f.nodegroup), Omitted: map[string]string{}, Resources: first.resources()}
	for _, l := range f.launches[1:] {
		p.keepCommonLabels(l.labels(f.nodegroup))
		p.keepLeastResources(l.resources())
	}
	for _, l := range f.launches {
		for _, taint := range l.kubelet.Taints {
			if !isStartupTaint(taint.Value.Key) {
				p.addTaint(Taint{taint.Value, taint.Source})
			}
		}
		for _, unknown := range l.kubelet.Unknowns {
			if unknown.Aspect == kubelet.AspectLabelValue {
				delete(p.Labels, unknown.Key)
				p.Omitted[unknown.Key] = unknown.Source + ": " + unknown.Reason
			}
		}
	}
	for key, label := range eksTagLabels(f.tags.real) {
		if _, set := p.Labels[key]; !set {
			p.setLabel(key, label)
		}
	}
	for key, label := range f.placeLabels(zone) {
		p.setLabel(key, label)
	}
	return p
}

// machineLabels come from a mixed group's first type, as in the in-tree
// provider. Without them, a pod that accepts any of the group's types would not
// match its template.
var machineLabels = []string{corev1.LabelInstanceTypeStable, corev1.LabelInstanceType, corev1.LabelArchStable, labelArchBeta, corev1.LabelOSStable, labelOSBeta}

func (p *Prediction) keepCommonLabels(other map[string]Label) {
	for _, labels := range []map[string]Label{p.Labels, other} {
		for key := range labels {
			ours, weHave := p.Labels[key]
			switch theirs, theyHave := other[key]; {
			case weHave == theyHave && ours.Value == theirs.Value:
			case slices.Contains(machineLabels, key):
				ours.Source = "first of the group's types; AWS may choose another"
				p.Labels[key] = ours
			default:
				delete(p.Labels, key)
				p.Omitted[key] = "differs between the group's launches"
			}
		}
	}
}

func (p *Prediction) keepLeastResources(other map[corev1.ResourceName]Resource) {
	for name, least := range p.Resources {
		greater, shared := other[name]
		if !shared {
			delete(p.Resources, name)
			continue
		}
		if greater.Allocatable.Cmp(least.Allocatable) < 0 {
			least, greater = greater, least
		}
		if greater.Capacity.Cmp(least.Capacity) < 0 {
			least.Capacity = greater.Capacity
		}
		p.Resources[name] = least
	}
}

// addTaint keeps taints that differ only in value, since a pod must tolerate
// whichever launch it gets.
func (p *Prediction) addTaint(taint Taint) {
	if !slices.ContainsFunc(p.Taints, func(t Taint) bool { return t.ToString() == taint.ToString() }) {
		p.Taints = append(p.Taints, taint)
	}
}

func (p *Prediction) applyHints(h hints) {
	for key, label := range h.labels {
		p.setLabel(key, label)
	}
	for _, taint := range h.taints {
		p.setTaint(taint)
	}
	p.applyResources(h)
}

func (p *Prediction) applyResources(h hints) { maps.Copy(p.Resources, h.resources) }

func (f *facts) applyNodegroup(p *Prediction) {
	if f.nodegroup == nil {
		return
	}
	for key, label := range nodegroupLabels(f.nodegroup) {
		p.setLabel(key, label)
	}
	for _, taint := range f.nodegroup.Taints {
		if effect, known := parseEffect(taint.Effect); known && !isStartupTaint(taint.Key) {
			p.setTaint(Taint{corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: effect}, sourceEKS})
		}
	}
}

// deductHugePages takes huge pages out of memory, unless a tag gives the memory too.
func (p *Prediction) deductHugePages() {
	memory := p.Resources[corev1.ResourceMemory]
	for _, name := range slices.Sorted(maps.Keys(p.Resources)) {
		if pages := p.Resources[name].Total; strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) && memory.InstanceType != "" {
			memory = memory.less(Amount{pages.Quantity, string(name), pages.Source})
		}
	}
	p.Resources[corev1.ResourceMemory] = memory
}

// whyIncomplete says why the template may lack what real nodes have, or is empty.
func (f *facts) whyIncomplete(own hints) string {
	for _, problem := range slices.Concat(f.problems, f.bootstrapProblems(own), own.problems) {
		if problem.Incomplete {
			return problem.Message
		}
	}
	return ""
}
