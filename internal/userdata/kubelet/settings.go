// Package kubelet holds the kubelet's settings that shape a Node, and applies
// the precedence between its configuration files and flags.
package kubelet

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Family is the way a machine joins its cluster, which decides its defaults.
type Family string

// The families that user data can reveal.
const (
	// FamilyUnknown means that no known bootstrap was found.
	FamilyUnknown Family = ""
	// FamilyAL2023 is any image that reads a NodeConfig with nodeadm.
	FamilyAL2023 Family = "AL2023"
	// FamilyAL2 is any image that runs bootstrap.sh, so also Ubuntu for EKS.
	FamilyAL2          Family = "AL2"
	FamilyBottlerocket Family = "Bottlerocket"
	FamilyWindows      Family = "Windows"
	// FamilyKops keeps its kubelet settings outside the user data.
	FamilyKops Family = "kops"
	// FamilyKubeadm includes Cluster API.
	FamilyKubeadm Family = "kubeadm"
	FamilyRancher Family = "k3s or RKE2"
	FamilyTalos   Family = "Talos"
	// FamilyPlain is a kubelet whose whole command line is in the user data.
	FamilyPlain Family = "kubelet"
)

// Settings is what user data changes about a kubelet, with the kubelet's own
// precedence (base file, drop-ins, flags) already applied. The family's
// defaults are not included: a zero field means "as the image has it".
type Settings struct {
	Family Family

	// Labels holds the node labels whose key and value are both known.
	Labels map[string]Sourced[string]
	// Taints holds the taints that the node registers with, sorted,
	// including start-up taints that something removes later.
	Taints []Sourced[corev1.Taint]

	// MaxPods is an explicit, positive pod limit. It wins over
	// MaxPodsExpression and SkipENIMaxPods.
	MaxPods Sourced[int64]
	// MaxPodsExpression is AL2023's formula, or nil. Its result sizes the
	// default memory reservation, and is the pod limit unless MaxPods is set.
	MaxPodsExpression *Expression
	// SkipENIMaxPods is true after `--use-max-pods false`: without MaxPods, the
	// kubelet's 110 applies instead of the limit from network interfaces.
	SkipENIMaxPods Sourced[bool]
	// PodsPerCore, when positive, caps pods at this number times the CPUs.
	PodsPerCore Sourced[int64]

	// ReservedCPUs is the size of the reserved CPU set. When positive, it
	// replaces the CPU of both KubeReserved and SystemReserved.
	ReservedCPUs   Sourced[int64]
	KubeReserved   Overrides[corev1.ResourceName, resource.Quantity]
	SystemReserved Overrides[corev1.ResourceName, resource.Quantity]
	// EvictionHard holds the two signals that lower allocatable.
	EvictionHard Overrides[Signal, Threshold]

	// LocalDisks says what becomes of NVMe instance-store disks.
	LocalDisks Sourced[DiskStrategy]

	// HugePages is the number of 2 MiB pages that the kernel sets aside.
	HugePages Sourced[int64]

	// Unknowns lists what reading alone cannot tell. The other fields still
	// hold everything that is known.
	Unknowns []Unknown
}

// Sourced is a value and the place that set it.
type Sourced[T any] struct {
	Value T
	// Source is a short description such as "NodeConfig kubelet.flags". It is
	// empty when user data does not set the value.
	Source string
}

// IsSet reports whether user data sets the value.
func (s Sourced[T]) IsSet() bool { return s.Source != "" }

// Overrides changes one of the kubelet's maps.
type Overrides[K comparable, V any] struct {
	Values map[K]Sourced[V]
	// ReplacedBy names the place that discarded the family's whole map, so that
	// keys missing from Values are zero. When it is empty, they keep their
	// defaults.
	ReplacedBy string
}

// Lookup returns what user data makes of key, which is the zero V for a key
// dropped with the whole map. It returns false if the family's default stands.
func (o Overrides[K, V]) Lookup(key K) (Sourced[V], bool) {
	if value, ok := o.Values[key]; ok {
		return value, true
	}
	return Sourced[V]{Source: o.ReplacedBy}, o.ReplacedBy != ""
}

// Signal is a kubelet eviction signal.
type Signal string

// The signals whose hard thresholds are subtracted from allocatable.
const (
	SignalMemory Signal = "memory.available"
	SignalNodeFS Signal = "nodefs.available"
)

// Threshold is an eviction threshold: an amount, or a share of capacity. The
// zero Threshold holds nothing back.
type Threshold struct {
	Bytes int64
	// Fraction is between 0 and 1, in 32 bits as the kubelet keeps it.
	Fraction float32
}

// Of returns the bytes held back from a capacity, rounded as by the kubelet.
func (t Threshold) Of(capacity int64) int64 {
	return t.Bytes + int64(float64(capacity)*float64(t.Fraction))
}

// DiskStrategy is a use of instance-store disks.
type DiskStrategy string

// The uses of instance-store disks.
const (
	// DisksUnused leaves the disks alone.
	DisksUnused DiskStrategy = ""
	// DisksRAID0 puts the kubelet's directory on all disks, striped.
	DisksRAID0 DiskStrategy = "RAID0"
	// DisksRAID10 puts it on half their space, and needs four disks.
	DisksRAID10 DiskStrategy = "RAID10"
	// DisksMount uses the disks but leaves the kubelet on its EBS volume.
	DisksMount DiskStrategy = "Mount"
)

// Aspect is a part of the Node that an [Unknown] puts in doubt.
type Aspect string

// The aspects of a Node that user data may leave open.
const (
	// AspectLabels means that any label may be missing from Settings.Labels.
	AspectLabels Aspect = "labels"
	// AspectLabelValue means that only the label named by Unknown.Key is left
	// out, because its value or its presence is decided at boot.
	AspectLabelValue Aspect = "label value"
	// AspectTaints means that taints may be missing from Settings.Taints.
	AspectTaints Aspect = "taints"
	// AspectMaxPods covers the pod limit, its expression and pods per core.
	AspectMaxPods Aspect = "max pods"
	// AspectReservations covers reserved resources, reserved CPUs and eviction.
	AspectReservations Aspect = "reservations"
	// AspectDisks covers the use of instance-store disks.
	AspectDisks Aspect = "disks"
	// AspectHugePages covers huge pages of any size, and the memory that they take.
	AspectHugePages Aspect = "huge pages"
	// AspectEnclaves covers the CPUs and huge pages that Nitro Enclaves take.
	AspectEnclaves Aspect = "the share of Nitro Enclaves"
)

// Unknown is something that user data decides only when the machine boots.
type Unknown struct {
	Aspect Aspect
	// Key is a valid label key for AspectLabelValue, and otherwise empty.
	Key string
	// Source is the place, as in [Sourced].
	Source string
	// Reason is a short phrase such as "computed at boot".
	Reason string
}

// Doubts reports whether any unknown concerns the aspect.
func (s Settings) Doubts(aspect Aspect) bool {
	return slices.ContainsFunc(s.Unknowns, func(u Unknown) bool { return u.Aspect == aspect })
}
