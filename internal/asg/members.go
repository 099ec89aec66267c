package asg

import (
	"strings"
	"sync/atomic"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// NodeRef is a Node as the autoscaler names it.
type NodeRef struct {
	ProviderID, Name string
	// CreateError is set when the autoscaler is acting on a reported failure.
	CreateError bool
}

// registered tells a real Node from the stand-ins that the autoscaler makes
// for instances without one, which it names after their provider id.
func (r NodeRef) registered() bool { return r.Name != "" && r.Name != r.ProviderID }

// member is an instance of a managed group.
type member struct {
	group *group
	zone  string
	// seen is the last indexing that listed the instance; group.mu guards it.
	seen uint64
	// providerID is what its Node says, once the autoscaler has shown us one.
	providerID atomic.Pointer[string]
}

func providerID(instance awsapi.Instance) string {
	return "aws:///" + instance.Zone + "/" + instance.ID
}

// instanceID is the EC2 instance that a provider id names, or "".
func instanceID(providerID string) string {
	id := providerID[strings.LastIndexByte(providerID, '/')+1:]
	if !strings.HasPrefix(providerID, "aws://") || !strings.HasPrefix(id, "i-") {
		return ""
	}
	return id
}

func (m *Manager) member(instanceID string) *member {
	if found, ok := m.members.Load(instanceID); ok {
		return found.(*member)
	}
	return nil
}

// NodeGroupFor finds the listed node group of an instance or slot, or nil.
func (m *Manager) NodeGroupFor(node NodeRef) *NodeGroup {
	var g *group
	var zone string
	if found := m.member(instanceID(node.ProviderID)); found != nil {
		g, zone = found.group, found.zone
		if known := found.providerID.Load(); node.registered() && (known == nil || *known != node.ProviderID) {
			found.providerID.Store(new(node.ProviderID))
		}
	} else if name, slotZone, isSlot := parseSlotID(node.ProviderID); isSlot {
		g, zone = m.group(name), slotZone
	}
	if g == nil {
		return nil
	}
	for _, n := range g.views.Load().listed {
		if n.covers(zone) {
			return n
		}
	}
	return nil
}

// registeredAs is the provider id on the instance's Node, or "" if none has
// been seen. Reporting any other spelling would make a healthy machine look
// unregistered, and the autoscaler deletes those undrained.
func (m *Manager) registeredAs(instanceID string) string {
	if found := m.member(instanceID); found != nil {
		if id := found.providerID.Load(); id != nil {
			return *id
		}
	}
	return ""
}

// index brings the manager's members in line with the group's instances. The
// state must be locked.
func (g *group) index() {
	m := g.manager
	current := g.aws.Instances
	if g.retired != "" {
		current = nil
	}
	pass := m.tickets.Add(1)
	for _, instance := range current {
		if phaseOf(instance.State) == Parked {
			continue
		}
		found := m.member(instance.ID)
		if found == nil || found.group != g {
			found = &member{group: g, zone: instance.Zone}
			m.members.Store(instance.ID, found)
		}
		found.seen = pass
	}
	for _, instance := range g.indexed {
		if found := m.member(instance.ID); found != nil && found.group == g && found.seen != pass {
			m.members.CompareAndDelete(instance.ID, found)
		}
	}
	g.indexed = current
}
