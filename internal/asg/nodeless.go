package asg

import (
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
)

// Nodeless is an instance that is in service and has no Node.
type Nodeless struct {
	ID string
	// For is how long this process has known it so, up to the start of the latest loop.
	For time.Duration
}

// WithoutNode lists the instances in service that a whole loop has gone by without
// naming. The autoscaler asks for the group of every Node in each loop, so this needs
// no access to Kubernetes. A replica that no autoscaler calls lists none.
func (m *Manager) WithoutNode(n *nodegroup.NodeGroup) (list []Nodeless) {
	if m.Contact().Last.IsZero() {
		return nil
	}
	m.members.mu.Lock()
	defer m.members.mu.Unlock()
	for _, instance := range n.Instances() {
		if found := m.members.byID[instance.ID]; found.inService && found.accountedFor.Before(m.members.previousLoop) {
			list = append(list, Nodeless{instance.ID, m.members.thisLoop.Sub(found.accountedFor)})
		}
	}
	return list
}

// overdueNodes leaves out the instances that may just be booting.
func (m *Manager) overdueNodes(n *nodegroup.NodeGroup) (count int) {
	for _, instance := range m.WithoutNode(n) {
		if instance.For >= m.stuckAfter() {
			count++
		}
	}
	return count
}

func (m *members) beginLoop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.previousLoop = m.thisLoop
	m.thisLoop = time.Now()
}
