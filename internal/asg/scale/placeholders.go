package scale

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/failure"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
)

// failedIncreaseMemory is how long a failed increase shows if the
// autoscaler does not delete its placeholders.
const failedIncreaseMemory = 5 * time.Minute

type placeholder = nodegroup.Placeholder

// placeholders are the nodes that were asked for and have no instance.
type placeholders struct {
	open []placeholder
	// asked is the earliest that a node found missing now can have been asked for.
	asked time.Time
}

func (p *placeholders) count(matches func(placeholder) bool) (count int) {
	for _, open := range p.open {
		if matches(open) {
			count++
		}
	}
	return count
}

// outside counts those that are no part of desired capacity.
func (p *placeholders) outside() int {
	return p.count(func(open placeholder) bool { return open.Outside != "" })
}

// remove drops up to limit matching placeholders, oldest first, and counts them.
func (p *placeholders) remove(limit int, matches func(placeholder) bool) (removed int) {
	p.open = slices.DeleteFunc(p.open, func(open placeholder) bool {
		if removed >= limit || !matches(open) {
			return false
		}
		removed++
		return true
	})
	return removed
}

// addPlaceholders puts each in the zone where AWS would launch next.
func (g *Group) addPlaceholders(count int, zones []string, like placeholder) {
	load := capacity.FilledByZone(g.current)
	for _, open := range g.placeholders.open {
		load[open.Zone]++
	}
	for range count {
		like.Zone = load.Add(zones)
		like.ID = nodegroup.PlaceholderID(g.current.Name, like.Zone, g.newID())
		g.placeholders.open = append(g.placeholders.open, like)
	}
}

// resizePlaceholders keeps one for each node of desired capacity that is
// unfilled. Failed ones are the last to be taken as filled.
func (g *Group) resizePlaceholders() {
	p := &g.placeholders
	p.remove(len(p.open), func(open placeholder) bool {
		return open.Outside != "" && open.Failure != nil && g.expires(open.Failure.Time.Add(failedIncreaseMemory))
	})
	excess := len(p.open) - p.outside() - max(0, g.size.Desired-g.pendingDecrease-g.size.Filled)
	if excess < 0 {
		g.addPlaceholders(-excess, g.current.Zones, placeholder{Asked: p.asked})
		g.watch.askedAt = g.now
	}
	excess -= p.remove(excess, func(open placeholder) bool { return open.Outside == "" && open.Failure == nil })
	p.remove(excess, func(open placeholder) bool { return open.Outside == "" })
}

// judgePlaceholders marks those that AWS has failed to fill.
func (g *Group) judgePlaceholders() {
	var asked time.Time
	var verdict *failure.Failure
	for i := range g.placeholders.open {
		open := &g.placeholders.open[i]
		if open.Outside != "" {
			continue
		}
		if !open.Asked.Equal(asked) {
			asked, verdict = open.Asked, g.watch.attempts.Verdict(open.Asked, g.current.Zones, g.now)
			if last := g.watch.lastFailure; verdict != nil && (last == nil || verdict.Time.After(last.Time)) {
				g.noteFailure(verdict)
			}
		}
		open.Failure = verdict
	}
}

func (g *Group) noteFailure(f *failure.Failure) {
	g.watch.lastFailure = f
	g.watch.failures[f.Reason]++
	g.log.Warn("launch failed", zap.String("reason", string(f.Reason)), zap.String("message", f.Message))
}

// giveUp takes up to limit matching placeholders off the target at once; AWS
// hears of it later. Those that the minimum keeps get new ids, which restarts
// the autoscaler's timers for them. A synchronous launch in flight stays.
func (g *Group) giveUp(limit int, matches func(placeholder) bool) (given int) {
	from := g.target()
	given = g.placeholders.remove(limit, func(open placeholder) bool {
		inFlight := slices.ContainsFunc(g.launches.active, func(l *launch) bool { return l.owns(open) && l.launching > 0 })
		return open.Outside != "" && !inFlight && matches(open)
	})
	g.pendingDecrease += g.placeholders.remove(limit-given, func(open placeholder) bool { return open.Outside == "" && matches(open) })
	g.recount()
	if given = from - g.target(); given > 0 {
		g.log.Info("gave up unfilled capacity", zap.Int("from", from), zap.Int("to", g.target()))
	}
	return given
}
