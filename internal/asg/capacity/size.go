// Package capacity counts a group in nodes. It alone interprets AWS's lifecycle
// states and converts its units.
package capacity

import (
	"fmt"
	"slices"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// MaxUnfilled is the most nodes that a group may lack. Each is listed for the
// autoscaler, which accepts no reply over 4 MiB.
const MaxUnfilled = 5000

// Limits is a range of node counts.
type Limits struct{ Min, Max int }

// Within narrows the limits to those that AWS will honour.
func (l Limits) Within(outer Limits) Limits {
	return Limits{min(max(l.Min, outer.Min), outer.Max), min(max(l.Max, outer.Min), outer.Max)}
}

// Size is a group counted in nodes.
type Size struct {
	Limits
	// Desired is desired capacity, and Filled the instances that count towards it.
	Desired, Filled int
	// Starting of those are still pending, and Unhealthy ones wait to be replaced.
	Starting, Unhealthy int
	// AWS will not scale in those that are Kept, even when they are surplus: the
	// Protected ones, or all while Terminate is suspended.
	Kept, Protected int
	// Held says why the group must not be resized, or is "".
	Held string

	unit int
}

// Measure counts a group.
func Measure(g *awsapi.Group) Size {
	var s Size
	for _, instance := range g.Instances {
		if !Fills(instance) {
			continue
		}
		s.Filled++
		if PhaseOf(instance.State) == Starting {
			s.Starting++
		}
		if instance.Unhealthy {
			s.Unhealthy++
		}
		if instance.Protected {
			s.Protected++
		}
	}
	s.Kept = s.Protected
	if g.Suspends(awsapi.ProcessTerminate) {
		s.Kept = s.Filled
	}
	s.unit, s.Held = unitOf(g)
	s.Desired = (g.Desired + s.unit - 1) / s.unit
	switch {
	case g.Deleting:
		s.Held = "it is being deleted"
	case g.Operator != "":
		s.Held = "only " + g.Operator + " may change it"
	case s.Held == "" && s.Desired-s.Filled > MaxUnfilled:
		s.Held = fmt.Sprintf("its desired capacity of %d leaves over %d nodes unfilled; lower it", g.Desired, MaxUnfilled)
	}
	if s.Held != "" {
		s.Desired, s.Limits = s.Filled, Limits{s.Filled, s.Filled}
		return s
	}
	// Each termination takes a whole unit off desired capacity.
	s.Min = s.Desired - (g.Desired-g.Min)/s.unit
	s.Max = max(g.Max/s.unit, s.Desired)
	return s
}

// Units is the desired capacity that asks for the given number of nodes.
func (s Size) Units(nodes int) int { return nodes * s.unit }

// unitOf is the capacity of one node, or the reason that there is no such thing.
func unitOf(g *awsapi.Group) (unit int, inexact string) {
	byAttribute := g.CapacityType != "" && g.CapacityType != "units"
	var units []int
	if g.Mixed != nil {
		for _, override := range g.Mixed.Overrides {
			if byAttribute {
				units = append(units, pinnedAttribute(override.Requirements, g.CapacityType))
			} else {
				units = append(units, max(1, override.Weight))
			}
		}
	}
	if len(units) == 0 && !byAttribute {
		units = append(units, 1)
	}
	for _, instance := range g.Instances {
		if instance.Weight > 0 && Fills(instance) && len(units) > 0 && instance.Weight != units[0] {
			units = append(units, instance.Weight)
		}
	}
	switch units = slices.Compact(units); {
	case len(units) == 1 && units[0] > 0:
		return units[0], ""
	case byAttribute:
		return 1, "its capacity is counted in " + g.CapacityType + " and its instances can differ in that; set DesiredCapacityType to units, or allow one size only"
	}
	return 1, "its instance types have different weights, so capacity is not a number of nodes; remove the weights or make them equal"
}

// pinnedAttribute is the one value that the requirements allow, or 0.
func pinnedAttribute(requirements *awsapi.Requirements, capacityType string) int {
	var low, high *int32
	switch {
	case requirements == nil:
	case capacityType == "vcpu" && requirements.VCpuCount != nil:
		low, high = requirements.VCpuCount.Min, requirements.VCpuCount.Max
	case capacityType == "memory-mib" && requirements.MemoryMiB != nil:
		low, high = requirements.MemoryMiB.Min, requirements.MemoryMiB.Max
	}
	if low == nil || high == nil || *low != *high {
		return 0
	}
	return int(*low)
}
