// Package memory predicts how much of an instance's nominal memory its kernel
// reports as MemTotal, which becomes the Node's memory capacity.
package memory

import (
	"math"
	"strings"
)

const (
	// The margin covers kernels that the measurements did not include.
	marginMiB   = 8
	marginShare = 0.001

	// An x86 kernel that has memory beyond the reach of 32-bit devices sets
	// some aside for their bounce buffers, which puts a step in the line.
	stepAboveMiB = 3072
)

// Line is the memory that a family loses: a fixed part, a share of nominal, and
// a step that its smallest sizes are spared.
type Line struct{ FixedMiB, Share, StepMiB float64 }

// SeenMiB is the memory that the line leaves, before any margin.
func (l Line) SeenMiB(nominalMiB float64) float64 {
	seen := nominalMiB - l.FixedMiB - l.Share*nominalMiB
	if nominalMiB > stepAboveMiB {
		seen -= l.StepMiB
	}
	return seen
}

// PromiseMiB is the memory that can safely be promised.
func (l Line) PromiseMiB(nominalMiB float64) int64 {
	return int64(math.Max(0, l.SeenMiB(nominalMiB)-marginMiB-marginShare*nominalMiB))
}

// Family names the instance types that share a Line. Metal has no hypervisor
// to feed, so it is apart from the other sizes.
func Family(instanceType string, metal bool) string {
	family, _, _ := strings.Cut(instanceType, ".")
	if metal {
		return family + ".metal"
	}
	return family
}

// For returns a family's line, or a cautious one if it was never measured.
func For(family string) (line Line, measured bool) {
	if line, measured = fitted[family]; measured {
		return line, true
	}
	return unmeasured, false
}
