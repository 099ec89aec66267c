package asg

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// watchRate and watchBurst are the steps per second that all watchers share.
	watchRate, watchBurst = 12, 24

	// A watcher steps fastest while a node is at stake, fast while a launch's
	// outcome is awaited, and slowly once nothing is expected soon.
	guardStep = 400 * time.Millisecond
	closeStep = time.Second
	slowStep  = 10 * time.Second
	// closeWatch is how long after it was asked for a node is watched closely.
	closeWatch = 3 * time.Minute
	// rereadEvery is how often a group is read while its activities show nothing new.
	rereadEvery = 3 * time.Second
	// activityHistory reaches back past the longest launch that can end in failure now.
	activityHistory = 2 * failureLookback
)

type watchState struct {
	running bool
	// hurry interrupts a slow step's pause.
	hurry chan struct{}
	// closeUntil moves each time that capacity is asked for.
	closeUntil time.Time
	slotsMade  int
}

// watchStep is the pause before the watcher's next step, or 0 if the poller
// can look after the group. The state must be locked.
func (g *group) watchStep(s size) time.Duration {
	switch {
	case g.guard.active():
		return guardStep
	case g.manager.config.OneLook || g.manager.isClosing() || g.retired != "":
		return 0
	case g.owed > 0 || g.journal.open() || !g.manager.config.ReadOnly && g.foreignFence() != nil:
		return closeStep
	case s.held != "" || g.aws.Suspends(awsapi.ProcessLaunch):
		return 0
	}
	awaited := s.starting > 0 || slices.ContainsFunc(g.slots.open, func(open slot) bool { return open.failure == nil })
	switch {
	case awaited && time.Now().Before(g.watch.closeUntil):
		return closeStep
	case len(g.slots.open) > 0:
		return slowStep
	}
	return 0
}

// watchIfNeeded starts or hurries the watcher. The state must be locked.
func (g *group) watchIfNeeded(s size) {
	w := &g.watch
	if w.slotsMade != g.slots.serial {
		w.slotsMade, w.closeUntil = g.slots.serial, time.Now().Add(closeWatch)
	}
	step := g.watchStep(s)
	switch {
	case step == 0:
	case !w.running:
		w.running, w.hurry = true, make(chan struct{}, 1)
		hurry := w.hurry
		g.manager.spawn(func() { g.runWatcher(hurry) })
	default:
		select {
		case w.hurry <- struct{}{}:
		default:
		}
	}
}

func (g *group) runWatcher(hurry <-chan struct{}) {
	life := g.manager.life
	var seen []awsapi.Activity
	// The first step comes early: most launches that fail do so at once.
	lastStep := time.Now().Add(guardStep - closeStep)
	closing, failures := g.manager.closing, 0
	for first := true; ; {
		var step time.Duration
		g.locked(func() {
			step = g.watchStep(g.size())
			g.watch.running = step > 0 && life.Err() == nil
		})
		if step == 0 || life.Err() != nil {
			return
		}
		if first {
			step = min(step, closeStep)
		}
		select {
		case <-time.After(time.Until(lastStep.Add(min(step<<failures, slowStep)))):
			lastStep = time.Now()
			ctx, cancel := context.WithTimeout(life, writeTimeout)
			var err error
			if seen, err = g.look(ctx, seen, first); err != nil {
				g.log.Debug("cannot watch group", zap.String("error", awsapi.Describe(err)))
				failures = min(failures+1, 3)
			} else {
				failures, first = 0, false
			}
			cancel()
		case <-hurry:
		case <-closing:
			closing = nil
		case <-life.Done():
		}
	}
}

// look is one step of the watcher. It returns the activities that it has seen.
func (g *group) look(ctx context.Context, seen []awsapi.Activity, first bool) ([]awsapi.Activity, error) {
	var guarded, launching, due bool
	g.locked(func() {
		if !g.manager.config.ReadOnly {
			g.adoptAbandonedFence()
		}
		s := g.size()
		guarded, launching = g.guard.active(), s.starting+len(g.slots.open) > 0
		due = first && launching || time.Since(g.readAt.time) > rereadEvery
	})
	if !guarded {
		if err := g.manager.watchBudget.Wait(ctx); err != nil {
			return seen, err
		}
	}
	activities := seen
	var activitiesErr error
	if guarded || launching {
		activities, activitiesErr = g.activities(ctx)
	}
	current := true
	if guarded || due || !slices.Equal(activities, seen) {
		var err error
		if current, err = g.reread(ctx, guarded); err != nil {
			return seen, err
		}
	}
	// A failure means something only beside a shortfall read after it.
	if current && activitiesErr == nil && launching {
		g.update(func() {
			if failure := LatestFailure(activities); g.slots.explain(failure) {
				g.countFailure(failure)
			}
		})
	}
	if guarded {
		g.tendGuard(ctx, activities, activitiesErr == nil)
	}
	if !g.manager.isClosing() {
		_ = g.tryToRepay(ctx) // It logs a refusal, and no caller is waiting.
	}
	if !current || activitiesErr != nil {
		return seen, activitiesErr
	}
	return activities, nil
}

// reread reads the group outside a turn, and reports whether the read was used.
func (g *group) reread(ctx context.Context, urgent bool) (used bool, err error) {
	start := g.manager.beginRead()
	var read *awsapi.Group
	if urgent {
		read, err = g.cloud.GroupNow(ctx, g.name)
	} else {
		var reads []*awsapi.Group
		if reads, err = g.cloud.GroupsNamed(ctx, []string{g.name}); len(reads) > 0 {
			read = reads[0]
		}
	}
	if err != nil {
		return false, err
	}
	g.locked(func() {
		if used = !g.overtaken(start); used {
			g.absorb(read, start)
		}
	})
	return used, nil
}

// activities is the group's recent history, or nothing if that is not permitted.
func (g *group) activities(ctx context.Context) ([]awsapi.Activity, error) {
	if g.denied(actionActivities) {
		return nil, nil
	}
	since := time.Now().Add(-time.Minute)
	g.locked(func() {
		for _, open := range g.slots.open {
			if open.asked.Before(since) {
				since = open.asked
			}
		}
	})
	if oldest := time.Now().Add(-activityHistory); since.Before(oldest) {
		since = oldest
	}
	activities, err := g.cloud.Activities(ctx, g.name, since.Truncate(time.Second))
	if g.noteDenial(actionActivities, err) {
		return nil, nil
	}
	return activities, err
}
