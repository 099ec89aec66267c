package scale

import (
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
)

// The kinds of refusal. Any other error from a write is AWS's or the context's.
var (
	ErrUnknownGroup = errors.New("unknown node group")
	ErrInvalid      = errors.New("invalid request")
	ErrRefused      = errors.New("refused")
	ErrUnavailable  = errors.New("unavailable")
)

// Errorf explains a refusal of the given kind.
func Errorf(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
}

// Request is one of the autoscaler's writes: an increase, a decrease, or with
// no Delta a deletion.
type Request struct {
	NodeGroup string
	Delta     int
	// AvoidZones are those in which a synchronous launch should not be tried.
	AvoidZones []string
	// Instances and Placeholders are what a deletion names, by id. Instances are
	// struck off as they end.
	Instances    map[string]DeleteReason
	Placeholders map[string]bool
	// Accepted hears that the request has taken effect for readers, so that its caller
	// may be told of success if Done is long in coming. Each may be called again.
	Accepted func()
	Done     func(error)

	failures int
}

// DeleteReason is why the autoscaler wants an instance gone.
type DeleteReason int

// An instance that is not Unneeded has no Node, as far as the autoscaler knows.
const (
	Unneeded DeleteReason = iota
	Unregistered
	ReportedFailed
)

// Made is the event of the request's arrival.
func (r *Request) Made(g *Group) {
	if r.Delta > 0 || len(r.Instances) > 0 {
		g.requests = append(g.requests, r)
		return
	}
	// Giving up placeholders is answered at once, because the autoscaler's loop waits for
	// it, group by group. The lowering follows in the background, with a read of its own.
	n, err := g.resizable(r.NodeGroup)
	switch {
	case err != nil:
	case r.Delta == 0:
		g.giveUp(len(r.Placeholders), r.names)
	default:
		// The autoscaler asks for too much as a matter of course, and a refusal
		// would end its loop.
		if given := g.giveUp(-r.Delta, func(open placeholder) bool { return n.Covers(open.Zone) }); given < -r.Delta {
			g.log.Info("decrease limited to unfilled capacity above the minimum", zap.Int("asked", -r.Delta), zap.Int("given", given))
		}
	}
	g.reply(err, r)
}

func (r *Request) names(open placeholder) bool { return r.Placeholders[open.ID] }

// Withdrawn is the event of nobody waiting for the request any more. A deletion must
// then not go ahead: the autoscaler has untainted its nodes, and pods may be back on them.
func (r *Request) Withdrawn(g *Group) {
	isIt := func(waiting *Request) bool { return waiting == r }
	g.requests = slices.DeleteFunc(slices.Clone(g.requests), isIt)
	g.accepted = slices.DeleteFunc(slices.Clone(g.accepted), isIt)
}

// resizable finds the node group that a request names.
func (g *Group) resizable(id string) (*nodegroup.NodeGroup, error) {
	n := nodegroup.WithID(g.NodeGroups(), id)
	switch {
	case n == nil:
		return nil, Errorf(ErrUnknownGroup, "%s is no longer listed", id)
	case n.Held:
		return nil, Errorf(ErrRefused, "%s cannot be resized: %s", g.current.Name, g.size.Held)
	}
	return n, nil
}

func (g *Group) reply(err error, requests ...*Request) {
	for _, r := range requests {
		r.Withdrawn(g)
		g.effects.Notify = append(g.effects.Notify, func() { r.Done(err) })
	}
}

func (g *Group) accept(r *Request) {
	r.Withdrawn(g)
	g.accepted = append(g.accepted, r)
	g.effects.Notify = append(g.effects.Notify, r.Accepted)
}

// answerAccepted reports success once AWS has every increase, and desired capacity
// has been confirmed or cannot be for now.
func (g *Group) answerAccepted() {
	if g.increase.nodes == 0 && (!g.writes.mustResend || !g.work.underWay()) {
		g.reply(nil, g.accepted...)
	}
}
