package inspect

import (
	"fmt"
	"time"

	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/pricing"
	"github.com/asgprovider/asg-provider/internal/provider"
)

// Status is what a running server knows.
type Status struct {
	Version string `json:"version"`
	Region  string `json:"region"`
	// Selection is the server's flags that choose groups.
	Selection []string `json:"selection"`
	Ready     bool     `json:"ready"`
	ReadOnly  bool     `json:"readOnly"`
	// Time is the server's clock, from which ages are counted.
	Time    time.Time `json:"time"`
	Started time.Time `json:"started"`
	// LastSync is when the last successful poll of AWS began.
	LastSync *time.Time `json:"lastSync,omitempty"`
	// LastLoop is when an autoscaler last began a loop here. A spare replica has none.
	LastLoop *time.Time    `json:"lastLoop,omitempty"`
	Groups   []GroupStatus `json:"groups"`
	// Cost is that of all the groups' instances.
	Cost pricing.Cost `json:"cost"`
	// Writes are the latest that the server remembers, oldest first.
	Writes []provider.Write `json:"writes"`
}

// GroupStatus is one node group, as the autoscaler is told of it.
type GroupStatus struct {
	ID string `json:"id"`
	// Unlisted is set while the autoscaler is not told of the group at all.
	Unlisted bool `json:"unlisted,omitempty"`
	Min      int  `json:"min"`
	Max      int  `json:"max"`
	Target   int  `json:"target"`
	// Caps are the reasons for a Max below the group's own.
	Caps []CapStatus `json:"caps,omitempty"`
	// OpenSlots are nodes that were asked for and have no instance yet.
	OpenSlots int `json:"openSlots"`
	// WithoutNode are the instances that are in service and have no Node.
	WithoutNode []NodelessInstance `json:"withoutNode,omitempty"`
	// Outdated counts the instances that the group would no longer launch.
	Outdated    int            `json:"outdated"`
	Cost        pricing.Cost   `json:"cost"`
	LastFailure *LaunchFailure `json:"lastFailure,omitempty"`
	Fence       *FenceStatus   `json:"fence,omitempty"`
	// Move is that of the group's pods to other groups, if its tags ask for one.
	Move *move.Status `json:"move,omitempty"`
	// Notes are what else may keep the group from scaling.
	Notes []string `json:"notes,omitempty"`
}

// NodelessInstance has not joined the cluster, or has lost its Node.
type NodelessInstance struct {
	ID string `json:"id"`
	// Seconds is for how long the server has known that.
	Seconds int `json:"seconds"`
}

// FenceStatus is the state of a group's fence, if it has one.
type FenceStatus struct {
	State string    `json:"state"`
	Since time.Time `json:"since"`
	// Obstacle says why it cannot be lifted.
	Obstacle string `json:"obstacle,omitempty"`
}

// StatusOf reads a provider's memory, and never AWS. The server adds what it knows of itself.
func StatusOf(p *provider.Provider) Status {
	s := Status{Region: p.Cloud.Region(), ReadOnly: p.Config.ReadOnly, Time: time.Now(), Groups: []GroupStatus{}, Writes: p.History.Writes()}
	if age, synced := p.Groups.Age(); synced {
		s.LastSync = new(s.Time.Add(-age))
	}
	for _, n := range p.View.Groups() {
		group := GroupStatus{ID: n.ID, Unlisted: n.Unlisted, Min: n.Min, Max: n.Max, Target: n.Target, OpenSlots: n.Shortfall(), Caps: capsOf(n.NodeGroup), Notes: n.Reasons()}
		group.Outdated = p.View.Outdated(n)
		group.Cost = p.Prices.Running(n.NodeGroup, p.Moves.ExtraNodes()[n.ID])
		s.Cost = s.Cost.Plus(group.Cost)
		for _, instance := range p.Groups.WithoutNode(n.NodeGroup) {
			group.WithoutNode = append(group.WithoutNode, NodelessInstance{instance.ID, int(instance.For.Seconds())})
		}
		if status, asked := p.Moves.Status(n.Group.Name); asked {
			group.Move = &status
		}
		if failure := n.LastFailure; failure != nil {
			group.LastFailure = &LaunchFailure{failure.Reason, failure.Message, failure.Time}
		}
		if n.Fence.State != "" {
			group.Fence = &FenceStatus{string(n.Fence.State), n.Fence.Since, string(n.Fence.Obstacle)}
		}
		if n.PendingDecrease > 0 {
			group.Notes = append(group.Notes, fmt.Sprintf("desired capacity in AWS is still to be lowered by %d", n.PendingDecrease))
		}
		for _, notice := range n.Notices {
			group.Notes = append(group.Notes, notice.Message)
		}
		if _, err := p.Templates.Node(n.Group.Name, n.Zone); err != nil {
			group.Notes = append(group.Notes, "cannot scale up from zero: "+err.Error())
		}
		s.Groups = append(s.Groups, group)
	}
	return s
}
