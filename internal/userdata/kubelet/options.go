package kubelet

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/asgprovider/asg-provider/internal/userdata/script"
)

// Field is a set of settings. It is finer than Aspect, because a stronger
// source settles the doubt about just the setting that it replaces.
type Field int

// The settings that user data may change.
const (
	Labels Field = 1 << iota
	Taints
	MaxPods
	PodsPerCore
	ReservedCPUs
	KubeReserved
	SystemReserved
	EvictionHard
	LocalDisks
	MaxPodsExpression
	SkipENIMaxPods
	HugePages
	Enclaves

	AllFields    = MaxPodsExpression - 1
	FlagFields   = AllFields &^ LocalDisks
	ConfigFields = FlagFields &^ Labels
	// KernelFields take memory before the kubelet sees it. Few machines use them,
	// so they are in doubt only where user data names them.
	KernelFields = HugePages | Enclaves
)

// Reasons for an [Unknown].
const (
	ReasonComputed    = "computed at boot"
	ReasonConditional = "depends on a condition decided at boot"
	ReasonEdited      = "changed by a script"
	ReasonUnreadable  = "cannot be read before boot"
)

var fieldWords = map[string]Field{
	"nodelabel": Labels, "withtaints": Taints, "nodetaint": Taints, "maxpods": MaxPods, "podspercore": PodsPerCore,
	"reservedcpus": ReservedCPUs, "reservedsystemcpus": ReservedCPUs, "kubereserved": KubeReserved, "toreserve": KubeReserved,
	"systemreserved": SystemReserved, "evictionhard": EvictionHard, "memory.available": EvictionHard, "nodefs.available": EvictionHard,
	"localdisks":  LocalDisks,
	"nrhugepages": HugePages, "hugepages=": HugePages, "hugepages =": HugePages, "hugepagesz": HugePages, "hugeadm": HugePages,
	"enclavesallocator": Enclaves, "enclaves/allocator": Enclaves,
}

var (
	separators = strings.NewReplacer("-", "", "_", "")
	lookalikes = strings.NewReplacer("reservedcgroup", "", "transparenthugepage", "")
)

// Mentioned returns the fields that text names, as flags, keys or variables.
func Mentioned(text string) (fields Field) {
	text = lookalikes.Replace(separators.Replace(strings.ToLower(text)))
	for word, field := range fieldWords {
		if strings.Contains(text, word) {
			fields |= field
		}
	}
	return fields
}

// Options gathers settings as text, from sources applied weakest first.
type Options struct {
	Family Family
	// values has a field's own value under the key "". For a map, that entry
	// records that the family's defaults are discarded.
	values map[Field]map[string]Sourced[string]
	doubts map[Field]Unknown
	// flagged holds the fields that a flag has set.
	flagged Field
}

// NewOptions starts from a family's defaults.
func NewOptions(family Family) *Options {
	return &Options{Family: family, values: map[Field]map[string]Sourced[string]{}, doubts: map[Field]Unknown{}}
}

// Set gives a field its whole value, which settles any doubt about it. For a
// map or for taints the value is empty, and entries are added afterwards.
func (o *Options) Set(field Field, value, source string) {
	delete(o.values, field)
	delete(o.doubts, field)
	if field != Taints {
		o.put(field, "", value, source)
	}
}

// Add sets one key of a map. A taint is a key, written "key=value:Effect".
func (o *Options) Add(field Field, key, value, source string) {
	key = strings.TrimSpace(key)
	if key != "" {
		o.put(field, key, value, source)
	}
}

func (o *Options) put(field Field, key, value, source string) {
	if o.values[field] == nil {
		o.values[field] = map[string]Sourced[string]{}
	}
	o.values[field][key] = Sourced[string]{strings.TrimSpace(value), source}
}

var aspects = map[Field]Aspect{
	Labels: AspectLabels, Taints: AspectTaints, LocalDisks: AspectDisks, HugePages: AspectHugePages, Enclaves: AspectEnclaves,
	MaxPods: AspectMaxPods, PodsPerCore: AspectMaxPods, MaxPodsExpression: AspectMaxPods, SkipENIMaxPods: AspectMaxPods,
	ReservedCPUs: AspectReservations, KubeReserved: AspectReservations, SystemReserved: AspectReservations, EvictionHard: AspectReservations,
}

// Doubt records that the fields may differ from what has been gathered.
func (o *Options) Doubt(fields Field, source, reason string) {
	for field, aspect := range aspects {
		if fields&field != 0 {
			o.doubts[field] = Unknown{Aspect: aspect, Source: source, Reason: reason}
		}
	}
}

// Intersect keeps, of the given fields, what another possible outcome shares,
// and doubts the rest.
func (o *Options) Intersect(other *Options, fields Field, reason string) {
	if o.Family != other.Family {
		o.Family = FamilyUnknown
	}
	for field, doubt := range other.doubts {
		o.Doubt(field&fields, doubt.Source, doubt.Reason)
	}
	for field := range aspects {
		ours, theirs := o.values[field], other.values[field]
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(ours)), maps.Keys(theirs)) {
			switch a, b := ours[key], theirs[key]; {
			case field&fields == 0 || a.Value == b.Value && a.IsSet() == b.IsSet():
			case field == Labels && reason == ReasonConditional:
				o.put(field, key, script.Unknown, cmp.Or(a.Source, b.Source))
			default:
				delete(ours, key)
				o.Doubt(field, "script", reason)
			}
		}
	}
}
