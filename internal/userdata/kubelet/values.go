package kubelet

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/asgprovider/asg-provider/internal/userdata/script"
)

// maxCPUs is the most that Linux supports.
const maxCPUs = 8192

// Settings parses what has been gathered. What does not parse becomes unknown.
func (o *Options) Settings() Settings {
	s := Settings{Family: o.Family, Labels: map[string]Sourced[string]{}}
	for field, entries := range o.values {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if text := entries[key]; !s.parse(field, key, text) {
				o.Doubt(field, text.Source, reasonFor(key+text.Value))
			}
		}
	}
	for field, replacedBy := range map[Field]*string{KubeReserved: &s.KubeReserved.ReplacedBy, SystemReserved: &s.SystemReserved.ReplacedBy, EvictionHard: &s.EvictionHard.ReplacedBy} {
		// A map that is only partly known must not zero the defaults of the rest.
		if _, doubted := o.doubts[field]; !doubted {
			*replacedBy = o.values[field][""].Source
		}
	}
	s.Unknowns = slices.Compact(slices.SortedFunc(slices.Values(slices.AppendSeq(s.Unknowns, maps.Values(o.doubts))), func(a, b Unknown) int {
		return cmp.Or(cmp.Compare(a.Aspect, b.Aspect), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Reason, b.Reason))
	}))
	return s
}

func reasonFor(text string) string {
	if script.Known(text) {
		return "not a valid value"
	}
	return ReasonComputed
}

func (s *Settings) parse(field Field, key string, text Sourced[string]) (ok bool) {
	number, err := strconv.ParseInt(text.Value, 0, 32)
	switch name, signal := corev1.ResourceName(key), Signal(key); field {
	case Labels:
		ok = len(validation.IsQualifiedName(key)) == 0
		if ok && len(validation.IsValidLabelValue(text.Value)) == 0 {
			s.Labels[key] = text
		} else if ok {
			s.Unknowns = append(s.Unknowns, Unknown{AspectLabelValue, key, text.Source, reasonFor(text.Value)})
		}
		return ok
	case Taints:
		taint, ok := parseTaint(key)
		if ok {
			s.Taints = append(s.Taints, Sourced[corev1.Taint]{taint, text.Source})
		}
		return ok
	case MaxPods:
		return s.MaxPods.accept(number, text.Source, err == nil && number > 0)
	case PodsPerCore:
		return s.PodsPerCore.accept(number, text.Source, err == nil && number >= 0)
	case HugePages:
		return s.HugePages.accept(number, text.Source, err == nil && number >= 0)
	case ReservedCPUs:
		number, ok = countCPUs(text.Value)
		return s.ReservedCPUs.accept(number, text.Source, ok)
	case SkipENIMaxPods:
		return s.SkipENIMaxPods.accept(true, text.Source, true)
	case MaxPodsExpression:
		s.MaxPodsExpression = parseExpression(text.Value, text.Source)
		return s.MaxPodsExpression != nil
	case LocalDisks:
		strategy := map[string]DiskStrategy{"raid0": DisksRAID0, "raid10": DisksRAID10, "mount": DisksMount}[strings.ToLower(text.Value)]
		return s.LocalDisks.accept(strategy, text.Source, strategy != "") || text.Value == "" || text.Value == "none"
	case EvictionHard:
		if threshold, ok := parseThreshold(text.Value); signal == SignalMemory || signal == SignalNodeFS {
			return s.EvictionHard.accept(signal, threshold, text.Source, ok)
		}
	case KubeReserved, SystemReserved:
		reserved := map[Field]*Overrides[corev1.ResourceName, resource.Quantity]{KubeReserved: &s.KubeReserved, SystemReserved: &s.SystemReserved}[field]
		if quantity, ok := parseQuantity(text.Value); name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
			return reserved.accept(name, quantity, text.Source, ok)
		}
	}
	return script.Known(key) && (key == "" || text.Value != "") // a key that does not shape the Node
}

func (s *Sourced[T]) accept(value T, source string, valid bool) bool {
	if valid {
		*s = Sourced[T]{value, source}
	}
	return valid
}

func (o *Overrides[K, V]) accept(key K, value V, source string, valid bool) bool {
	if valid {
		o.Values = maps.Collect(maps.All(o.Values))
		o.Values[key] = Sourced[V]{value, source}
	}
	return valid
}

func parseTaint(text string) (corev1.Taint, bool) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	return taint, len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) == 0 && slices.Contains(effects, taint.Effect)
}

// countCPUs returns the size of a set such as "0-3,8".
func countCPUs(list string) (int64, bool) {
	cpus := map[int]bool{}
	for i, span := range strings.FieldsFunc(list, func(char rune) bool { return char == ',' || char == ' ' }) {
		from, to, _ := strings.Cut(span, "-")
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(cmp.Or(to, from))
		if errFirst != nil || errLast != nil || first > last || last >= maxCPUs || i > 256 {
			return 0, false
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus[cpu] = true
		}
	}
	return int64(len(cpus)), true
}

func parseQuantity(text string) (resource.Quantity, bool) {
	// The library takes minutes over an exponent of many digits.
	if i := strings.IndexAny(text, "eE"); len(text) > 32 || i >= 0 && len(text)-i > 4 {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil && quantity.Sign() >= 0 && quantity.CmpInt64(1<<60) < 0
}

func parseThreshold(text string) (Threshold, bool) {
	if text == "100%" { // the kubelet's way to switch a signal off, like 0%
		return Threshold{}, true
	}
	if number, isShare := strings.CutSuffix(text, "%"); isShare {
		percent, err := strconv.ParseFloat(number, 32)
		return Threshold{Fraction: float32(percent) / 100}, err == nil && percent >= 0 && percent <= 100
	}
	quantity, ok := parseQuantity(text)
	return Threshold{Bytes: quantity.Value()}, ok
}
