package awssim

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// keptActivities bounds a group's history, for long runs.
const keptActivities = 2000

const missingCapacity = "an instance was started in response to a difference between desired and actual capacity."

// react is Auto Scaling's control loop: it follows every change to a group.
func (s *Sim) react(g *group) {
	if !g.Suspends(awsapi.ProcessTerminate) {
		for _, id := range g.waitingToEnd {
			s.terminate(g, id)
		}
		g.waitingToEnd = nil
		for _, instance := range g.Instances {
			if instance.Unhealthy {
				s.terminate(g, instance.ID)
			}
		}
	}
	s.remember(g)
	if g.Deleting {
		return
	}
	pace := g.Timing.orRecorded()
	if !g.hasSurplus() && s.settings.ScaleInWaitsAfresh {
		g.scalesInAt = time.Time{}
	}
	if g.hasSurplus() && g.scalesInAt.IsZero() && g.nextVictim() != nil {
		planned := s.now.Add(pace.ScaleIn)
		g.scalesInAt = planned
		s.later(g, pace.ScaleIn, func() {
			if g.scalesInAt.Equal(planned) {
				s.scaleIn(g)
			}
		})
	}
	if g.unfilled() > 0 && g.decidesAt.IsZero() && !g.Suspends(awsapi.ProcessLaunch) {
		s.decideAfter(g, pace.Decision)
	}
	s.planRebalancing(g)
}

// decideAfter replaces any decision that was planned.
func (s *Sim) decideAfter(g *group, delay time.Duration) {
	planned := s.now.Add(max(0, delay))
	g.decidesAt = planned
	s.later(g, max(0, delay), func() {
		if g.decidesAt.Equal(planned) {
			g.decidesAt = time.Time{}
			s.launchMissing(g)
		}
	})
}

// launchMissing starts a launch for each missing instance, in the emptiest of
// the zones that have not just failed.
func (s *Sim) launchMissing(g *group) {
	zones := g.untriedZones()
	if len(zones) == 0 {
		zones, g.failedZones = g.Zones, nil
	}
	if g.unfilled() <= 0 || g.Deleting || g.Suspends(awsapi.ProcessLaunch) {
		g.failedZones = nil
		return
	}
	load := g.zoneLoad()
	for missing := g.unfilled(); missing > 0; missing -= g.weight() {
		zone := emptiest(zones, load)
		load[zone]++
		g.inFlight[zone]++
		s.later(g, g.Timing.orRecorded().Launch, func() { s.land(g, zone) })
	}
}

// land ends an attempt. Only now does AWS write its activity.
func (s *Sim) land(g *group, zone string) {
	g.inFlight[zone]--
	g.forgotten = max(0, g.forgotten-1)
	if !g.lacksCapacity(zone) {
		if g.Surge > 0 && g.capacity() >= g.Desired {
			s.launchBecause(g, zone, "an instance was launched in response to an instance refresh.")
		} else {
			s.launch(g, zone)
		}
		if len(g.failedZones) > 0 && g.wanted() <= g.capacity() {
			g.failedZones = nil
		}
		return
	}
	activity := s.recordLaunch(g, zone, missingCapacity)
	activity.Status, activity.Message, activity.End = "Failed", g.FailWith, s.now
	activity.Description = launching + ".  Status Reason: " + g.FailWith
	s.retryElsewhere(g, zone)
}

func (s *Sim) retryElsewhere(g *group, failed string) {
	pace := g.Timing.orRecorded()
	g.failedZones = append(g.failedZones, failed)
	pause := pace.NextZone
	if len(g.untriedZones()) == 0 {
		pause = pace.Retry
	}
	s.decideAfter(g, pause-pace.Launch)
}

func (g *group) untriedZones() []string {
	return slices.DeleteFunc(slices.Clone(g.Zones), func(zone string) bool { return slices.Contains(g.failedZones, zone) })
}

func (s *Sim) recordLaunch(g *group, zone, cause string) *awsapi.Activity {
	activity := &awsapi.Activity{
		ID: s.newID("activity"), Description: launching, Start: s.now, Zone: zone,
		Cause: "At " + s.now.Add(s.settings.ClockSkew-g.Timing.orRecorded().Launch).UTC().Format(time.RFC3339) + " " + cause,
	}
	g.activities = append(g.activities[max(0, len(g.activities)-keptActivities):], activity)
	return activity
}

func (g *group) lacksCapacity(zone string) bool {
	return g.FailWith != "" && g.Stock == 0 && (len(g.FailZones) == 0 || slices.Contains(g.FailZones, zone))
}

func (g *group) zoneLoad() map[string]int {
	load := maps.Clone(g.inFlight)
	for _, instance := range g.Instances {
		if fills(instance) {
			load[instance.Zone]++
		}
	}
	return load
}

func emptiest(zones []string, load map[string]int) string {
	return slices.MinFunc(zones, func(a, b string) int { return load[a] - load[b] })
}

func (s *Sim) launch(g *group, zone string) awsapi.Instance {
	return s.launchBecause(g, zone, missingCapacity)
}

func (s *Sim) launchBecause(g *group, zone, cause string) awsapi.Instance {
	g.Stock = max(0, g.Stock-1)
	instance, activity := s.newInstance(g, zone), s.recordLaunch(g, zone, cause)
	activity.Description, activity.Status = launching+": "+instance.ID, "PreInService"
	switch reason := g.DieWith; {
	case reason != "":
		s.later(g, doomedFor, func() {
			activity.Status, activity.Message, activity.End = "Cancelled", reason, s.now
			activity.Description += ".  Status Reason: " + reason
			g.remove(instance.ID)
			s.retryElsewhere(g, zone)
		})
	case g.LaunchHook:
		instance.State, activity.Status = "Pending:Wait", "MidLifecycleAction"
	default:
		s.later(g, g.Timing.orRecorded().Boot, func() {
			activity.Status, activity.End = "Successful", s.now
			s.putInService(g, instance.ID)
		})
	}
	g.Instances = append(g.Instances, instance)
	return instance
}

func (s *Sim) putInService(g *group, id string) {
	if instance := g.instance(id); instance != nil && instance.State == "Pending" {
		instance.State, instance.Protected = "InService", g.ProtectsNewInstances
		g.inService[id] = s.now
	}
}

func (g *group) hasSurplus() bool { return g.capacity()-g.wanted() >= g.weight() }

// nextVictim is the oldest unprotected instance: the worst choice for users. A
// suspension of Terminate spares only those in service.
func (g *group) nextVictim() *awsapi.Instance {
	suspended, waiting := g.Suspends(awsapi.ProcessTerminate), len(g.waitingToEnd)*g.weight()
	if g.capacity()-waiting-g.wanted() < g.weight() {
		return nil
	}
	for i, instance := range g.Instances {
		if instance.State == "InService" && !instance.Protected && !suspended || strings.HasPrefix(instance.State, "Pending") {
			return &g.Instances[i]
		}
	}
	return nil
}

func (s *Sim) scaleIn(g *group) {
	g.scalesInAt = time.Time{}
	for victim := g.nextVictim(); victim != nil; victim = g.nextVictim() {
		if victim.State == "InService" {
			s.victims = append(s.victims, Victim{g.Name, victim.ID, s.now, s.now.Sub(g.inService[victim.ID])})
		}
		s.terminate(g, victim.ID)
	}
}

func (s *Sim) terminate(g *group, id string) {
	instance := g.instance(id)
	if instance == nil || instance.State == "Terminating" {
		return
	}
	instance.State = "Terminating"
	delete(g.inService, id)
	for _, activity := range g.activities {
		if !activity.Finished() && activity.Description == launching+": "+id {
			activity.Status, activity.End = "Successful", s.now
		}
	}
	s.later(g, g.Timing.orRecorded().Shutdown, func() { g.remove(id) })
}

func (g *group) remove(id string) {
	delete(g.origins, id)
	g.Instances = slices.DeleteFunc(g.Instances, func(in awsapi.Instance) bool { return in.ID == id })
}
