package templates

import "github.com/prometheus/client_golang/prometheus"

type collector struct {
	store               *Store
	available, problems *prometheus.Desc
}

// Collector returns the store's metrics. A forgotten group's series go with it.
func (s *Store) Collector() prometheus.Collector {
	group := []string{"group"}
	return &collector{
		s,
		prometheus.NewDesc("asg_provider_group_template_available", "1 if the group has a template, and so can scale up from zero.", group, nil),
		prometheus.NewDesc("asg_provider_group_template_problems", "Tags, settings and look-ups that make the template doubtful.", group, nil),
	}
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	descs <- c.available
	descs <- c.problems
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	for key := range c.store.entries.Range {
		group := key.(string)
		o := c.store.outcome(group)
		var available, problems float64
		if o.served != nil {
			available = 1
		}
		for _, problem := range o.problems {
			if !problem.Harmless() {
				problems++
			}
		}
		metrics <- prometheus.MustNewConstMetric(c.available, prometheus.GaugeValue, available, group)
		metrics <- prometheus.MustNewConstMetric(c.problems, prometheus.GaugeValue, problems, group)
	}
}
