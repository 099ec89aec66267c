package asg

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// NodeRef is a Node as the autoscaler names it.
type NodeRef struct {
	ProviderID, Name string
	// Reason matters only in a deletion.
	Reason scale.DeleteReason
}

// Registered tells a real Node from the stand-ins that the autoscaler makes
// for instances without one, which it names after their provider id.
func (r NodeRef) Registered() bool { return r.Name != "" && r.Name != r.ProviderID }

// simulated is true of the autoscaler's copies of a Node, which stand for nodes to come.
// They keep the provider id of the one that they were copied from.
func (r NodeRef) simulated() bool { return strings.HasPrefix(r.Name, "template-node-for-") }

// member is an instance of a managed group. The zero value stands for any other.
type member struct {
	group *group
	zone  string
	// providerID and nodeName are what its Node says, once the autoscaler has shown us one.
	providerID, nodeName string
	inService            bool
	// accountedFor is when it entered service, or when its Node was last shown to us.
	accountedFor time.Time
}

// members finds instances by id. A sync.Map would take twice the memory.
type members struct {
	mu   sync.Mutex
	byID map[string]member
	// These are when the autoscaler's latest two loops began.
	previousLoop, thisLoop time.Time
}

func (m *members) get(instanceID string) member {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byID[instanceID]
}

// ofNode finds a node's instance, and remembers how a real Node spells its provider id.
func (m *members) ofNode(node NodeRef) member {
	instanceID := nodegroup.InstanceID(node.ProviderID)
	m.mu.Lock()
	defer m.mu.Unlock()
	found := m.byID[instanceID]
	if found.group != nil && node.Registered() && !node.simulated() {
		found.providerID = node.ProviderID
		found.nodeName = node.Name
		found.accountedFor = time.Now()
		m.byID[instanceID] = found
	}
	return found
}

// replace changes a group's members from one list of instances to the next.
func (m *members) replace(g *group, before, after []awsapi.Instance) {
	m.mu.Lock()
	defer m.mu.Unlock()
	listed := make(map[string]bool, len(after))
	for _, instance := range after {
		listed[instance.ID] = capacity.PhaseOf(instance.State) != capacity.Parked
		if !listed[instance.ID] {
			continue
		}
		found := m.byID[instance.ID]
		if found.group != g {
			found = member{group: g, zone: instance.Zone}
		}
		if !found.inService {
			found.accountedFor = time.Now()
		}
		found.inService = instance.State == capacity.StateInService
		m.byID[instance.ID] = found
	}
	for _, instance := range before {
		if m.byID[instance.ID].group == g && !listed[instance.ID] {
			delete(m.byID, instance.ID)
		}
	}
}

// NodeGroupFor finds the listed node group of an instance or placeholder, or nil.
func (m *Manager) NodeGroupFor(caller *Connection, node NodeRef) *nodegroup.NodeGroup {
	// Only the autoscaler's word makes an instance a Node.
	if !m.InCharge(caller) {
		node.Name = ""
	}
	found := m.members.ofNode(node)
	g, zone := found.group, found.zone
	if name, placeholderZone, isPlaceholder := nodegroup.ParsePlaceholderID(node.ProviderID); g == nil && isPlaceholder {
		g, zone = m.group(name), placeholderZone
	}
	if g == nil {
		return nil
	}
	for _, n := range g.views.Load().listed {
		if n.Covers(zone) {
			return n
		}
	}
	return nil
}

// registeredAs is the provider id on the instance's Node, or "" if none has
// been seen. Reporting any other spelling would make a healthy machine look
// unregistered, and the autoscaler deletes those undrained.
func (m *Manager) registeredAs(instanceID string) string {
	return m.members.get(instanceID).providerID
}

// HasNode reports whether the autoscaler has shown us the instance's Node.
func (m *Manager) HasNode(instanceID string) bool { return m.registeredAs(instanceID) != "" }

// NodeName is the name of the instance's Node, or "" if the autoscaler has shown us none.
func (m *Manager) NodeName(instanceID string) string { return m.members.get(instanceID).nodeName }

// index brings the manager's members in line with the group's instances. The
// group must be locked.
func (g *group) index(instances []awsapi.Instance) {
	if !slices.Equal(instances, g.indexed) {
		g.manager.members.replace(g, g.indexed, instances)
	}
	// Keeping an equal list from an earlier poll would hold every instance twice.
	g.indexed = instances
}

// pendingNodes lists the group's pending instances that have a Node. The group must be locked.
func (g *group) pendingNodes() (ids []string) {
	for _, instance := range g.indexed {
		if capacity.PhaseOf(instance.State) == capacity.Starting && g.manager.HasNode(instance.ID) {
			ids = append(ids, instance.ID)
		}
	}
	return ids
}
