package asg

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// launchTimeout bounds a whole synchronous launch, which may outlive its RPC.
	launchTimeout = time.Minute
	// shortageMemory is how long a node group stops offering growth after a
	// launch fell short of what the autoscaler was told. Asking again would earn
	// it a backoff, and the autoscaler does not count on a backed-off group's
	// booting nodes: it would order those a second time.
	shortageMemory = 5 * time.Minute
	// launchesToTrust must raise desired capacity before others go unfenced.
	launchesToTrust = 5
)

// errNotSynchronous says that AWS does not let this group use LaunchInstances.
var errNotSynchronous = fmt.Errorf("%w: synchronous launch is not available", ErrRefused)

type launchState struct {
	// shortUntil is keyed by NodeGroup.Zone.
	shortUntil map[string]time.Time
	refusal    string
	refusedAt  time.Time
}

// launch adds count nodes with LaunchInstances, in a turn. Until AWS answers
// they show as slots, so the RPC can succeed before its deadline however long
// that takes. It fails only if nothing launched.
func (g *group) launch(ctx context.Context, r *request, n *NodeGroup, count int, fenced bool) error {
	if err := g.fenceLaunch(ctx, fenced, count); err != nil {
		return err
	}
	zones := slices.Clone(n.Group.Zones)
	if n.Zone != "" {
		zones = []string{n.Zone}
	}
	g.promise(n, count)
	r.accept()

	var failure error
	missing := count
	for calls := 0; missing > 0 && len(zones) > 0; calls++ {
		// Instances may have entered service during the last call.
		if fenced = fenced && !g.manager.launchRaisesDesired(); fenced && calls > 0 {
			if _, failure = g.readForWrite(ctx, toSetSize); failure == nil {
				failure = g.fenceLaunch(ctx, fenced, missing)
			}
			if failure != nil {
				break
			}
		}
		picks := spread(filledByZone(g.latest()), zones, missing)
		zone := picks[0]
		asked := min(len(slices.DeleteFunc(picks, func(z string) bool { return z != zone })), awsapi.MaxLaunchBatch)
		launched, err := g.launchInZone(ctx, zone, asked)
		missing -= launched
		if err == nil {
			continue
		}
		if failure = err; !errors.Is(err, ErrNoCapacity) {
			break
		}
		zones = slices.DeleteFunc(zones, func(z string) bool { return z == zone })
	}

	// gRPC ends a call's context once it has been answered.
	answered := r.caller.Err() != nil
	g.update(func() {
		g.slots.remove(g.launching, func(open slot) bool { return n.covers(open.zone) })
		g.launching = 0
		if missing > 0 && (missing < count || answered) {
			if g.launches.shortUntil == nil {
				g.launches.shortUntil = map[string]time.Time{}
			}
			g.launches.shortUntil[n.Zone] = time.Now().Add(shortageMemory)
		}
		if fenced {
			// Someone may have raised the size meanwhile, and ours come on top of that.
			g.startGuard(measure(g.aws).target + count - missing)
		}
	})
	if missing < count {
		return nil
	}
	return failure
}

// fenceLaunch prepares for a launch that leaves desired capacity alone, after
// which AWS would see a surplus.
func (g *group) fenceLaunch(ctx context.Context, fenced bool, count int) error {
	s := measure(g.latest())
	if !fenced {
		return nil
	}
	ceiling := max(s.target, s.filled) + count
	if s.filled > 0 {
		if err := g.raiseFence(ctx, ceiling); err != nil {
			return err
		}
	}
	g.locked(func() { g.startGuard(ceiling) })
	return nil
}

func (g *group) promise(n *NodeGroup, count int) {
	g.update(func() {
		g.launching, g.slots.notBefore = count, time.Now()
		if n.Zone != "" {
			for range count {
				g.addSlot(n.Zone)
			}
		}
	})
}

// launchInZone returns how many nodes launched and, if too few, why.
func (g *group) launchInZone(ctx context.Context, zone string, count int) (int, error) {
	current := g.latest()
	s := measure(current)
	result, err := g.callLaunch(ctx, awsapi.LaunchRequest{Group: g.name, Zone: zone, Capacity: s.units(count), Token: rand.Text()})
	launched, reasons := len(result.Instances), strings.Join(result.Errors, "; ")
	if refusal := launchRefusal(err, reasons); refusal != "" && launched == 0 {
		g.update(func() { g.launches.refusal, g.launches.refusedAt = refusal, time.Now() })
		return 0, errNotSynchronous
	}
	if err != nil {
		return 0, err
	}
	if launched > 0 {
		w := write{from: current.Desired, to: current.Desired + s.units(launched), launched: result.Instances}
		g.update(func() {
			g.apply(w)
			g.launching = max(0, g.launching-launched)
			g.slots.remove(launched, func(open slot) bool { return open.zone == zone })
		})
		ids := make([]string, launched)
		for i, instance := range result.Instances {
			ids[i] = instance.ID
		}
		g.log.Info("launched instances", zap.Int("from", s.target), zap.Int("to", s.target+launched), zap.String("zone", zone), zap.Strings("instances", ids))
		if launched < count || !g.manager.launchRaisesDesired() {
			if err := g.squareDesired(ctx, w, count-launched); err != nil {
				g.log.Warn("cannot confirm desired capacity after a launch", zap.String("error", awsapi.Describe(err)))
			}
		}
	}
	if launched >= count {
		return launched, nil
	}
	g.locked(func() { g.countFailure(&Failure{Reason: reasonFor(reasons), Message: reasons}) })
	return launched, errorf(ErrNoCapacity, "%s in %s: %s", reasonFor(reasons), zone, reasons)
}

// callLaunch repeats the request, token and all, until its outcome is known.
func (g *group) callLaunch(ctx context.Context, request awsapi.LaunchRequest) (awsapi.LaunchResult, error) {
	for pause := rereadPause; ; pause = min(2*pause, ReadLag) {
		result, err := g.cloud.Launch(ctx, request)
		if err == nil || awsapi.Refused(err) || sleep(ctx, pause) != nil {
			return result, err
		}
	}
}

// launchRefusal is AWS's answer if it rules out LaunchInstances for the group.
func launchRefusal(err error, reasons string) string {
	code := awsapi.Code(err)
	switch {
	case awsapi.KindOf(err) == awsapi.Denied, code == "UnsupportedOperation", code == "InvalidAction":
		return awsapi.Describe(err)
	case strings.Contains(reasons, "ec2:CreateFleet"):
		return reasons
	}
	return ""
}

// launchRaisesDesired lets one sighting to the contrary outweigh all others,
// since someone else's resize can look like a launch's effect.
func (m *Manager) launchRaisesDesired() bool {
	return m.launchesSeenToRaise.Load() >= launchesToTrust && !m.sawLaunchLeaveDesired.Load()
}

// squareDesired makes desired capacity match a launch. AWS does not document
// whether LaunchInstances raises it by what launched, by what was asked for or
// not at all, so this looks.
func (g *group) squareDesired(ctx context.Context, w write, unfilled int) error {
	var read *awsapi.Group
	for asked, pause := time.Now(), rereadPause; ; {
		began := time.Now()
		var err error
		if read, err = g.cloud.GroupNow(ctx, g.name); err == nil {
			if read == nil {
				return nil
			}
			if _, listed := instancesByID(read)[w.launched[0].ID]; listed || began.Sub(asked) > ReadLag {
				break
			}
		} else {
			pause = min(2*pause, ReadLag)
		}
		if ended := sleep(ctx, pause); ended != nil {
			return errors.Join(ended, err)
		}
	}
	s := measure(read)
	if read.Desired < w.to {
		g.manager.sawLaunchLeaveDesired.Store(true)
		var owed int
		g.locked(func() { owed = g.owed })
		defer g.update(func() { g.owed = owed })
		return g.setDesired(ctx, (w.to+s.unit-1)/s.unit, "raised desired capacity to match a launch")
	}
	raisedByRequest := read.Desired == w.to+s.units(unfilled)
	if raisedByRequest || read.Desired == w.to {
		g.manager.launchesSeenToRaise.Add(1)
	}
	if raisedByRequest && unfilled > 0 {
		g.update(func() {
			g.apply(write{from: w.to, to: read.Desired})
			g.owed += unfilled
		})
	}
	return nil
}
