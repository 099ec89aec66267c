package templates

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/userdata/kubelet"
)

// review lists all that is wrong or doubtful about a group's template.
func (f *facts) review() []Problem {
	own, managed := f.hints()
	problems := slices.Concat(f.problems, f.bootstrapProblems(own), own.problems, managed.problems)
	if len(f.launches) > 0 {
		problems = append(problems, f.contradictions(own)...)
	}
	slices.SortFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(problems)
}

// bootstrapProblems reports what user data leaves open and tags do not settle.
func (f *facts) bootstrapProblems(own hints) (problems []Problem) {
	for _, l := range f.launches {
		b := l.blueprint
		if b.unreadable != "" {
			problems = append(problems, Problem{
				Kind: UnreadableUserData, Key: b.Ref.Name, Message: fmt.Sprintf("%s cannot be read: %s", b.Ref.Name, b.unreadable),
				Fix:        "repair the user data, or describe the node with " + TagPrefix + " tags",
				Incomplete: true,
			})
		}
		for _, unknown := range l.kubelet.Unknowns {
			if problem, open := unknownProblem(b, unknown, own); open {
				problems = append(problems, problem)
			}
		}
	}
	if len(own.labels)+len(own.taints) == 0 && slices.ContainsFunc(f.launches, launch.hidesBootstrap) {
		problems = append(problems, Problem{
			Kind: UnknownStatically, Key: "bootstrap", Incomplete: true, Message: "the user data does not show how its nodes join the cluster, so their labels and taints are unknown",
			Fix: "write the kubelet's settings out in the user data, or give them as " + TagPrefix + " tags",
		})
	}
	if slices.ContainsFunc(f.launches, func(l launch) bool {
		return l.Ref.Name != "" && (l.family == kubelet.FamilyUnknown || l.family == kubelet.FamilyKops)
	}) {
		problems = append(problems, Problem{
			Kind: UnknownOS, Key: "user data", Message: "the user data does not show the kubelet's settings, so the kubelet's defaults are assumed: 110 pods, nothing reserved",
			Fix: "give labels, taints and any lower limits as " + TagPrefix + " tags",
		})
	}
	return problems
}

func unknownProblem(b *blueprint, unknown kubelet.Unknown, own hints) (problem Problem, open bool) {
	problem = Problem{Kind: UnknownStatically, Key: string(unknown.Aspect), Incomplete: true}
	var tag string
	var settled bool
	switch unknown.Aspect {
	case kubelet.AspectLabelValue:
		// Such labels, like the instance id, are seldom meant for choosing nodes.
		return problem, false
	case kubelet.AspectLabels:
		tag, settled = "label/KEY", len(own.labels) > 0
	case kubelet.AspectTaints:
		tag, settled = "taint/KEY", len(own.taints) > 0
	case kubelet.AspectMaxPods:
		tag, settled = "resources/pods", own.has(corev1.ResourcePods)
	case kubelet.AspectReservations:
		tag, settled = "resources/memory", own.has(corev1.ResourceMemory)
	case kubelet.AspectDisks:
		tag, settled = "resources/ephemeral-storage", own.has(corev1.ResourceEphemeralStorage)
	case kubelet.AspectHugePages:
		settled = own.hasHugePages()
		problem.Fix = "add the tag " + TagPrefix + "resources/hugepages-2Mi or hugepages-1Gi, with the amount that a real node has"
	case kubelet.AspectEnclaves:
		settled = own.hasHugePages() && own.has(corev1.ResourceCPU)
		problem.Fix = "add the tags " + TagPrefix + "resources/cpu and resources/hugepages-1Gi or hugepages-2Mi, with the amounts that a real node has"
	}
	problem.Message = fmt.Sprintf("the user data of %s leaves %s unknown (%s: %s)", b.Ref.Name, unknown.Aspect, unknown.Source, unknown.Reason)
	problem.Fix = cmp.Or(problem.Fix, "write the setting out in the user data, or add the tag "+TagPrefix+tag)
	return problem, !settled
}

// contradictions finds tags that promise what real nodes will not have.
func (f *facts) contradictions(own hints) (problems []Problem) {
	derived := f.derive("")
	report := func(tag, says, source, has string) {
		problems = append(problems, Problem{
			Kind: ContradictingTag, Key: TagPrefix + tag,
			Message: fmt.Sprintf("tag %s%s says %q, but nodes will have %q (%s)", TagPrefix, tag, says, has, source),
			Fix:     "delete the tag, or correct whichever is wrong",
		})
	}
	f.applyNodegroup(derived)
	places := f.placeLabels("")
	for _, key := range slices.Sorted(maps.Keys(own.labels)) {
		label, set := derived.Labels[key]
		if _, isPlace := places[key]; set && label.Value != own.labels[key].Value && label.Source != sourceInTree && (!isPlace || len(f.zones) == 1) {
			report("label/"+key, own.labels[key].Value, label.Source, label.Value)
		}
	}
	for _, tagged := range own.taints {
		sameKey := slices.IndexFunc(derived.Taints, func(t Taint) bool { return t.Key == tagged.Key })
		if sameKey >= 0 && !slices.ContainsFunc(derived.Taints, func(t Taint) bool { return t.ToString() == tagged.ToString() }) {
			taint := derived.Taints[sameKey]
			report("taint/"+tagged.Key, taintTagValue(tagged.Taint), taint.Source, taintTagValue(taint.Taint))
		}
	}
	// Nominal sizes are the custom in tags, and are close enough.
	const tolerance = 1.1
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods, corev1.ResourceEphemeralStorage} {
		tagged, has := own.resources[name].Capacity, derived.Resources[name]
		certain := f.launches[0].isEKSLinux() && len(f.launches[0].kubelet.Unknowns) == 0 && !has.Capacity.IsZero()
		if certain && tagged.AsApproximateFloat64() > tolerance*has.Capacity.AsApproximateFloat64() {
			report("resources/"+string(name), tagged.String(), has.Total.Source, has.Capacity.String())
		}
	}
	return problems
}
