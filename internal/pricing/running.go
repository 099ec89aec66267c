package pricing

import (
	"slices"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// Cost is what some nodes cost an hour, in dollars.
type Cost struct {
	Hourly float64 `json:"hourly"`
	// OnDemand is what the same nodes would cost at AWS's on-demand list prices.
	OnDemand float64 `json:"onDemand"`
	// Estimated is set if any part of either figure is an estimate.
	Estimated bool `json:"estimated"`
	// ExtraNodes are empty nodes in the targets of moves and replacements. Extra is their part of Hourly.
	ExtraNodes int     `json:"extraNodes,omitempty"`
	Extra      float64 `json:"extra,omitempty"`
}

// Plus is the cost of both.
func (c Cost) Plus(other Cost) Cost {
	c.Hourly += other.Hourly
	c.OnDemand += other.OnDemand
	c.Estimated = c.Estimated || other.Estimated
	c.ExtraNodes += other.ExtraNodes
	c.Extra += other.Extra
	return c
}

// Saving is against on-demand. A price tag above the list price makes it negative.
func (c Cost) Saving() float64 { return c.OnDemand - c.Hourly }

// Running is the cost of a node group's instances, each by its own type and zone.
// Its extra nodes are taken to cost the group's mean.
func (b *Book) Running(n *nodegroup.NodeGroup, extraNodes int) (total Cost) {
	tagPrice, tagged, _ := Override(n.Group)
	machines := b.fleet.Machines(n.Group.Name)
	share := onDemandShare(n.Group)
	running := 0
	for _, instance := range n.Instances() {
		if !capacity.Fills(instance) {
			continue
		}
		machine := machineOf(instance, machines)
		list := b.onDemandPrice(machine)
		cost := Cost{Hourly: list.Hourly, OnDemand: list.Hourly, Estimated: list.Source == Estimate}
		if tagged {
			cost.Hourly = tagPrice
		} else if share < 1 && MayUseSpot(n.Group, machine) {
			spot := b.spotPrice(machine, []string{instance.Zone})
			cost.Hourly = share*list.Hourly + (1-share)*spot.Hourly
			cost.Estimated = cost.Estimated || spot.Source == Estimate || share > 0
		}
		total = total.Plus(cost)
		running++
	}
	if total.ExtraNodes = min(extraNodes, running); total.ExtraNodes > 0 {
		total.Extra = total.Hourly * float64(total.ExtraNodes) / float64(running)
	}
	return total
}

// machineOf allows for an instance of a type that its group no longer launches.
func machineOf(instance awsapi.Instance, machines []templates.Machine) templates.Machine {
	if i := slices.IndexFunc(machines, func(m templates.Machine) bool { return m.Name == instance.Type }); i >= 0 {
		return machines[i]
	}
	machine := machineNamed(instance.Type)
	if len(machines) > 0 {
		machine.Market = machines[0].Market
		machine.Windows = machines[0].Windows
	}
	return machine
}

// onDemandShare goes by the policy of a group that may use Spot, because Auto
// Scaling does not say which of its instances are which.
func onDemandShare(group *awsapi.Group) float64 {
	if group.Mixed == nil || group.Desired == 0 {
		return 0
	}
	base := min(group.Mixed.OnDemandBase, group.Desired)
	return (float64(base) + float64((group.Desired-base)*group.Mixed.OnDemandPercent)/100) / float64(group.Desired)
}
