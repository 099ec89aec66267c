package asg

import (
	"slices"
	"strings"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// Phase is what a lifecycle state means for scaling.
type Phase int

// Starting and Running instances fill desired capacity; the others do not.
const (
	Starting Phase = iota
	Running
	Leaving
	// Parked instances are in standby or a warm pool. They are their owner's
	// business, so the autoscaler is not told of them.
	Parked
)

const (
	stateInService   = "InService"
	stateTerminating = "Terminating"
)

// phaseOf counts a state that it does not know as Running: too high a count
// can never make AWS terminate anything.
func phaseOf(state string) Phase {
	switch family, _, _ := strings.Cut(state, ":"); family {
	case "Pending":
		return Starting
	case stateTerminating, "Terminated", "Detaching", "Detached":
		return Leaving
	case "Standby", "EnteringStandby", "Quarantined", "Warmed":
		return Parked
	}
	return Running
}

func fills(instance awsapi.Instance) bool { return phaseOf(instance.State) <= Running }

// size is a group counted in nodes. This file alone converts AWS's units.
type size struct {
	Limits
	// unit is the capacity of one node.
	unit int
	// target is desired capacity; filled is the instances that count towards it.
	target, filled int
	// starting of those are still pending, and kept are ones that AWS will not
	// scale in even when they are surplus.
	starting, kept int
	// held says why the group must not be resized, or is "".
	held string
}

func measure(g *awsapi.Group) size {
	var s size
	keepsAll := g.Suspends(awsapi.ProcessTerminate)
	for _, instance := range g.Instances {
		if !fills(instance) {
			continue
		}
		s.filled++
		if phaseOf(instance.State) == Starting {
			s.starting++
		}
		if instance.Protected || keepsAll {
			s.kept++
		}
	}
	s.unit, s.held = unitOf(g)
	switch {
	case g.Deleting:
		s.held = "it is being deleted"
	case g.Operator != "":
		s.held = "only " + g.Operator + " may change it"
	}
	if s.held != "" {
		s.target, s.Limits = s.filled, Limits{s.filled, s.filled}
		return s
	}
	s.target = (g.Desired + s.unit - 1) / s.unit
	// Each termination takes a whole unit off desired capacity.
	s.Min = s.target - (g.Desired-g.Min)/s.unit
	s.Max = max(g.Max/s.unit, s.target)
	return s
}

// units is the desired capacity that asks for the given number of nodes.
func (s size) units(nodes int) int { return nodes * s.unit }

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
		if instance.Weight > 0 && fills(instance) && len(units) > 0 && instance.Weight != units[0] {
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

// within narrows the asked-for limits to those that AWS will honour.
func (l Limits) within(outer Limits) Limits {
	return Limits{min(max(l.Min, outer.Min), outer.Max), min(max(l.Max, outer.Min), outer.Max)}
}
