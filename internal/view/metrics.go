package view

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	minDesc       = perGroup("min_size", "Smallest size advertised, in nodes.")
	maxDesc       = perGroup("max_size", "Largest size advertised, in nodes.")
	targetDesc    = perGroup("target_size", "Size that the group is heading for, in nodes.")
	shortfallDesc = perGroup("shortfall", "Nodes asked for that have no instance.")
	outdatedDesc  = perGroup("outdated_nodes", "Instances that the group would no longer launch: another launch template version, launch configuration or type.")
	capDesc       = perGroup("cap_remaining_seconds",
		"Time until a cap on the group's maximum ends, unless it is renewed. A group without one has 0 and no reason.", "reason")
)

func perGroup(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("asg_provider_group_"+name, help, append([]string{"group"}, labels...), nil)
}

// Describe implements prometheus.Collector.
func (*View) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{minDesc, maxDesc, targetDesc, shortfallDesc, outdatedDesc, capDesc} {
		descs <- desc
	}
}

// Collect implements prometheus.Collector. A group that is not listed has no series.
func (v *View) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for _, g := range v.Groups() {
		if g.Unlisted {
			continue
		}
		gauge(minDesc, float64(g.Min), g.ID)
		gauge(maxDesc, float64(g.Max), g.ID)
		gauge(targetDesc, float64(g.Target), g.ID)
		gauge(shortfallDesc, float64(g.Shortfall()), g.ID)
		gauge(outdatedDesc, float64(v.Outdated(g)), g.ID)
		byReason := map[string]time.Duration{}
		for _, limit := range g.Caps {
			byReason[limit.Reason] = max(byReason[limit.Reason], time.Until(limit.Until))
		}
		if len(byReason) == 0 {
			byReason[""] = 0
		}
		for reason, left := range byReason {
			gauge(capDesc, left.Seconds(), g.ID, reason)
		}
	}
}
