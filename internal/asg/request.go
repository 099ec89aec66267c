package asg

import (
	"context"
	"time"
)

const (
	// writeTimeout bounds a write that has begun. It is longer than the RPC's
	// deadline, because hanging up on AWS would leave the outcome unknown.
	writeTimeout = 15 * time.Second
	// patience is the longest that an accepted request waits for its work, and
	// replyMargin what it leaves of its deadline for the reply to travel.
	patience    = 4 * time.Second
	replyMargin = 750 * time.Millisecond
	// parallelCalls bounds the fan-out of one piece of work.
	parallelCalls = 25
)

// request is a write RPC whose work runs apart from its caller.
type request struct {
	// caller ends when the RPC does. Nothing new is started after that.
	caller   context.Context
	accepted chan struct{}
	done     chan error
}

func newRequest(caller context.Context) *request {
	return &request{caller: caller, accepted: make(chan struct{}), done: make(chan error, 1)}
}

// accept says that readers already see the effect, so the caller may be told
// of success before the work has finished.
func (r *request) accept() { close(r.accepted) }

func (r *request) wait() error {
	wait := patience
	if deadline, set := r.caller.Deadline(); set {
		wait = min(wait, time.Until(deadline)-replyMargin)
	}
	impatient := time.NewTimer(wait)
	defer impatient.Stop()
	var accepted <-chan struct{}
	for {
		select {
		case err := <-r.done:
			return err
		case <-impatient.C:
			accepted = r.accepted
		case <-accepted:
			return nil
		case <-r.caller.Done():
			return r.caller.Err()
		}
	}
}

// detach runs work under its own deadline, whatever becomes of the caller.
func (m *Manager) detach(timeout time.Duration, work func(context.Context)) {
	m.spawn(func() {
		ctx, cancel := context.WithTimeout(m.life, timeout)
		defer cancel()
		work(ctx)
	})
}

// writable finds the node group that a write names.
func (m *Manager) writable(id string) (*NodeGroup, error) {
	n, err := m.NodeGroup(id)
	switch {
	case err != nil:
		return nil, err
	case m.config.ReadOnly:
		return nil, errorf(ErrRefused, "the provider runs with --read-only")
	case !n.retiredAt.IsZero():
		return nil, errorf(ErrUnknownGroup, "%s is no longer listed", id)
	}
	return n, nil
}

// current is the node group as the turn's fresh read left it.
func (g *group) current(id string) (*NodeGroup, error) {
	if n := withID(g.views.Load().listed, id); n != nil {
		return n, nil
	}
	return nil, errorf(ErrUnknownGroup, "%s is no longer listed", id)
}

// begin opens a turn on behalf of one request.
func (g *group) begin(ctx context.Context, r *request, id string) (*NodeGroup, error) {
	if err := r.caller.Err(); err != nil {
		return nil, err
	}
	if _, err := g.readForWrite(ctx, toSetSize); err != nil {
		return nil, err
	}
	if err := r.caller.Err(); err != nil {
		return nil, err
	}
	return g.current(id)
}
