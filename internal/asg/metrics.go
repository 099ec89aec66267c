package asg

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
)

// collector reads the snapshot at each scrape, so a removed group's series go
// away with it.
type collector struct {
	manager                                     *Manager
	gauges                                      []groupGauge
	age, instances, failures, unfenced, blocked *prometheus.Desc
}

type groupGauge struct {
	desc  *prometheus.Desc
	value func(*nodegroup.NodeGroup) int
}

// Collector returns the manager's metrics.
func (m *Manager) Collector() prometheus.Collector {
	perGroup := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("asg_provider_group_"+name, help, append([]string{"group"}, labels...), nil)
	}
	return &collector{
		manager:   m,
		age:       prometheus.NewDesc("asg_provider_snapshot_age_seconds", "Time since the last successful poll of AWS began. Absent before the first.", nil, nil),
		instances: perGroup("instances", "Instances by lifecycle state.", "state"),
		failures:  perGroup("launch_failures_total", "Failed launches that left the group short. A split group counts as one.", "reason"),
		unfenced:  perGroup("unfenced_writes_total", "Writes that needed the fence and were made without it; the log says why. A split group counts as one."),
		blocked:   perGroup("fence_blocked", "1 while a fence is due to be lifted and cannot be. A split group counts as one.", "reason"),
		gauges: []groupGauge{
			{perGroup("stuck_instances", "Instances pending for over a third of --stuck-launch-timeout."), func(n *nodegroup.NodeGroup) int { return n.PendingFor(m.stuckAfter()) }},
			{perGroup("instances_without_node", "Instances in service with no Node for over a third of --stuck-launch-timeout."), m.overdueNodes},
			{perGroup("fence_age_seconds", "How long a fence has stood, across restarts and replicas; 0 for none."), func(n *nodegroup.NodeGroup) int {
				if n.Fence.State == "" {
					return 0
				}
				return max(1, int(time.Since(n.Fence.Since).Seconds()))
			}},
			{perGroup("held", "1 if the group cannot be resized; the log says why."), func(n *nodegroup.NodeGroup) int {
				if n.Held {
					return 1
				}
				return 0
			}},
		},
	}
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	descs <- c.age
	descs <- c.instances
	descs <- c.failures
	descs <- c.unfenced
	descs <- c.blocked
	for _, gauge := range c.gauges {
		descs <- gauge.desc
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	if age, synced := c.manager.Age(); synced {
		metrics <- prometheus.MustNewConstMetric(c.age, prometheus.GaugeValue, age.Seconds())
	}
	for _, n := range c.manager.NodeGroups() {
		for _, gauge := range c.gauges {
			metrics <- prometheus.MustNewConstMetric(gauge.desc, prometheus.GaugeValue, float64(gauge.value(n)), n.ID)
		}
		states := map[string]float64{capacity.StateInService: 0}
		for _, instance := range n.Instances() {
			states[instance.State]++
		}
		for state, count := range states {
			metrics <- prometheus.MustNewConstMetric(c.instances, prometheus.GaugeValue, count, n.ID, state)
		}
	}
	for _, g := range *c.manager.listed.Load() {
		status := g.status()
		metrics <- prometheus.MustNewConstMetric(c.unfenced, prometheus.CounterValue, float64(status.UnfencedWrites), g.name)
		for reason, count := range status.Failures {
			metrics <- prometheus.MustNewConstMetric(c.failures, prometheus.CounterValue, float64(count), g.name, string(reason))
		}
	}
	// A group that is no longer managed can still have a fence to finish.
	for _, value := range c.manager.groups.Range {
		g := value.(*group)
		status := g.status()
		if !status.Fenced && len(g.views.Load().listed) == 0 {
			continue
		}
		for _, reason := range []nodegroup.FenceObstacle{nodegroup.WouldLoseNode, nodegroup.ResumeDenied} {
			blocked := 0.0
			if reason == status.Obstacle {
				blocked = 1
			}
			metrics <- prometheus.MustNewConstMetric(c.blocked, prometheus.GaugeValue, blocked, g.name, string(reason))
		}
	}
}
