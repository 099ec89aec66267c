package model_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/discovery"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
)

const (
	stepsPerHistory = 25
	// busyNode is in service throughout most histories, so that their group always has instances.
	busyNode = "i-busy"
)

// history is one random run.
type history struct {
	defect defect
	sim    *awssim.Sim
	config asg.Config
	// throughSDK is true of one history in 50. The rest call the simulator
	// directly, which is quicker and spares the provider no fault by a retry.
	throughSDK bool
	// unfenced is true of one in 20, whose role may neither suspend nor tag.
	unfenced     bool
	scanInterval time.Duration
	log          *zap.Logger
	logs         *observer.ObservedLogs
	random       *rand.Rand

	replicas [2]*replica
	// active is the replica that the autoscaler calls, or nil between leaders.
	active atomic.Pointer[replica]
	rpcs   sync.WaitGroup
	// terminations counts those in flight.
	terminations atomic.Int32

	// mu guards what the simulator's callbacks share with the steps.
	mu          sync.Mutex
	chance      *rand.Rand
	faultsUntil time.Time
	denied      string
	deniedUntil time.Time
	landOnWrite bool
	oracle
}

func runHistory(t *testing.T, seed uint64, broken defect) *history {
	h := &history{defect: broken, throughSDK: seed%50 == 0, unfenced: seed%20 == 1, random: rand.New(rand.NewPCG(seed, 1)), chance: rand.New(rand.NewPCG(seed, 2))}
	synctest.Test(t, func(t *testing.T) {
		h.setUp()
		h.replicas = [2]*replica{h.start("a"), h.start("b")}
		h.activate(h.replicas[0])
		ctx, stopLoops := context.WithCancel(t.Context())
		go h.runLoops(ctx)
		go h.runScript(ctx)
		time.Sleep(h.oneOf(0, 70*time.Second))
		for range stepsPerHistory {
			h.step()
			time.Sleep(h.oneOf(0, 0, 50*time.Millisecond, 500*time.Millisecond, 2*time.Second, 6*time.Second, 20*time.Second, 65*time.Second))
		}
		h.settle()
		h.probe()
		h.checkEnd()
		stopLoops()
		for _, r := range h.replicas {
			r.stop(0)
		}
		time.Sleep(2 * time.Minute)
	})
	return h
}

func (h *history) oneOf(durations ...time.Duration) time.Duration {
	return durations[h.random.IntN(len(durations))]
}

func (h *history) setUp() {
	r := h.random
	core, logs := observer.New(zap.DebugLevel)
	h.sim, h.log, h.logs = awssim.New(), zap.New(core), logs
	h.config.Selector, _ = discovery.ParseSelector([]string{simtest.Discovery}, nil, "")
	h.config.Mode.Synchronous = r.IntN(3) == 0
	h.config.Mode.Split = h.config.Mode.Synchronous && r.IntN(2) == 0

	longestLag, steady := h.oneOf(0, 2*time.Second, 10*time.Second, scale.MaxReadLag, scale.MaxReadLag), r.IntN(3) == 0
	settings := awssim.Settings{
		Latency: h.oneOf(20*time.Millisecond, 100*time.Millisecond, 400*time.Millisecond), Intercept: h.intercept,
		ClockSkew: h.oneOf(0, 5*time.Second, -5*time.Second, 24*time.Hour, -24*time.Hour), NoBatchTerminate: r.IntN(4) == 0,
		LaunchRaises: awssim.LaunchEffect(r.IntN(3)), LaunchIgnoresMax: r.IntN(2) == 0, LaunchAnswersEarly: r.IntN(4) == 0,
		WhileSuspended: awssim.SuspendedTermination(r.IntN(3)), RaiseKeepsRetryDelay: r.IntN(2) == 0, CountsUnwantedLaunches: r.IntN(2) == 0,
		ReadLag: func() time.Duration {
			if steady {
				return longestLag
			}
			h.mu.Lock()
			defer h.mu.Unlock()
			return time.Duration(h.chance.Int64N(int64(longestLag) + 1))
		},
	}
	group := awssim.Group{
		Group: awsapi.Group{Min: r.IntN(2), Max: 16, Desired: 1 + r.IntN(5), Zones: simtest.Zones(), Suspended: []string{awsapi.ProcessAZRebalance}},
		Timing: awssim.Timing{
			Decision: h.oneOf(0, awssim.AtOnce, 14*time.Second), Launch: h.oneOf(0, time.Second, 10*time.Second, scale.MaxHiddenLaunch),
			Boot: h.oneOf(0, awssim.AtOnce, 30*time.Second), Shutdown: h.oneOf(0, awssim.AtOnce, time.Minute),
			ScaleIn: h.oneOf(0, time.Millisecond), Retry: h.oneOf(0, 30*time.Second), Rebalance: h.oneOf(0, 5*time.Second),
		},
	}
	if r.IntN(3) == 0 {
		group.Suspended = nil
	}
	h.scanInterval = h.oneOf(10*time.Second, 10*time.Second, 30*time.Second, time.Minute)
	// The watch has a chance only against fresh reads, three seconds' grace and room to grow.
	if h.unfenced {
		h.config.Mode = nodegroup.LaunchMode{}
		settings.Latency, settings.ReadLag, settings.ScaleInWaitsAfresh = 100*time.Millisecond, nil, true
		group.Timing.ScaleIn, group.Max = 0, 100
	}
	h.sim.Configure(func(s *awssim.Settings) { *s = settings })
	group.Instances = make([]awsapi.Instance, group.Desired)
	if r.IntN(8) > 0 {
		group.Instances[0].ID = busyNode
	}
	if last := group.Desired - 1; last > 0 && r.IntN(3) == 0 {
		group.Instances[last] = awsapi.Instance{ID: protectedNode, Protected: true}
	}
	if r.IntN(12) == 0 {
		group.Suspended = append(group.Suspended, awsapi.ProcessTerminate)
	}
	if r.IntN(2) == 0 {
		group.FailWith = awssim.NoSpotCapacity
	}
	simtest.Add(h.sim, group, awsapi.LaunchTemplate{})
	h.ownersSuspended = group.Suspended
	h.note("set-up: %+v, min %d, %v, %+v, lag %s steady %t, %+v, scan %s, unfenced %t", group.Timing, group.Min, group.Suspended, settings, longestLag, steady, h.config.Mode, h.scanInterval, h.unfenced)
}

// runLoops calls as the autoscaler does when it has nothing to do.
func (h *history) runLoops(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(h.scanInterval) {
		if r := h.active.Load(); r != nil {
			r.TakeCharge(r.connection.Load())
			_ = r.Refresh() // It fails only after five minutes without a poll.
		}
	}
}

// runScript reads as a monitoring script does, on a connection of its own each time.
func (h *history) runScript(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(45 * time.Second) {
		if r := h.active.Load(); r != nil {
			script := &asg.Connection{}
			for _, node := range r.Nodes(r.NodeGroups()[0]) {
				r.NodeGroupFor(script, asg.NodeRef{ProviderID: node.ProviderID, Name: "a guess"})
			}
			script.Close()
		}
	}
}

func (h *history) intercept(action string) (fault awssim.Fault) {
	h.mu.Lock()
	roll, land := h.chance.IntN(20), h.landOnWrite && action == "autoscaling:SetDesiredCapacity"
	h.landOnWrite = h.landOnWrite && !land
	faulty, late := time.Now().Before(h.faultsUntil), time.Duration(1+h.chance.IntN(40))*time.Second
	denied := action == h.denied && time.Now().Before(h.deniedUntil) ||
		h.unfenced && (action == "autoscaling:SuspendProcesses" || action == "autoscaling:CreateOrUpdateTags")
	h.mu.Unlock()
	if land {
		h.landIfShort()
	}
	switch {
	case denied:
		return awssim.Fault{Before: simtest.Denied()}
	case !faulty || roll > 8:
		return fault
	case roll < 2:
		fault.Before = awssim.Throttled()
	case roll < 4:
		fault.Before = awssim.Unavailable()
	case roll < 6:
		fault.After = awssim.Unavailable()
	case roll < 8:
		fault.ReplyDelay = 2 * time.Second
	case action == "autoscaling:SetDesiredCapacity" || action == "autoscaling:TerminateInstanceInAutoScalingGroup":
		fault.AppliedAfter = late
		h.expectLateWrite(late)
	}
	if !strings.Contains(action, "Describe") {
		h.note("fault on %s: %+v", action, fault)
	}
	return fault
}

// landIfShort lands a launch that nothing announced.
func (h *history) landIfShort() {
	if h.sim.Unfilled("g") > 0 {
		h.note("late launch %s", h.sim.Land("g"))
	}
}

// settle lets faults end, fences come down and all else finish.
func (h *history) settle() {
	h.rpcs.Wait()
	h.mu.Lock()
	h.faultsUntil, h.landOnWrite = time.Time{}, false
	h.mu.Unlock()
	for _, r := range h.replicas {
		r.cutOffUntil.Store(0)
	}
	h.endDenial()
	for quiet, end := 0, time.Now().Add(20*time.Minute); quiet < 4; time.Sleep(25 * time.Second) {
		if time.Now().After(end) {
			h.violate("a fence or a write is left 20 minutes after all trouble ended")
			return
		}
		quiet++
		for _, r := range h.replicas {
			n := r.NodeGroups()[0]
			if n.Fence.State != "" || n.PendingDecrease > 0 || slices.ContainsFunc(n.Placeholders, isLaunching) {
				quiet = 0
			}
			if n.Fence.Obstacle == nodegroup.WouldLoseNode {
				h.raiseMaximum()
			}
		}
	}
}

// raiseMaximum does as the alert advises.
func (h *history) raiseMaximum() {
	h.sim.Edit("g", func(g *awssim.Group) {
		g.Max = max(g.Max, len(g.Instances))
		h.note("the owner raises the maximum to %d", g.Max)
	})
}

func isLaunching(p nodegroup.Placeholder) bool { return p.Outside != "" && p.Failure == nil }

func (h *history) note(format string, args ...any) { h.log.Sugar().Infof("> "+format, args...) }

func (h *history) transcript() string {
	var text strings.Builder
	for _, entry := range h.logs.All() {
		fields := entry.ContextMap()
		delete(fields, "group")
		fmt.Fprintln(&text, entry.Time.Format("15:04:05.000"), entry.LoggerName, entry.Message, fields)
	}
	return text.String()
}
