package asg

import (
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// pendingInstances holds the Starting instances by id. A published map is
// never changed.
type pendingInstances map[string]pendingInstance

type pendingInstance struct {
	zone   string
	since  time.Time
	logged bool
}

// stuckAfter is when a pending instance becomes worth an operator's attention.
func (m *Manager) stuckAfter() time.Duration { return m.config.StuckLaunchTimeout / 3 }

// trackPending times Starting instances. The state must be locked.
func (g *group) trackPending() {
	var current pendingInstances
	for _, instance := range g.aws.Instances {
		if phaseOf(instance.State) != Starting {
			continue
		}
		tracked, known := g.pending[instance.ID]
		if !known {
			tracked = pendingInstance{zone: instance.Zone, since: time.Now()}
		}
		if waited := time.Since(tracked.since); waited > g.manager.stuckAfter() && !tracked.logged {
			tracked.logged = true
			g.log.Warn("instance is stuck launching; check the group's launch lifecycle hooks",
				zap.String("instance", instance.ID), zap.String("state", instance.State), zap.Duration("waited", waited.Round(time.Second)))
		}
		if current == nil {
			current = pendingInstances{}
		}
		current[instance.ID] = tracked
	}
	g.pending = current
}

// Stuck counts the instances that have been pending for worryingly long.
func (n *NodeGroup) Stuck() (count int) {
	for _, instance := range n.pending {
		if n.covers(instance.zone) && time.Since(instance.since) > n.owner.manager.stuckAfter() {
			count++
		}
	}
	return count
}

// overdue is the failure to report for an instance with no known Node, or nil.
func (m *Manager) overdue(instance awsapi.Instance, since time.Time) *Failure {
	timeout := m.config.StuckLaunchTimeout
	// Only an autoscaler that has been talking to this process has shown it
	// which instances have Nodes. A standby replica knows of none.
	if time.Since(since) < timeout || m.contact.duration() < min(timeout, time.Minute) {
		return nil
	}
	return &Failure{
		Reason: ReasonStuck, Time: since.Add(timeout),
		Message: fmt.Sprintf("The instance has been in %s for over %s; check the group's launch lifecycle hooks.", instance.State, timeout),
	}
}

// contactGap is the silence after which an autoscaler is taken to have left.
const contactGap = 3 * time.Minute

// contact tracks for how long an autoscaler has been calling without a break.
type contact struct {
	mu          sync.Mutex
	first, last time.Time
}

func (c *contact) note() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if now.Sub(c.last) > contactGap {
		c.first = now
	}
	c.last = now
}

func (c *contact) duration() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last.Sub(c.first)
}
