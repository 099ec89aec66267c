package move

import "github.com/prometheus/client_golang/prometheus"

var (
	stateDesc   = perMove("state", "1 for the state of the move out of a group: blocked, idle, done, waiting, launching, draining or backing-off.", "state")
	extraDesc   = perMove("extra_nodes", "Empty nodes and open slots in the targets of the move out of a group, during a step and after a setback.")
	leftDesc    = perMove("nodes_left", "Old nodes of a group that are still to go.")
	blockedDesc = perMove("blocked_nodes", "Old nodes of a group that cannot go now, of those that have been examined.")
	stuckDesc   = perMove("stuck", "1 if the move out of a group is unlikely to end unless someone steps in, else 0.")
)

func perMove(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("asg_provider_move_"+name, help, append([]string{"group"}, labels...), nil)
}

// Describe implements prometheus.Collector.
func (*Mover) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{stateDesc, extraDesc, leftDesc, blockedDesc, stuckDesc} {
		descs <- desc
	}
}

// Collect implements prometheus.Collector.
func (m *Mover) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	for group, status := range m.published.Load().statuses {
		stuck := 0
		if status.Stuck {
			stuck = 1
		}
		gauge(stateDesc, 1, group, string(status.State))
		gauge(extraDesc, status.ExtraNodes, group)
		gauge(leftDesc, status.NodesLeft, group)
		gauge(blockedDesc, len(status.Blocked), group)
		gauge(stuckDesc, stuck, group)
	}
}
