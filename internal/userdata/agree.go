package userdata

import (
	"cmp"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// agree keeps what two possible outcomes share, and doubts the rest.
func agree(a, b Settings) Settings {
	const source = "script"
	k := newKubelet(cmp.Or(a.Family, b.Family))
	require := func(f field, same bool) {
		if !same {
			k.doubt(f, source, reasonConditional)
		}
	}
	require(allFields, a.Family == b.Family)

	k.Labels = sharedEntries(a.Labels, b.Labels, func(x, y string) bool { return x == y })
	for _, labels := range []map[string]Sourced[string]{a.Labels, b.Labels} {
		for key := range labels {
			if _, shared := k.Labels[key]; !shared {
				k.labelDoubts[key] = Unknown{AspectLabelValue, key, source, reasonConditional}
			}
		}
	}
	inB := map[corev1.Taint]bool{}
	for _, taint := range b.Taints {
		inB[taint.Value] = true
	}
	for _, taint := range a.Taints {
		if inB[taint.Value] {
			k.Taints = append(k.Taints, taint)
		}
	}
	require(fieldTaints, len(k.Taints) == len(a.Taints) && len(k.Taints) == len(b.Taints))

	require(fieldMaxPods, share(&k.MaxPods, a.MaxPods, b.MaxPods))
	require(fieldMaxPods, share(&k.SkipENIMaxPods, a.SkipENIMaxPods, b.SkipENIMaxPods) || k.MaxPods.IsSet())
	require(fieldPodsPerCore, share(&k.PodsPerCore, a.PodsPerCore, b.PodsPerCore))
	require(fieldReservedCPUs, share(&k.ReservedCPUs, a.ReservedCPUs, b.ReservedCPUs))
	require(fieldDisks, share(&k.LocalDisks, a.LocalDisks, b.LocalDisks))
	if reflect.DeepEqual(a.MaxPodsExpression, b.MaxPodsExpression) {
		k.MaxPodsExpression = a.MaxPodsExpression
	} else {
		require(fieldExpression, false)
	}
	require(fieldKubeReserved, shareMap(&k.KubeReserved, a.KubeReserved, b.KubeReserved, resource.Quantity.Equal))
	require(fieldSystemReserved, shareMap(&k.SystemReserved, a.SystemReserved, b.SystemReserved, resource.Quantity.Equal))
	require(fieldEviction, shareMap(&k.EvictionHard, a.EvictionHard, b.EvictionHard, func(x, y Threshold) bool { return x == y }))

	s := k.settings()
	s.Unknowns = sortUnknowns(slices.Concat(s.Unknowns, a.Unknowns, b.Unknowns))
	return s
}

func share[T comparable](into *Sourced[T], a, b Sourced[T]) bool {
	if a.Value == b.Value {
		*into = a
	}
	return a.Value == b.Value
}

func shareMap[K comparable, V any](into *Overrides[K, V], a, b Overrides[K, V], equal func(V, V) bool) bool {
	*into = Overrides[K, V]{sharedEntries(a.Values, b.Values, equal), a.ReplacedBy}
	return len(into.Values) == len(a.Values) && len(into.Values) == len(b.Values) && (a.ReplacedBy == "") == (b.ReplacedBy == "")
}

func sharedEntries[K comparable, V any](a, b map[K]Sourced[V], equal func(V, V) bool) map[K]Sourced[V] {
	var shared map[K]Sourced[V]
	for key, x := range a {
		if y, ok := b[key]; ok && equal(x.Value, y.Value) {
			put(&shared, key, x)
		}
	}
	return shared
}
