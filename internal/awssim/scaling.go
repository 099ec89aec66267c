package awssim

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// keptActivities bounds a group's history, for long runs.
const keptActivities = 2000

// react is Auto Scaling's control loop: it follows every change to a group.
func (s *Sim) react(g *group) {
	s.remember(g)
	if g.Deleting {
		return
	}
	if g.capacity()-g.Desired-g.Surge >= g.weight() && !g.scalingIn && g.nextVictim() != nil {
		g.scalingIn = true
		s.later(g, g.ScaleInDelay, func() { s.scaleIn(g) })
	}
	if g.Suspends(awsapi.ProcessLaunch) || s.now.Before(g.retryAt) {
		return
	}
	for missing := g.unfilled(); missing > 0; missing -= g.weight() {
		s.attemptLaunch(g)
	}
}

// attemptLaunch starts a launch that will land even if desired capacity falls
// in the meantime.
func (s *Sim) attemptLaunch(g *group) {
	zones := slices.DeleteFunc(slices.Clone(g.Zones), g.lacksCapacity)
	if len(zones) == 0 {
		zones = g.Zones
	}
	zone := g.emptiestZone(zones)
	activity := s.startLaunchActivity(g)
	g.inFlight[zone]++
	s.later(g, g.LaunchDelay, func() {
		g.inFlight[zone]--
		if !g.lacksCapacity(zone) {
			s.launch(g, zone, activity)
			return
		}
		activity.Status, activity.Message, activity.End = "Failed", g.FailWith, s.now
		activity.Description = launching + ".  Status Reason: " + g.FailWith
		pause := cmp.Or(g.RetryDelay, 10*time.Second)
		g.retryAt = s.now.Add(pause)
		s.later(g, pause, func() {})
	})
}

func (s *Sim) startLaunchActivity(g *group) *awsapi.Activity {
	activity := &awsapi.Activity{
		ID: s.newID("activity"), Description: launching, Status: "InProgress", Start: s.now,
		Cause: "An instance was started in response to a difference between desired and actual capacity.",
	}
	g.activities = append(g.activities[max(0, len(g.activities)-keptActivities):], activity)
	return activity
}

func (g *group) lacksCapacity(zone string) bool {
	return g.FailWith != "" && g.Stock == 0 && (len(g.FailZones) == 0 || slices.Contains(g.FailZones, zone))
}

func (g *group) emptiestZone(zones []string) string {
	count := maps.Clone(g.inFlight)
	for _, instance := range g.Instances {
		if fills(instance) {
			count[instance.Zone]++
		}
	}
	return slices.MinFunc(zones, func(a, b string) int { return count[a] - count[b] })
}

func (s *Sim) launch(g *group, zone string, activity *awsapi.Activity) awsapi.Instance {
	g.Stock = max(0, g.Stock-1)
	instance := s.newInstance(g, zone)
	activity.Description, activity.Status = launching+": "+instance.ID, "PreInService"
	if g.LaunchHook {
		instance.State, activity.Status = "Pending:Wait", "MidLifecycleAction"
	} else {
		s.later(g, g.BootDelay, func() {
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

// nextVictim is the oldest unprotected instance: the worst choice for users.
func (g *group) nextVictim() *awsapi.Instance {
	if g.Suspends(awsapi.ProcessTerminate) {
		return nil
	}
	for i, instance := range g.Instances {
		if instance.State == "InService" && !instance.Protected {
			return &g.Instances[i]
		}
	}
	return nil
}

func (s *Sim) scaleIn(g *group) {
	g.scalingIn = false
	for g.capacity()-g.Desired-g.Surge >= g.weight() {
		victim := g.nextVictim()
		if victim == nil {
			return
		}
		s.victims = append(s.victims, Victim{g.Name, victim.ID, s.now, s.now.Sub(g.inService[victim.ID])})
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
	s.later(g, g.TerminateDelay, func() {
		g.Instances = slices.DeleteFunc(g.Instances, func(in awsapi.Instance) bool { return in.ID == id })
	})
}
