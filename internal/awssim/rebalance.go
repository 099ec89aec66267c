package awssim

import (
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// rebalancing is a group's AZRebalance process. It launches in the emptiest zone, up
// to a tenth over the maximum, and then ends an instance in the fullest. While Terminate
// is suspended it goes on launching, and ends nothing.
type rebalancing struct {
	// owed counts its launches for which it has yet to end an instance. Desired
	// capacity does not include them.
	owed              int
	launchDue, endDue bool
}

// Rebalanced lists the instances in service that AZRebalance ended.
func (s *Sim) Rebalanced() []Victim {
	defer s.enter()()
	return slices.Clone(s.rebalanced)
}

func (s *Sim) planRebalancing(g *group) {
	r, pace := &g.rebalancing, g.Timing.orRecorded()
	if !r.launchDue && g.zoneToRebalanceInto() != "" {
		r.launchDue = true
		s.later(g, pace.Rebalance, func() {
			r.launchDue = false
			if zone := g.zoneToRebalanceInto(); zone != "" {
				r.owed++
				s.launchBecause(g, zone, "an instance was launched to aid in balancing the group's zones.")
			}
		})
	}
	if !r.endDue && g.canFinishRebalancing() {
		r.endDue = true
		s.later(g, pace.ScaleIn, func() {
			r.endDue = false
			for g.canFinishRebalancing() {
				r.owed--
				s.endInFullestZone(g)
			}
		})
	}
}

// zoneToRebalanceInto is "" unless the zones differ by two instances and a launch can help.
func (g *group) zoneToRebalanceInto() string {
	if g.Suspends(awsapi.ProcessAZRebalance) || g.Suspends(awsapi.ProcessLaunch) || g.capacity() < g.Desired || g.capacity() >= g.Max+(g.Max+9)/10 {
		return ""
	}
	load := g.zoneLoad()
	for range g.rebalancing.owed {
		load[fullest(g.Zones, load)]--
	}
	zone := emptiest(g.Zones, load)
	if load[fullest(g.Zones, load)]-load[zone] < 2 || g.lacksCapacity(zone) {
		return ""
	}
	return zone
}

func (g *group) canFinishRebalancing() bool {
	return g.rebalancing.owed > 0 && !g.Suspends(awsapi.ProcessTerminate) && g.attempts() == 0 &&
		!slices.ContainsFunc(g.Instances, func(instance awsapi.Instance) bool { return instance.State == "Pending" })
}

func (s *Sim) endInFullestZone(g *group) {
	if g.capacity()-g.Desired < g.weight() {
		return
	}
	load := g.zoneLoad()
	var oldest *awsapi.Instance
	for i, instance := range g.Instances {
		if instance.State == "InService" && !instance.Protected && (oldest == nil || load[instance.Zone] > load[oldest.Zone]) {
			oldest = &g.Instances[i]
		}
	}
	if oldest == nil {
		return
	}
	s.rebalanced = append(s.rebalanced, Victim{g.Name, oldest.ID, s.now, s.now.Sub(g.inService[oldest.ID])})
	g.activities = append(g.activities, &awsapi.Activity{
		ID: s.newID("activity"), Description: "Terminating EC2 instance: " + oldest.ID, Status: "Successful", Start: s.now, End: s.now, Zone: oldest.Zone,
		Cause: "At " + s.now.Add(s.settings.ClockSkew).UTC().Format(time.RFC3339) + " instances were launched to balance instances in zones, resulting in more than desired number of instances in the group.",
	})
	s.terminate(g, oldest.ID)
}

func fullest(zones []string, load map[string]int) string {
	return slices.MaxFunc(zones, func(a, b string) int { return load[a] - load[b] })
}
