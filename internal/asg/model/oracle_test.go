package model_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
)

const protectedNode = "i-protected"

// oracle judges a history by what the simulator really holds.
type oracle struct {
	violations []string
	// judged is how many of the simulator's victims are accounted for.
	judged          int
	ownersSuspended []string
	samples         []sample
	lastTruth       string
	// lastEmpty is when the group was last known to have no instance, and emptyWrites
	// when it was written to while a read could still show that.
	lastEmpty   time.Time
	emptyWrites []time.Time
	deleted     []string
	// highestWrite is the most that AWS has been asked for since it was last reset.
	highestWrite int
}

// sample is the truth at one time, taken around each write.
type sample struct {
	at      time.Time
	desired int
}

func (h *history) violate(format string, args ...any) {
	h.note("VIOLATION: "+format, args...)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.violations = append(h.violations, fmt.Sprintf(format, args...))
}

func (h *history) sample() *awsapi.Group {
	g := h.sim.Group("g")
	h.noteIfEmpty(g)
	h.mu.Lock()
	defer h.mu.Unlock()
	if truth := fmt.Sprintf("desired %d, %+v, suspended %v", g.Desired, capacity.FilledByZone(g), g.Suspends(awsapi.ProcessTerminate)); truth != h.lastTruth {
		h.lastTruth = truth
		h.note("AWS has %s", strings.ReplaceAll(truth, "us-east-1", ""))
	}
	h.samples = append(h.samples, sample{time.Now(), g.Desired})
	return g
}

func (h *history) noteIfEmpty(g *awsapi.Group) {
	if !slices.ContainsFunc(g.Instances, capacity.Fills) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.lastEmpty = time.Now()
	}
}

func (h *history) beforeWrite() {
	g := h.sample()
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.lastEmpty) <= scale.MaxReadLag && !g.Suspends(awsapi.ProcessTerminate) {
		h.emptyWrites = append(h.emptyWrites, time.Now())
	}
}

func (h *history) sawWrite(desired int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.highestWrite = max(h.highestWrite, desired)
}

func (h *history) expectLateWrite(after time.Duration) {
	time.AfterFunc(after+time.Millisecond, func() { h.sample() })
}

func (h *history) expectGone(instances []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.deleted = append(h.deleted, instances...)
}

// judgeVictims allows none on a group that had instances. A write to one that reads
// show empty needs no fence, and may cost instances that launched around that time.
func (h *history) judgeVictims() {
	victims := h.sim.Victims()
	h.mu.Lock()
	emptyWrites := h.emptyWrites
	h.mu.Unlock()
	for _, victim := range victims[h.judged:] {
		h.note("AWS ended %s at %s", victim.ID, victim.At.Format("15:04:05.000"))
		if victim.InServiceFor > 2*scale.MaxReadLag || !slices.ContainsFunc(emptyWrites, func(at time.Time) bool {
			return !at.After(victim.At) && victim.At.Sub(at) < 2*time.Minute
		}) {
			h.violate("AWS ended %s, in service for %s", victim.ID, victim.InServiceFor)
		}
	}
	h.judged = len(victims)
}

func (h *history) target() (total int) {
	for _, n := range h.active.Load().NodeGroups() {
		total += n.Target
	}
	return total
}

// increaseAlone checks, amid any other trouble, that an acknowledged increase has
// asked AWS for that much more than any size that the provider could know.
func (h *history) increaseAlone(delta int) {
	h.endDenial()
	// A deletion can outlast its RPC, and would move the size that is added to.
	for h.rpcs.Wait(); h.terminations.Load() > 0; {
		time.Sleep(100 * time.Millisecond)
	}
	n := h.active.Load().NodeGroups()[0]
	began, from := time.Now(), min(h.sample().Desired, n.Group.Desired)
	h.mu.Lock()
	h.highestWrite = 0
	h.mu.Unlock()
	if <-h.increase(n.ID, delta) != nil {
		return
	}
	// The write may have to wait for another process's fence, or for AWS to recover.
	for end := time.Now().Add(10 * time.Minute); ; time.Sleep(time.Second) {
		g := h.sample()
		h.mu.Lock()
		for _, s := range slices.Backward(h.samples) {
			if from = min(from, s.desired); began.Sub(s.at) > scale.MaxReadLag {
				break
			}
		}
		asked, wanted := max(h.highestWrite, g.Desired), min(from-n.PendingDecrease+delta, g.Max)
		h.mu.Unlock()
		if asked >= wanted {
			return
		} else if time.Now().After(end) {
			h.violate("an increase by %d asked AWS for %d, not %d", delta, asked, wanted)
			return
		}
	}
}

// probe checks, once all is quiet, that each kind of write has exactly its effect.
func (h *history) probe() {
	h.judgeVictims()
	// Rebalancing would blur the counts.
	if !slices.Contains(h.ownersSuspended, awsapi.ProcessAZRebalance) {
		h.ownersSuspended = append(h.ownersSuspended, awsapi.ProcessAZRebalance)
		h.sim.Edit("g", func(g *awssim.Group) { g.Suspended = append(g.Suspended, awsapi.ProcessAZRebalance) })
	}
	h.sim.Edit("g", func(g *awssim.Group) { g.FailWith, g.DieWith, g.Max = "", "", g.Max+14 })
	time.Sleep(6 * time.Minute)
	expect := func(what string, outcome <-chan error, desired int) {
		if err := <-outcome; err != nil {
			h.violate("%s failed: %v", what, err)
		}
		if h.settle(); h.sample().Desired != desired {
			h.violate("%s left desired capacity at %d, not %d", what, h.sample().Desired, desired)
		}
	}
	if h.sample().Suspends(awsapi.ProcessTerminate) {
		return // Deletions may wait for the owner, and surplus stays.
	}
	active, from := h.active.Load(), max(h.sample().Desired, h.filled())
	id := active.NodeGroups()[0].ID
	suspensions := h.sim.Calls()["autoscaling:SuspendProcesses"]
	expect("an increase", h.increase(id, 2), from+2)
	if h.sim.Calls()["autoscaling:SuspendProcesses"] > suspensions && !h.config.Mode.Synchronous {
		h.violate("an increase was fenced though nothing was in doubt")
	}
	if nodes := active.Nodes(active.NodeGroups()[0]); len(nodes) > 0 {
		expect("a deletion", h.delete(id, nodes[len(nodes)-1:]), h.sample().Desired-1)
	}
	from = h.sample().Desired
	h.sim.Edit("g", func(g *awssim.Group) { g.FailWith, g.Stock, g.Desired = awssim.NoSpotCapacity, 0, g.Desired+1 })
	time.Sleep(time.Minute)
	for _, n := range active.NodeGroups() {
		if len(n.Placeholders) > 0 {
			id = n.ID
		}
	}
	expect("a decrease", h.decrease(id, 1), from)
}

func (h *history) filled() int { return capacity.Measure(h.sim.Group("g")).Filled }

func (h *history) checkEnd() {
	h.judgeVictims()
	g := h.sim.Group("g")
	// A zone's target counts its instances, even surplus that the owner's suspension keeps.
	most := g.Desired
	if h.config.Mode.Split && g.Suspends(awsapi.ProcessTerminate) {
		most = max(most, h.filled())
	}
	if target := h.target(); target < g.Desired || target > most {
		h.violate("the target is %d but desired capacity is %d", target, g.Desired)
	}
	for _, id := range h.sim.UnfencedRepeats("g") {
		h.violate("%s was decremented again with no fence up", id)
	}
	for _, instance := range g.Instances {
		if instance.Protected != (instance.ID == protectedNode) {
			h.violate("protection on %s is left %t", instance.ID, instance.Protected)
		}
	}
	if len(g.Tags) != 1 || !slices.Equal(g.Suspended, h.ownersSuspended) {
		h.violate("tags %v and suspended processes %v are left", g.Tags, g.Suspended)
	}
	h.sim.Edit("g", func(g *awssim.Group) { g.Suspended, g.Desired = nil, g.Max })
	for _, instance := range h.sim.Group("g").Instances {
		if slices.Contains(h.deleted, instance.ID) && capacity.Fills(instance) {
			h.violate("%s was deleted but is still %s", instance.ID, instance.State)
		}
	}
}
