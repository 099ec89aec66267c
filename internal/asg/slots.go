package asg

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// Slot ids are "asg-slot:GROUP:ZONE:SERIAL". Group names cannot hold a colon.
const slotPrefix = "asg-slot:"

// slot stands for one node that was asked for and has no instance. Its id is
// stable while it waits and never used again, as the autoscaler's timers and
// backoff need.
type slot struct {
	id, zone string
	asked    time.Time
	failure  *Failure
	// staleFailure was known before the slot existed, so it cannot be about it.
	staleFailure string
}

type slots struct {
	open   []slot
	serial int
	// notBefore is the earliest that a slot appearing now can have been asked for.
	notBefore time.Time
	// lastFailure is the id of the newest failed activity seen.
	lastFailure string
}

func parseSlotID(id string) (group, zone string, isSlot bool) {
	rest, isSlot := strings.CutPrefix(id, slotPrefix)
	group, rest, _ = strings.Cut(rest, ":")
	zone, _, complete := strings.Cut(rest, ":")
	return group, zone, isSlot && complete
}

func (g *group) addSlot(zone string) {
	s := &g.slots
	s.serial++
	id := slotPrefix + g.name + ":" + zone + ":" + g.manager.epoch + "-" + strconv.Itoa(s.serial)
	s.open = append(s.open, slot{id: id, zone: zone, asked: s.notBefore, staleFailure: s.lastFailure})
}

// resizeSlots makes the slots number count. New ones go where AWS would launch
// next. Failed ones are the last to be taken as filled.
func (g *group) resizeSlots(count int) {
	s := &g.slots
	if missing := count - len(s.open); missing > 0 {
		for _, zone := range spread(g.zoneLoad(), g.aws.Zones, missing) {
			g.addSlot(zone)
		}
	}
	s.remove(len(s.open)-count, func(open slot) bool { return open.failure == nil })
	s.remove(len(s.open)-count, func(slot) bool { return true })
}

// remove drops up to limit matching slots, oldest first, and counts them.
func (s *slots) remove(limit int, matches func(slot) bool) (removed int) {
	s.open = slices.DeleteFunc(s.open, func(open slot) bool {
		if removed >= limit || !matches(open) {
			return false
		}
		removed++
		return true
	})
	return removed
}

// explain attaches a failure to the slots that it can be about. It reports
// whether the failure is news.
func (s *slots) explain(failure *Failure) (news bool) {
	for i := range s.open {
		open := &s.open[i]
		if failure == nil {
			open.failure = nil
		} else if open.staleFailure != failure.activity && failure.couldExplain(open.asked) {
			news = failure.activity != s.lastFailure
			open.failure = failure
		}
	}
	if failure != nil {
		s.lastFailure = failure.activity
	}
	return news
}

// zoneLoad counts each zone's instances and slots.
func (g *group) zoneLoad() map[string]int {
	load := filledByZone(g.aws)
	for _, open := range g.slots.open {
		load[open.zone]++
	}
	return load
}

func filledByZone(g *awsapi.Group) map[string]int {
	count := map[string]int{}
	for _, instance := range g.Instances {
		if fills(instance) {
			count[instance.Zone]++
		}
	}
	return count
}

// spread picks a zone for each of count nodes, always the least loaded. It
// adds its picks to load.
func spread(load map[string]int, zones []string, count int) []string {
	picks := make([]string, count)
	if len(zones) == 0 {
		return picks
	}
	for i := range picks {
		picks[i] = slices.MinFunc(zones, func(a, b string) int { return load[a] - load[b] })
		load[picks[i]]++
	}
	return picks
}
