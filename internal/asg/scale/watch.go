package scale

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/failure"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// How often a group is looked at between polls, and for how long after a node was
// asked for. Most launches that fail do so in the first seconds.
const (
	eagerStep, eagerFor = 500 * time.Millisecond, 15 * time.Second
	closeStep, closeFor = time.Second, 3 * time.Minute
	rereadStep          = 5 * time.Second
	slowStep            = 20 * time.Second
	// deniedFor spares AWS reads that only a change of policy can help.
	deniedFor = 10 * time.Minute
)

// watchState follows the launches that AWS makes for the group.
type watchState struct {
	attempts    failure.Launches
	outcomes    failure.Outcomes
	lastFailure *failure.Failure
	failures    map[failure.Reason]int
	// pendingSince is shared with readers, so it is replaced and never changed.
	pendingSince map[string]time.Time
	stuckLogged  time.Time

	// askedAt is when a node was last found missing, and guardUntil the end of the
	// hold after an unfenced write.
	askedAt, guardUntil time.Time
	// activitiesAt and rereadAt are when each was last asked for.
	activitiesAt, rereadAt, deniedUntil time.Time
	listing                             bool
}

// planWatch asks for the reads that the group's state calls for.
func (g *Group) planWatch() {
	expired := func(limit nodegroup.Cap) bool { return g.expires(limit.Until) }
	g.launches.caps = slices.DeleteFunc(g.launches.caps, expired)
	if g.config.NoWatch {
		return
	}
	w := &g.watch
	activitiesStep, readStep := g.watchSteps()
	if activitiesStep > 0 && !w.listing && g.expires(later(w.activitiesAt.Add(activitiesStep), w.deniedUntil)) {
		since := g.now.Add(-time.Minute)
		if oldest := g.placeholders.open; len(oldest) > 0 && oldest[0].Asked.Before(since) {
			since = later(oldest[0].Asked, g.now.Add(-failure.Memory/2))
		}
		var listed []awsapi.Activity
		w.activitiesAt = g.now
		w.listing = true
		g.effects.Calls = append(g.effects.Calls, Call{Watch: true, Send: func(ctx context.Context, cloud Cloud, name string) (err error) {
			listed, err = cloud.Activities(ctx, name, since)
			return err
		}, then: func(err error) { g.observeActivities(listed, err) }})
	}
	if readStep > 0 && g.expires(w.rereadAt.Add(readStep)) {
		w.rereadAt = g.now
		g.effects.Reread = true
		g.wakeAt(g.now.Add(readStep))
	}
}

// watchSteps are the pauses between reads of activities and of the group. Zero
// leaves it to the poll.
func (g *Group) watchSteps() (activities, read time.Duration) {
	w, p := &g.watch, &g.placeholders
	awaited := p.count(func(open placeholder) bool { return open.Outside == "" && open.Failure == nil }) > 0
	switch sinceAsked := g.now.Sub(w.askedAt); {
	case g.retired != "" || g.size.Held != "" || g.current.Suspends(awsapi.ProcessLaunch):
	case awaited && sinceAsked < eagerFor:
		activities, read = eagerStep, rereadStep
	case (awaited || g.size.Starting > 0) && sinceAsked < closeFor:
		activities, read = closeStep, rereadStep
	case !g.writes.awaitsPauseUntil.IsZero():
		activities = closeStep
	case len(p.open) > p.outside():
		activities = slowStep
	}
	if g.fence != nil && g.now.Before(w.guardUntil) {
		read = closeStep
	} else if g.desired.disputed && g.retired == "" {
		read = rereadStep
	}
	return activities, read
}

func (g *Group) observeActivities(listed []awsapi.Activity, err error) {
	w := &g.watch
	w.listing = false
	if awsapi.KindOf(err) == awsapi.Denied {
		w.deniedUntil = g.now.Add(deniedFor)
	} else if err != nil {
		w.activitiesAt = g.now.Add(rereadStep)
	}
	// A launch's activity may show before its instance does, and a placeholder
	// that has been filled must not be reported as failed.
	var launched []awsapi.Instance
	news := w.attempts.Observe(listed, g.now)
	w.outcomes = w.outcomes.With(news...)
	for _, attempt := range news {
		if attempt.Instance == "" {
			continue
		}
		if len(g.current.Zones) == 1 && attempt.Zone == "" {
			attempt.Zone = g.current.Zones[0]
		}
		w.rereadAt = time.Time{}
		if attempt.Failure != nil {
			g.instances.died[attempt.Instance] = g.now
			g.placeholders.asked = g.readAt.Add(-MaxReadLag)
		} else if attempt.Zone != "" && g.readAt.Sub(attempt.Time) < MaxReadLag {
			launched = append(launched, awsapi.Instance{ID: attempt.Instance, Zone: attempt.Zone, State: capacity.StatePending})
		}
	}
	if len(launched) > 0 {
		g.instances.add(launched, g.now)
	}
	g.instances.markEnds()
	g.recount()
	g.judgePlaceholders()
}

// trackPending times Starting instances, and logs each that is stuck once.
func (g *Group) trackPending() {
	w := &g.watch
	if g.size.Starting == 0 {
		w.pendingSince = nil
		return
	}
	pending := make(map[string]time.Time, g.size.Starting)
	for _, instance := range g.current.Instances {
		if capacity.PhaseOf(instance.State) != capacity.Starting {
			continue
		}
		since, known := w.pendingSince[instance.ID]
		if !known {
			since = g.now
		}
		if stuckAt := since.Add(g.config.StuckAfter); stuckAt.After(w.stuckLogged) && !stuckAt.After(g.now) {
			g.log.Warn("instance is stuck launching; check the group's launch lifecycle hooks",
				zap.String("instance", instance.ID), zap.String("state", instance.State), zap.Duration("waited", g.now.Sub(since).Round(time.Second)))
		}
		pending[instance.ID] = since
	}
	w.pendingSince = pending
	w.stuckLogged = g.now
}
