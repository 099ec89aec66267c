package nodegroup

import (
	"fmt"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/failure"
)

// Placeholder ids are "asg-slot:GROUP:ZONE:SERIAL". Group names cannot hold a colon.
const placeholderPrefix = "asg-slot:"

// Placeholder is a slot: it stands for one node that was asked for and has no
// instance. Its id is stable while it waits and never used again, as the
// autoscaler's timers and backoff need.
type Placeholder struct {
	ID, Zone string
	// Asked is the earliest that the node can have been asked for.
	Asked   time.Time
	Failure *failure.Failure
	// Outside is set for a node that is no part of desired capacity, and names the
	// synchronous launch or the failed increase that it belongs to.
	Outside string
}

// PlaceholderID makes an id; serial must be unique.
func PlaceholderID(group, zone, serial string) string {
	return placeholderPrefix + group + ":" + zone + ":" + serial
}

// ParsePlaceholderID is the reverse of PlaceholderID.
func ParsePlaceholderID(id string) (group, zone string, isPlaceholder bool) {
	rest, isPlaceholder := strings.CutPrefix(id, placeholderPrefix)
	group, rest, _ = strings.Cut(rest, ":")
	zone, _, complete := strings.Cut(rest, ":")
	return group, zone, isPlaceholder && complete
}

// InstanceID is the EC2 instance that a provider id names, or "".
func InstanceID(providerID string) string {
	id := providerID[strings.LastIndexByte(providerID, '/')+1:]
	if !strings.HasPrefix(providerID, "aws://") || !strings.HasPrefix(id, "i-") {
		return ""
	}
	return id
}

// Node is one instance or placeholder of a node group.
type Node struct {
	ProviderID string
	Phase      capacity.Phase
	// Failure is set only on Starting nodes that never registered.
	Failure *failure.Failure
}

// Nodes lists the instances, padded with placeholders up to the target.
// registeredAs gives the provider id on an instance's Node, or "" if it has
// none. One without a Node fails after stuckAfter in Pending, or never for 0.
func (n *NodeGroup) Nodes(registeredAs func(instanceID string) string, stuckAfter time.Duration) []Node {
	instances, failable := n.Instances(), n.failable
	nodes := make([]Node, 0, len(instances)+len(n.Placeholders))
	add := func(node Node) {
		if node.Failure != nil {
			if failable--; failable < 0 {
				node.Failure = nil
			}
		}
		nodes = append(nodes, node)
	}
	for _, instance := range instances {
		node := Node{ProviderID: registeredAs(instance.ID), Phase: capacity.PhaseOf(instance.State)}
		if node.Phase == capacity.Parked {
			continue
		}
		if node.ProviderID == "" {
			node.ProviderID = "aws:///" + instance.Zone + "/" + instance.ID
			if since, pending := n.pending[instance.ID]; pending && stuckAfter > 0 && time.Since(since) >= stuckAfter {
				node.Failure = &failure.Failure{
					Reason: failure.Stuck, Time: since.Add(stuckAfter),
					Message: fmt.Sprintf("The instance has been in %s for over %s; check the group's launch lifecycle hooks.", instance.State, stuckAfter),
				}
			}
		}
		add(node)
	}
	for _, open := range n.Placeholders {
		add(Node{ProviderID: open.ID, Phase: capacity.Starting, Failure: open.Failure})
	}
	return nodes
}

// PendingFor counts the instances that have been pending for at least so long.
func (n *NodeGroup) PendingFor(least time.Duration) (count int) {
	for _, instance := range n.Instances() {
		if since, pending := n.pending[instance.ID]; pending && time.Since(since) >= least {
			count++
		}
	}
	return count
}
