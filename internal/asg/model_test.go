package asg_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
)

var (
	histories = flag.Uint64("histories", 1000, "how many random histories the model test runs")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
)

const (
	stepsPerHistory = 25
	// newcomerAge is the read lag, the longest launch here and a few calls. AWS
	// may end an instance so young before reads show it and it can be fenced.
	newcomerAge = 12 * time.Second
	// launchCall allows for retries of a LaunchInstances call. If
	// it left desired capacity alone, what entered service meanwhile is exposed.
	launchCall = 8 * time.Second
)

func TestRandomHistoriesKeepTheInvariants(t *testing.T) {
	failures, newcomers := 0, 0
	for seed := *firstSeed; seed < *firstSeed+*histories && failures < 3; seed++ {
		h := runHistory(t, seed, false)
		if newcomers += h.newcomers; len(h.violations) > 0 {
			failures++
			t.Errorf("-seed=%d -histories=1: %s\n%s", seed, strings.Join(h.violations, "; "), h.transcript())
		}
	}
	t.Logf("%d histories; AWS ended %d instances that had only just entered service", *histories, newcomers)
}

func TestTheModelCatchesAMissingFence(t *testing.T) {
	for seed := uint64(1); seed <= 1000; seed++ {
		if h := runHistory(t, seed, true); slices.ContainsFunc(h.violations, func(v string) bool { return strings.HasPrefix(v, "AWS ended") }) {
			t.Logf("history %d: %s", seed, h.violations[0])
			return
		}
	}
	t.Error("no history lost a node without the fence")
}

// unfenced pretends to protect instances.
type unfenced struct{ asg.Cloud }

func (unfenced) Protect(context.Context, string, []string, bool) error { return nil }

// history is one random run of a manager against a misbehaving AWS.
type history struct {
	sim    *awssim.Sim
	cloud  asg.Cloud
	config asg.Config
	log    *zap.Logger
	logs   *observer.ObservedLogs

	manager *asg.Manager
	stop    func(crash bool)
	rpcs    sync.WaitGroup

	// mu guards what the simulator's callbacks share with the steps.
	mu             sync.Mutex
	random, chance *rand.Rand
	faultsUntil    time.Time
	landOnWrite    bool

	// judged is how many of the simulator's victims are accounted for.
	judged, newcomers int
	newcomerAge       time.Duration
	violations        []string
}

func runHistory(t *testing.T, seed uint64, withoutFence bool) *history {
	h := &history{random: rand.New(rand.NewPCG(seed, 1)), chance: rand.New(rand.NewPCG(seed, 2))}
	synctest.Test(t, func(*testing.T) {
		h.setUp()
		if withoutFence {
			h.cloud = unfenced{h.cloud}
		}
		h.start()
		for range stepsPerHistory {
			h.step()
			time.Sleep(h.oneOf(0, 0, 50*time.Millisecond, 500*time.Millisecond, 2*time.Second, 6*time.Second, 20*time.Second))
		}
		h.settle()
		h.checkEnd()
		h.stop(true)
		time.Sleep(time.Minute)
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
	h.cloud = h.sim.API()
	h.config.Selector, _ = asg.ParseSelector([]string{simtest.Discovery}, nil, "")
	h.config.SynchronousLaunch = r.IntN(2) == 0
	h.config.SplitZones = h.config.SynchronousLaunch && r.IntN(2) == 0

	longestLag := h.oneOf(0, time.Second, asg.ReadLag-time.Second/2)
	settings := awssim.Settings{
		Latency: h.oneOf(20*time.Millisecond, 100*time.Millisecond, 400*time.Millisecond), Intercept: h.intercept,
		NoBatchTerminate: r.IntN(4) == 0, LaunchRaises: awssim.LaunchEffect(r.IntN(3)), LaunchIgnoresMax: r.IntN(2) == 0,
		ReadLag: func() time.Duration {
			h.mu.Lock()
			defer h.mu.Unlock()
			return time.Duration(h.chance.Int64N(int64(longestLag) + 1))
		},
	}
	if h.newcomerAge = newcomerAge; h.config.SynchronousLaunch && settings.LaunchRaises == awssim.RaisesNothing {
		h.newcomerAge += launchCall
	}
	h.sim.Configure(func(s *awssim.Settings) { *s = settings })
	group := awssim.Group{
		Group:       awsapi.Group{Min: r.IntN(2), Max: 12, Desired: 1 + r.IntN(5), Zones: simtest.Zones(), Suspended: []string{awsapi.ProcessAZRebalance}},
		LaunchDelay: h.oneOf(0, time.Second, 6*time.Second), BootDelay: h.oneOf(0, 2*time.Second, 15*time.Second),
		ScaleInDelay: h.oneOf(0, time.Second), TerminateDelay: h.oneOf(0, 30*time.Second), RetryDelay: h.oneOf(2*time.Second, 20*time.Second),
	}
	group.Instances = make([]awsapi.Instance, group.Desired)
	if r.IntN(3) == 0 {
		group.Instances[0] = awsapi.Instance{ID: "i-users", Protected: true}
	}
	if r.IntN(2) == 0 {
		group.FailWith = awssim.NoSpotCapacity
	}
	simtest.Add(h.sim, group, awsapi.LaunchTemplate{})
	h.note("set-up: %+v %+v lag %s, synchronous %t, split %t", group, settings, longestLag, h.config.SynchronousLaunch, h.config.SplitZones)
}

func (h *history) intercept(action string) (fault awssim.Fault) {
	h.mu.Lock()
	roll, land := h.chance.IntN(8), h.landOnWrite && action == "autoscaling:SetDesiredCapacity"
	h.landOnWrite = h.landOnWrite && !land
	faulty := time.Now().Before(h.faultsUntil)
	h.mu.Unlock()
	if land {
		h.landIfShort()
	}
	switch {
	case !faulty || roll > 3:
		return fault
	case roll == 0:
		fault.Before = awssim.Throttled()
	case roll == 1:
		fault.Before = awssim.Unavailable()
	case roll == 2:
		fault.After = awssim.Unavailable()
	default:
		fault.ReplyDelay = 2 * time.Second
	}
	if !strings.Contains(action, "Describe") {
		h.note("fault on %s: %v", action, fault)
	}
	return fault
}

// landIfShort lands a launch that no activity announced.
func (h *history) landIfShort() {
	if h.sim.Unfilled("g") > 0 {
		h.note("late launch %s", h.sim.Land("g"))
	}
}

func (h *history) start() {
	manager := asg.New(h.config, h.cloud, h.log)
	ctx, cancel := context.WithCancel(context.Background())
	synced, stopped := make(chan struct{}), make(chan struct{})
	ready := sync.OnceFunc(func() { close(synced) })
	go func() {
		defer close(stopped)
		manager.Run(ctx, func([]*awsapi.Group) { ready() })
	}()
	<-synced
	h.manager, h.stop = manager, func(crash bool) {
		grace := time.Duration(0)
		if cancel(); !crash {
			h.rpcs.Wait()
			grace = 20 * time.Second
		}
		<-stopped
		closing, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		manager.Close(closing)
		h.rpcs.Wait()
	}
}

// rpc makes a call as the autoscaler does, without waiting for its outcome.
func (h *history) rpc(what string, call func(context.Context, *asg.Manager) error) {
	manager := h.manager
	h.note("%s", what)
	h.rpcs.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		h.note("%s: %v", what, call(ctx, manager))
	})
	synctest.Wait()
}

func (h *history) step() {
	r, groups := h.random, h.manager.NodeGroups()
	n, amount := groups[r.IntN(len(groups))], 1+r.IntN(3)
	nodes := n.Nodes()
	r.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	switch roll := r.IntN(100); {
	case roll < 22:
		h.rpc(fmt.Sprint("increase ", n.ID, " by ", amount), func(ctx context.Context, m *asg.Manager) error { return m.Increase(ctx, n.ID, amount) })
	case roll < 34:
		h.rpc(fmt.Sprint("decrease ", n.ID, " by ", amount), func(ctx context.Context, m *asg.Manager) error { return m.Decrease(ctx, n.ID, -amount) })
	case roll < 56:
		var refs []asg.NodeRef
		for _, node := range nodes[:min(amount, len(nodes))] {
			refs = append(refs, asg.NodeRef{ProviderID: node.ProviderID, CreateError: node.Failure != nil})
		}
		for range 1 + r.IntN(2) {
			h.rpc(fmt.Sprint("delete ", refs), func(ctx context.Context, m *asg.Manager) error { return m.Delete(ctx, n.ID, refs) })
		}
	case roll < 64:
		h.sim.Edit("g", func(g *awssim.Group) {
			g.FailWith, g.Stock = []string{"", awssim.NoSpotCapacity}[r.IntN(2)], r.IntN(3)
			h.note("launches fail with %q after %d", g.FailWith, g.Stock)
		})
	case roll < 73:
		h.mu.Lock()
		h.landOnWrite = true
		h.mu.Unlock()
	case roll < 76:
		h.landIfShort()
	case roll < 81:
		if instances := h.sim.Group("g").Instances; len(instances) > 0 {
			id := instances[r.IntN(len(instances))].ID
			h.note("reclaim %s", id)
			h.sim.Reclaim("g", id)
		}
	case roll < 89:
		until := time.Now().Add(h.oneOf(2*time.Second, 10*time.Second, 40*time.Second))
		h.mu.Lock()
		h.faultsUntil = until
		h.mu.Unlock()
	case roll < 95:
		crash := r.IntN(3) > 0
		h.note("restart, crash %t", crash)
		h.stop(crash)
		time.Sleep(h.oneOf(0, time.Second, 10*time.Second, time.Minute))
		h.start()
	case roll < 99:
		h.resizeFromOutside(amount)
	default:
		// What AWS ends for someone else's lowering is not our doing.
		h.settle()
		h.resizeFromOutside(-amount)
		h.settle()
		h.judged = len(h.sim.Victims())
	}
}

// resizeFromOutside keeps clear of our own writes, by the read lag: no write is
// conditional, so nothing can order the two.
func (h *history) resizeFromOutside(delta int) {
	h.rpcs.Wait()
	time.Sleep(15 * time.Second)
	h.judgeVictims()
	h.sim.Edit("g", func(g *awssim.Group) {
		if wanted := g.Desired + delta; wanted >= g.Min && wanted <= g.Max {
			g.Desired = wanted
		}
		h.note("outsider sets %d", g.Desired)
	})
	time.Sleep(asg.ReadLag)
}

// settle lets AWS back off from failing launches, and all else finish.
func (h *history) settle() {
	h.rpcs.Wait()
	h.sim.Edit("g", func(g *awssim.Group) { g.RetryDelay = 30 * time.Second })
	time.Sleep(3 * time.Minute)
}

func (h *history) judgeVictims() {
	victims := h.sim.Victims()
	for _, victim := range victims[h.judged:] {
		if entry := h.log.Check(zap.InfoLevel, "> AWS ended "+victim.ID); entry != nil {
			entry.Time = victim.At
			entry.Write()
		}
		if victim.InServiceFor < h.newcomerAge {
			h.newcomers++
		} else {
			h.violate("AWS ended %s, in service for %s", victim.ID, victim.InServiceFor)
		}
	}
	h.judged = len(victims)
}

func (h *history) checkEnd() {
	h.judgeVictims()
	for id, times := range h.sim.Decrements("g") {
		if times > 1 {
			h.violate("%s was decremented %d times", id, times)
		}
	}
	g, target := h.sim.Group("g"), 0
	for _, n := range h.manager.NodeGroups() {
		target += n.Target
	}
	// A zone's target counts its instances, even a surplus one that its user protects.
	if surplus := max(0, -h.sim.Unfilled("g")); target != g.Desired && (!h.config.SplitZones || target != g.Desired+surplus) {
		h.violate("the target is %d but desired capacity is %d", target, g.Desired)
	}
	for _, instance := range g.Instances {
		if instance.Protected != (instance.ID == "i-users") {
			h.violate("protection on %s is left %t", instance.ID, instance.Protected)
		}
	}
	if len(g.Tags) != 1 {
		h.violate("tags are left: %v", g.Tags)
	}
}

func (h *history) violate(format string, args ...any) {
	h.violations = append(h.violations, fmt.Sprintf(format, args...))
}

func (h *history) note(format string, args ...any) { h.log.Sugar().Infof("> "+format, args...) }

func (h *history) transcript() string {
	var text strings.Builder
	for _, entry := range h.logs.All() {
		fields := entry.ContextMap()
		delete(fields, "group")
		fmt.Fprintln(&text, entry.Time.Format("04:05.000"), entry.Message, fields)
	}
	return text.String()
}
