package move

import "github.com/prometheus/client_golang/prometheus"

var (
	stateDesc = prometheus.NewDesc("asg_provider_move_state",
		"1 for the state of the move out of a group: blocked, idle, done, waiting, launching, draining or backing-off.", []string{"group", "state"}, nil)
	extraDesc = prometheus.NewDesc("asg_provider_move_extra_nodes",
		"Nodes that the latest step of the move out of a group has added, until the source has shrunk in return.", []string{"group"}, nil)
)

// Describe implements prometheus.Collector.
func (*Mover) Describe(descs chan<- *prometheus.Desc) {
	descs <- stateDesc
	descs <- extraDesc
}

// Collect implements prometheus.Collector.
func (m *Mover) Collect(metrics chan<- prometheus.Metric) {
	for group, status := range m.view.Load().statuses {
		metrics <- prometheus.MustNewConstMetric(stateDesc, prometheus.GaugeValue, 1, group, string(status.State))
		metrics <- prometheus.MustNewConstMetric(extraDesc, prometheus.GaugeValue, float64(status.ExtraNodes), group)
	}
}
