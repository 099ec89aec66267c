package userdata

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
)

// field is a set of settings. It is finer than Aspect, because a stronger
// source settles the doubt about just the setting that it replaces.
type field int

const (
	fieldLabels field = 1 << iota
	fieldTaints
	fieldMaxPods
	fieldPodsPerCore
	fieldReservedCPUs
	fieldKubeReserved
	fieldSystemReserved
	fieldEviction
	fieldDisks
	fieldExpression

	allFields    = fieldExpression - 1
	flagFields   = allFields &^ fieldDisks
	configFields = flagFields &^ fieldLabels
)

const (
	reasonComputed    = "computed at boot"
	reasonConditional = "depends on a condition decided at boot"
	reasonEdited      = "changed by a script"
	reasonInvalid     = "not a valid value"
	reasonUnreadable  = "cannot be read before boot"
)

// maxCPUs is the most that Linux supports.
const maxCPUs = 8192

func (f field) aspect() Aspect {
	switch f {
	case fieldLabels:
		return AspectLabels
	case fieldTaints:
		return AspectTaints
	case fieldMaxPods, fieldPodsPerCore, fieldExpression:
		return AspectMaxPods
	case fieldDisks:
		return AspectDisks
	default:
		return AspectReservations
	}
}

// mentioned returns the fields that text names, as flags, keys or variables.
func mentioned(text string) field {
	text = strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(text))
	text = strings.ReplaceAll(text, "reservedcgroup", "")
	var fields field
	for word, f := range map[string]field{
		"nodelabels": fieldLabels, "withtaints": fieldTaints, "nodetaints": fieldTaints,
		"maxpods": fieldMaxPods, "podspercore": fieldPodsPerCore,
		"reservedcpus": fieldReservedCPUs, "reservedsystemcpus": fieldReservedCPUs,
		"kubereserved": fieldKubeReserved, "toreserve": fieldKubeReserved, "systemreserved": fieldSystemReserved,
		"evictionhard": fieldEviction, "memory.available": fieldEviction, "nodefs.available": fieldEviction,
		"localdisks": fieldDisks,
	} {
		if strings.Contains(text, word) {
			fields |= f
		}
	}
	return fields
}

// kubelet gathers settings from sources applied weakest first.
type kubelet struct {
	Settings
	doubts      map[field]Unknown
	labelDoubts map[string]Unknown
	// flagged holds the maps that a flag has already replaced.
	flagged field
}

func newKubelet(family Family) *kubelet {
	return &kubelet{Settings: Settings{Family: family}, doubts: map[field]Unknown{}, labelDoubts: map[string]Unknown{}}
}

func (k *kubelet) settings() Settings {
	// A map that is only partly known must not zero the defaults of the rest.
	for f, replacedBy := range k.replacements() {
		if _, doubted := k.doubts[f]; doubted {
			*replacedBy = ""
		}
	}
	s := k.Settings
	s.Unknowns = sortUnknowns(slices.AppendSeq(slices.Collect(maps.Values(k.doubts)), maps.Values(k.labelDoubts)))
	return s
}

func sortUnknowns(unknowns []Unknown) []Unknown {
	slices.SortFunc(unknowns, func(a, b Unknown) int {
		return cmp.Or(cmp.Compare(a.Aspect, b.Aspect), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Reason, b.Reason))
	})
	return slices.Compact(unknowns)
}

func (k *kubelet) doubt(fields field, source, reason string) {
	for f := fieldLabels; f <= fieldExpression; f <<= 1 {
		if fields&f != 0 {
			k.doubts[f] = Unknown{Aspect: f.aspect(), Source: source, Reason: reason}
		}
	}
}

// reject doubts a field because the texts given for it cannot be used.
func (k *kubelet) reject(f field, source string, texts ...string) {
	k.doubt(f, source, reasonFor(texts...))
}

func reasonFor(texts ...string) string {
	if isKnown(texts...) {
		return reasonInvalid
	}
	return reasonComputed
}

// reset returns fields to the family's defaults and settles their doubts.
func (k *kubelet) reset(fields field) {
	maps.DeleteFunc(k.doubts, func(f field, _ Unknown) bool { return fields&f != 0 })
	for f, number := range k.numbers() {
		if fields&f != 0 {
			*number = Sourced[int64]{}
		}
	}
	if fields&fieldTaints != 0 {
		k.Taints = nil
	}
	if fields&fieldKubeReserved != 0 {
		k.KubeReserved = Overrides[corev1.ResourceName, resource.Quantity]{}
	}
	if fields&fieldSystemReserved != 0 {
		k.SystemReserved = Overrides[corev1.ResourceName, resource.Quantity]{}
	}
	if fields&fieldEviction != 0 {
		k.EvictionHard = Overrides[Signal, Threshold]{}
	}
}

func (k *kubelet) numbers() map[field]*Sourced[int64] {
	return map[field]*Sourced[int64]{fieldMaxPods: &k.MaxPods, fieldPodsPerCore: &k.PodsPerCore, fieldReservedCPUs: &k.ReservedCPUs}
}

func (k *kubelet) replacements() map[field]*string {
	return map[field]*string{
		fieldKubeReserved:   &k.KubeReserved.ReplacedBy,
		fieldSystemReserved: &k.SystemReserved.ReplacedBy,
		fieldEviction:       &k.EvictionHard.ReplacedBy,
	}
}

// replaceMap discards the family's whole map.
func (k *kubelet) replaceMap(f field, source string) {
	k.reset(f)
	*k.replacements()[f] = source
}

func (k *kubelet) setLabel(key, value, source string) {
	switch {
	case len(validation.IsQualifiedName(key)) > 0:
		k.reject(fieldLabels, source, key)
	case len(validation.IsValidLabelValue(value)) > 0:
		delete(k.Labels, key)
		k.labelDoubts[key] = Unknown{AspectLabelValue, key, source, reasonFor(value)}
	default:
		delete(k.labelDoubts, key)
		put(&k.Labels, key, Sourced[string]{value, source})
	}
}

func (k *kubelet) addTaint(key, value, effect, source string) {
	taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	if len(validation.IsQualifiedName(key)) > 0 || len(validation.IsValidLabelValue(value)) > 0 || !slices.Contains(effects, taint.Effect) {
		k.reject(fieldTaints, source, key, value, effect)
		return
	}
	k.Taints = append(k.Taints, Sourced[corev1.Taint]{taint, source})
}

// setNumber sets max pods, pods per core or, from a CPU list, the reserved CPUs.
func (k *kubelet) setNumber(f field, text, source string) {
	k.reset(f)
	number, err := strconv.ParseInt(strings.TrimSpace(text), 0, 32)
	ok := err == nil && (number > 0 || number == 0 && f == fieldPodsPerCore)
	if f == fieldReservedCPUs {
		number, ok = countCPUs(text)
	}
	if !ok {
		k.reject(f, source, text)
		return
	}
	*k.numbers()[f] = Sourced[int64]{number, source}
}

// countCPUs returns the size of a set such as "0-3,8".
func countCPUs(list string) (int64, bool) {
	var spans [][2]int
	for _, span := range commaList(list) {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(to)
		if errFirst != nil || errLast != nil || first > last || last >= maxCPUs {
			return 0, false
		}
		spans = append(spans, [2]int{first, last + 1})
	}
	slices.SortFunc(spans, func(a, b [2]int) int { return a[0] - b[0] })
	count, end := 0, 0
	for _, span := range spans {
		count += max(0, span[1]-max(end, span[0]))
		end = max(end, span[1])
	}
	return int64(count), true
}

// setEntry sets one key of a reservation or of the eviction thresholds.
func (k *kubelet) setEntry(f field, key, text, source string) {
	text = strings.TrimSpace(text)
	ok := isKnown(key)
	switch name, signal := corev1.ResourceName(key), Signal(key); {
	case f == fieldEviction && (signal == SignalMemory || signal == SignalNodeFS):
		var threshold Threshold
		delete(k.EvictionHard.Values, signal)
		if threshold, ok = parseThreshold(text); ok {
			put(&k.EvictionHard.Values, signal, Sourced[Threshold]{threshold, source})
		}
	case f != fieldEviction && (name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage):
		reserved := &k.KubeReserved
		if f == fieldSystemReserved {
			reserved = &k.SystemReserved
		}
		var quantity resource.Quantity
		delete(reserved.Values, name)
		if quantity, ok = parseQuantity(text); ok {
			put(&reserved.Values, name, Sourced[resource.Quantity]{quantity, source})
		}
	case text == "":
		ok = false
	}
	if !ok {
		k.reject(f, source, key, text)
	}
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

func (k *kubelet) setDisks(text, source string) {
	k.reset(fieldDisks)
	k.LocalDisks = Sourced[DiskStrategy]{}
	for _, strategy := range []DiskStrategy{DisksRAID0, DisksRAID10, DisksMount} {
		if strings.EqualFold(text, string(strategy)) {
			k.LocalDisks = Sourced[DiskStrategy]{strategy, source}
			return
		}
	}
	if text != "" && text != "none" {
		k.reject(fieldDisks, source, text)
	}
}

func (k *kubelet) setExpression(text, source string) {
	k.reset(fieldExpression)
	if k.MaxPodsExpression = parseExpression(text, source); k.MaxPodsExpression == nil {
		k.doubt(fieldExpression, source, "not integer arithmetic on the three known variables")
	}
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
