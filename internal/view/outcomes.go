package view

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// A successful scale-up starts the autoscaler's next loop at once. If that loop
// sees the launch fail, it tries the next group without waiting for a scan. So
// Refresh waits for the outcome, but only where failure is likely, because pods
// that arrive meanwhile wait too.
const (
	// outcomeWait counts from the request. AWS takes about 8 s to launch or fail.
	outcomeWait = 10 * time.Second
	// lately outlasts the autoscaler's longest backoff.
	lately = 35 * time.Minute

	deadlineMargin = time.Second
	outcomeCheck   = 20 * time.Millisecond
)

// awaitedLaunches holds, by node group, until when Refresh waits for its launch.
type awaitedLaunches struct {
	mu    sync.Mutex
	until map[string]time.Time
	// triedSpot is set once this process has asked a Spot group for nodes.
	triedSpot atomic.Bool
}

// expectOutcome follows an increase that was asked for at the given time.
func (v *View) expectOutcome(id string, asked time.Time) {
	if n, err := v.groups.NodeGroup(id); err != nil || !v.mayWellFail(n) {
		return
	}
	v.awaited.mu.Lock()
	defer v.awaited.mu.Unlock()
	if v.awaited.until == nil {
		v.awaited.until = map[string]time.Time{}
	}
	v.awaited.until[id] = asked.Add(outcomeWait)
}

// mayWellFail is true of a group that has failed lately, and of every Spot group
// once one has. A new process knows nothing of earlier failures, so it takes its
// first Spot request as likely to fail too.
func (v *View) mayWellFail(n *nodegroup.NodeGroup) bool {
	if !v.usesSpot(n) {
		return failedLately(n)
	}
	return !v.awaited.triedSpot.Swap(true) || slices.ContainsFunc(v.groups.NodeGroups(), func(other *nodegroup.NodeGroup) bool {
		return failedLately(other) && v.usesSpot(other)
	})
}

func failedLately(n *nodegroup.NodeGroup) bool {
	return n.LastFailure != nil && time.Since(n.LastFailure.Time) < lately
}

func (v *View) usesSpot(n *nodegroup.NodeGroup) bool {
	return slices.ContainsFunc(v.templates.Machines(n.Group.Name), func(m templates.Machine) bool {
		return slices.Contains(n.Group.Markets(m.Market), awsapi.Spot)
	})
}

// awaitOutcomes returns once no launch is awaited, or a second before the deadline.
func (v *View) awaitOutcomes(ctx context.Context) {
	for deadline, bounded := ctx.Deadline(); v.anyAwaited() && ctx.Err() == nil; time.Sleep(outcomeCheck) {
		if bounded && time.Until(deadline) < deadlineMargin+outcomeCheck {
			return
		}
	}
}

// anyAwaited forgets the launches that have an outcome or have used up their time.
func (v *View) anyAwaited() bool {
	v.awaited.mu.Lock()
	defer v.awaited.mu.Unlock()
	for id, until := range v.awaited.until {
		n, err := v.groups.NodeGroup(id)
		if err != nil || !time.Now().Before(until) || !slices.ContainsFunc(n.Placeholders, func(p nodegroup.Placeholder) bool { return p.Failure == nil }) {
			delete(v.awaited.until, id)
		}
	}
	return len(v.awaited.until) > 0
}
