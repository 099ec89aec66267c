package templates

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/userdata/kubelet"
)

// TagPrefix starts the tags that describe a group's nodes.
const TagPrefix = "k8s.io/cluster-autoscaler/node-template/"

const (
	sectionLabel     = "label"
	sectionTaint     = "taint"
	sectionResources = "resources"
	sectionOptions   = "autoscaling-options"
)

var (
	// templateTag is not anchored, because the in-tree provider's test is not.
	templateTag = regexp.MustCompile(`(?is)k8s\.io\s*/\s*cluster[-_]autoscaler\s*/\s*node[-_]templates?\s*/([^/]*)/?(.*)`)
	lookalike   = regexp.MustCompile(`(?i)node[-_ ]?templates?\s*/|autoscaler\s*/\s*(label|taint|resource|autoscaling-option)s?\s*/`)
	sections    = map[string]string{
		"label": sectionLabel, "taint": sectionTaint, "resource": sectionResources, "autoscalingoption": sectionOptions, "option": sectionOptions,
	}
)

// hints is what node-template tags say.
type hints struct {
	labels    map[string]Label
	taints    []Taint
	resources map[corev1.ResourceName]Resource
	// options is nil unless a tag sets one.
	options  *Options
	problems []Problem
}

func (h hints) has(name corev1.ResourceName) bool {
	_, found := h.resources[name]
	return found
}

func (h hints) hasHugePages() bool {
	return h.has(corev1.ResourceHugePagesPrefix+"2Mi") || h.has(corev1.ResourceHugePagesPrefix+"1Gi")
}

// hint is one tag, understood. key and value are its usual spelling.
type hint struct {
	key, value string
	apply      func(h *hints, source string)
}

// tagSet is a group's tags in AWS, and those that the tags file adds.
type tagSet struct {
	real, fromFile map[string]string
	fileSource     string
}

func tagsOf(group *awsapi.Group) tagSet {
	return tagSet{group.Tags, group.FileTags, "tags file " + group.TagsFile}
}

// hints reads the file's tags last, so that they win over any spelling in AWS.
func (t tagSet) hints() hints {
	kept := maps.Clone(t.real)
	for key := range t.fromFile {
		delete(kept, key)
	}
	h := readHints(kept, "tag")
	h.read(t.fromFile, t.fileSource)
	return h
}

// UsualTag gives the usual spelling of a node-template tag, or says why it
// would have no effect. Other tags are returned as they are.
func UsualTag(key, value string) (usualKey, usualValue string, err error) {
	parsed, isHint, err := parseTag(key, value)
	if !isHint {
		return key, value, nil
	}
	return parsed.key, parsed.value, err
}

func parseTag(key, value string) (parsed hint, isHint bool, err error) {
	if match := templateTag.FindStringSubmatch(key); match != nil {
		parsed, err = parseHint(match[1], strings.TrimSpace(match[2]), strings.TrimSpace(value))
		return parsed, true, err
	}
	if lookalike.MatchString(key) {
		return hint{}, true, errors.New("its key does not start with " + TagPrefix)
	}
	return hint{}, false, nil
}

func readHints(tags map[string]string, source string) hints {
	h := hints{labels: map[string]Label{}, resources: map[corev1.ResourceName]Resource{}}
	h.read(tags, source)
	return h
}

// read understands tags as people type them, and reports the rest.
func (h *hints) read(tags map[string]string, source string) {
	understood := map[string]hint{}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		parsed, isHint, err := parseTag(key, tags[key])
		if !isHint {
			continue
		}
		// Of two spellings, the usual one wins, as the in-tree provider sees only it.
		_, hasUsual := tags[parsed.key]
		earlier, repeated := understood[parsed.key]
		switch {
		case err != nil:
			h.reject(key, source, err)
		case key != parsed.key && hasUsual, repeated && earlier.value != parsed.value:
			h.reject(key, source, errors.New("another tag already sets "+parsed.key))
		default:
			understood[parsed.key] = parsed
			parsed.apply(h, source)
			if key != parsed.key || tags[key] != parsed.value {
				h.problems = append(h.problems, Problem{
					Kind: NearMissTag, Key: key, Message: fmt.Sprintf("%s %q is understood here, but the in-tree provider would miss or misread it", source, key),
					Fix: fmt.Sprintf("write it as %s=%s", parsed.key, parsed.value),
				})
			}
		}
	}
}

func (h *hints) reject(key, source string, cause error) {
	h.problems = append(h.problems, Problem{
		Kind: UnreadableTag, Key: key, Message: fmt.Sprintf("%s %q has no effect: %s", source, key, cause), Fix: "correct or delete the tag",
		Incomplete: strings.Contains(strings.ToLower(key), "/taint"),
	})
}

func parseHint(section, name, value string) (parsed hint, err error) {
	section = sections[strings.TrimSuffix(squash(section), "s")]
	// Kubernetes allows only lower case in the part before the slash.
	if domain, rest, qualified := strings.Cut(name, "/"); qualified {
		name = strings.ToLower(strings.TrimSpace(domain)) + "/" + strings.TrimSpace(rest)
	}
	switch {
	case section == "":
		return hint{}, errors.New("after node-template/ must come label/, taint/, resources/ or autoscaling-options/")
	case section == sectionOptions:
		parsed, err = parseOption(name, value)
	case !isLabel(name, ""):
		return hint{}, fmt.Errorf("%q is not a valid Kubernetes name", name)
	case section == sectionLabel:
		parsed, err = parseLabel(name, value)
	case section == sectionTaint:
		parsed, err = parseTaint(name, value)
	default:
		parsed, err = parseResource(name, value)
	}
	parsed.key = TagPrefix + section + "/" + parsed.key
	return parsed, err
}

// squash drops what varies in the spelling of a keyword.
func squash(word string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(word), func(r rune) bool { return strings.ContainsRune("-_ \t\r\n", r) }), "")
}

func isLabel(key, value string) bool {
	return len(content.IsLabelKey(key))+len(content.IsLabelValue(value)) == 0
}

func parseLabel(key, value string) (hint, error) {
	if !isLabel(key, value) {
		return hint{}, fmt.Errorf("%q is not a valid label value", value)
	}
	return hint{key, value, func(h *hints, source string) { h.labels[key] = Label{Value: value, Source: source} }}, nil
}

func parseTaint(key, text string) (hint, error) {
	colon := strings.LastIndex(text, ":")
	effect, known := parseEffect(text[colon+1:])
	value := strings.TrimSpace(strings.TrimPrefix(text[:max(0, colon)], key+"="))
	if !known || !isLabel(key, value) {
		return hint{}, fmt.Errorf("%q is not VALUE:EFFECT, with the effect NoSchedule, PreferNoSchedule or NoExecute", text)
	}
	taint := corev1.Taint{Key: key, Value: value, Effect: effect}
	return hint{key, taintTagValue(taint), func(h *hints, source string) {
		h.taints = append(slices.DeleteFunc(h.taints, func(t Taint) bool { return t.Key == key }), Taint{taint, source})
	}}, nil
}

func taintTagValue(taint corev1.Taint) string { return taint.Value + ":" + string(taint.Effect) }

func parseEffect(text string) (corev1.TaintEffect, bool) {
	for _, effect := range []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute} {
		if squash(text) == squash(string(effect)) {
			return effect, true
		}
	}
	return "", false
}

// hintTags writes as tags what a provider that reads no user data must be told.
func (f *facts) hintTags() map[string]string {
	p := f.derive("")
	f.applyNodegroup(p)
	tags := map[string]string{}
	for key, label := range p.Labels {
		if !label.standard && !f.doubts(kubelet.AspectLabels) {
			tags[TagPrefix+sectionLabel+"/"+key] = label.Value
		}
	}
	for _, taint := range p.Taints {
		if !f.doubts(kubelet.AspectTaints) {
			tags[TagPrefix+sectionTaint+"/"+taint.Key] = taintTagValue(taint.Taint)
		}
	}
	for name, r := range p.Resources {
		standard := name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == ResourceNVIDIA
		if !standard && !r.Allocatable.IsZero() && !f.guesses(name) {
			tags[TagPrefix+sectionResources+"/"+string(name)] = r.Allocatable.String()
		}
	}
	return tags
}

// doubts reports whether user data leaves the aspect open. A tag would pass for
// the whole truth about it, so none is offered.
func (f *facts) doubts(aspect kubelet.Aspect) bool {
	return slices.ContainsFunc(f.launches, func(l launch) bool { return l.doubts(aspect) })
}

// guesses reports whether the amount of a resource rests on an assumption.
func (f *facts) guesses(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourcePods:
		return f.doubts(kubelet.AspectMaxPods) || slices.ContainsFunc(f.launches, func(l launch) bool { return !l.isEKSLinux() && !l.kubelet.MaxPods.IsSet() })
	case corev1.ResourceHugePagesPrefix + "2Mi":
		return f.doubts(kubelet.AspectHugePages) || f.doubts(kubelet.AspectEnclaves)
	case corev1.ResourceEphemeralStorage:
		return f.doubts(kubelet.AspectDisks) || f.doubts(kubelet.AspectReservations) ||
			slices.ContainsFunc(f.launches, func(l launch) bool { return l.image == nil || !l.isEKSLinux() && l.family != kubelet.FamilyWindows })
	}
	return false
}
