package scale

import (
	"context"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// The pause after background work has failed doubles between these.
const firstRetry, longestRetry = time.Second, 30 * time.Second

// Cloud is the part of AWS that calls are sent to. See awsapi.Client.
type Cloud interface {
	GroupNow(ctx context.Context, name string) (*awsapi.Group, error)
	Activities(ctx context.Context, group string, since time.Time) ([]awsapi.Activity, error)
	Nodegroup(ctx context.Context, cluster, name string) (awsapi.Nodegroup, error)
	SetDesired(ctx context.Context, group string, desired int) error
	SetLimits(ctx context.Context, group string, minimum, maximum int) error
	Terminate(ctx context.Context, group string, ids []string, decrement bool) error
	Launch(ctx context.Context, request awsapi.LaunchRequest) (awsapi.LaunchResult, error)
	Suspend(ctx context.Context, group, process string) error
	Resume(ctx context.Context, group, process string) error
	Unprotect(ctx context.Context, group string, ids []string) error
	PutTags(ctx context.Context, group string, tags map[string]string) error
	DeleteTags(ctx context.Context, group string, keys []string) error
}

// Call is one request to AWS. The rules describe it, and the caller of Step sends it.
type Call struct {
	// Write says what the call changes, for people. It is "" for a read.
	Write string
	// Send runs outside Step, so it must not touch the Group.
	Send func(ctx context.Context, cloud Cloud, group string) error
	// After is a pause before sending. A Watch can wait for other groups' turns.
	After time.Duration
	Watch bool

	then func(error)
}

// Answered is the event that ends the call.
func (c Call) Answered(err error) Event { return func(*Group) { c.then(err) } }

// progress is how far the next write has come. Each takes a fresh read, then a
// fence if it is doubtful, then the write itself.
type progress struct {
	// calls counts those in flight that the next write must wait for.
	calls         int
	fresh, fenced bool
	// Background work waits for a turn, so that many groups cannot flood AWS.
	awaitsTurn bool
	endTurn    func()
	retryAt    time.Time
	retryPause time.Duration
}

func (w *progress) underWay() bool { return w.calls > 0 || w.awaitsTurn }

// Turn answers Effects.Turn. The group calls end when it has run out of work.
func Turn(end func()) Event {
	return func(g *Group) { g.work.awaitsTurn, g.work.endTurn = false, end }
}

// advance starts the next call, if there is work and none is in flight.
func (g *Group) advance() {
	for w := &g.work; w.calls == 0; {
		next, background := g.nextWork()
		switch {
		case next == nil:
			if w.endTurn != nil {
				g.effects.Notify = append(g.effects.Notify, w.endTurn)
			}
			w.fresh = false
			w.fenced = false
			w.endTurn = nil
			return
		case background && w.endTurn == nil:
			g.effects.Turn = !w.awaitsTurn
			w.fresh = false
			w.fenced = false
			w.awaitsTurn = true
			return
		case !w.fresh:
			g.readAfresh()
		default:
			next()
			g.recount()
		}
	}
}

// nextWork is the most pressing thing that can be done now, or nil.
func (g *Group) nextWork() (next func(), background bool) {
	switch mayRetry := !g.config.ReadOnly && g.reached(g.work.retryAt); {
	case mayRetry && g.raiseIsDue():
		return g.raise, false
	case mayRetry && g.unfencedSurplus():
		return g.coverAtOnce, false
	case mayRetry && g.nextLaunch() != nil:
		return g.startLaunch, false
	case len(g.requests) > 0 && g.requests[0].Delta > 0:
		return func() { g.acceptIncrease(g.requests[0]) }, false
	case len(g.requests) > 0 && mayRetry && g.fenceWork() != nil:
		return g.fenceWork(), false // Steady deletions must not keep a fence up.
	case len(g.requests) > 0:
		return g.deleteInstances, false
	case !mayRetry:
		return nil, false
	case g.fenceWasRemoved() || g.fenceIsAbandoned():
		return func() { g.raiseFence(false, nil) }, true
	case g.lowerIsDue():
		return g.lower, true
	case g.fenceWork() != nil:
		return g.fenceWork(), true
	case g.limitsAreDue():
		return g.writeLimits, true
	}
	return nil, false
}

// call starts a call that the next write must wait for.
func (g *Group) call(write string, send func(context.Context, Cloud, string) error, then func(error)) {
	g.work.calls++
	g.effects.Calls = append(g.effects.Calls, Call{Write: write, Send: send, then: func(err error) {
		g.work.calls--
		then(err)
	}})
}

// pause holds work back after a failure, and tells failed unless that is nil.
func (g *Group) pause(what string, err error, failed func(error)) {
	w := &g.work
	w.retryPause = min(max(2*w.retryPause, firstRetry), longestRetry)
	w.retryAt = g.now.Add(w.retryPause)
	w.fresh = false
	w.fenced = false
	g.log.Warn("cannot "+what, cause(err))
	if failed != nil {
		failed(err)
	}
}
