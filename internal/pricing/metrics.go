package pricing

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
)

var (
	hourlyDesc    = perGroup("hourly_price", "What the running instances cost an hour, in dollars.")
	onDemandDesc  = perGroup("on_demand_hourly_price", "What the running instances would cost an hour at on-demand list prices.")
	extraDesc     = perGroup("extra_hourly_price", "What the empty nodes of moves and replacements cost an hour.")
	estimatedDesc = perGroup("price_estimated", "1 if part of the group's hourly prices is an estimate.")
)

func perGroup(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("asg_provider_group_"+name, help, []string{"group"}, nil)
}

// Collector reports the cost of each node group's running instances. extraNodes counts by id.
func (b *Book) Collector(groups func() []*nodegroup.NodeGroup, extraNodes func() map[string]int) prometheus.Collector {
	return collector{b, groups, extraNodes}
}

type collector struct {
	book       *Book
	groups     func() []*nodegroup.NodeGroup
	extraNodes func() map[string]int
}

func (collector) Describe(descs chan<- *prometheus.Desc) {
	descs <- hourlyDesc
	descs <- onDemandDesc
	descs <- extraDesc
	descs <- estimatedDesc
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	for _, n := range c.groups() {
		cost := c.book.Running(n, c.extraNodes()[n.ID])
		estimated := 0.0
		if cost.Estimated {
			estimated = 1
		}
		metrics <- prometheus.MustNewConstMetric(hourlyDesc, prometheus.GaugeValue, cost.Hourly, n.ID)
		metrics <- prometheus.MustNewConstMetric(onDemandDesc, prometheus.GaugeValue, cost.OnDemand, n.ID)
		metrics <- prometheus.MustNewConstMetric(extraDesc, prometheus.GaugeValue, cost.Extra, n.ID)
		metrics <- prometheus.MustNewConstMetric(estimatedDesc, prometheus.GaugeValue, estimated, n.ID)
	}
}
