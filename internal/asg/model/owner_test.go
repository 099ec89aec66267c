package model_test

import (
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
)

// resizeFromOutside keeps clear of our own writes, because with no conditional
// write nothing can order the two.
func (h *history) resizeFromOutside(delta int) {
	h.settle()
	h.ownerResizes(delta)
}

// ownerResizes changes desired capacity if the limits allow, and returns what it is then.
// A lowering by so many nodes makes AWS end that many, and no more.
func (h *history) ownerResizes(delta int) (desired int) {
	h.judgeVictims()
	h.sim.Edit("g", func(g *awssim.Group) {
		if wanted := g.Desired + delta; wanted < max(1, g.Min) || wanted > g.Max {
			delta = 0
		}
		// AWS ends the first in the list, and histories rely on their busy node.
		if i := slices.IndexFunc(g.Instances, func(in awsapi.Instance) bool { return in.ID == busyNode }); i >= 0 && delta < 0 {
			g.Instances = slices.Concat(g.Instances[:i], g.Instances[i+1:], g.Instances[i:i+1])
		}
		g.Desired += delta
		desired = g.Desired
		h.note("the owner sets %d", desired)
	})
	h.sample()
	time.Sleep(scale.MaxReadLag)
	if delta < 0 {
		h.settle()
		h.judged = min(h.judged-delta, len(h.sim.Victims()))
	}
	return desired
}

// lowerIfFenced is an owner's lowering amid whatever else is going on.
func (h *history) lowerIfFenced(by int) {
	if h.sim.Group("g").Suspends(awsapi.ProcessTerminate) {
		h.ownerResizes(-by)
	}
}

// resizeDuringFence checks that the owner's size outlasts a fence for one slot.
func (h *history) resizeDuringFence(delta int) {
	h.settle()
	h.sim.Edit("g", func(g *awssim.Group) { g.FailWith, g.Stock = awssim.NoSpotCapacity, 0 })
	h.ownerResizes(1)
	h.settle()
	for _, n := range h.active.Load().NodeGroups() {
		if len(n.Placeholders) == 0 || n.Placeholders[0].Outside != "" {
			continue
		}
		h.landAtNextWrite(h.random.IntN(2) == 0)
		<-h.delete(n.ID, slots(h.active.Load().Nodes(n))[:1])
		time.Sleep(h.oneOf(5*time.Second, 15*time.Second, 40*time.Second))
		if h.active.Load().NodeGroups()[0].PendingDecrease > 0 || !h.sim.Group("g").Suspends(awsapi.ProcessTerminate) {
			return // The write is still to come, and nothing could order the owner's with it.
		}
		set := h.ownerResizes(delta)
		if h.settle(); h.sample().Desired > set+1 {
			h.violate("the owner set %d during a fence for one slot, and it ended at %d", set, h.sample().Desired)
		}
		return
	}
}
