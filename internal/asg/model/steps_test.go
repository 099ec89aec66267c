package model_test

import (
	"context"
	"fmt"
	"slices"
	"testing/synctest"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awssim"
)

func (h *history) step() {
	r, active := h.random, h.active.Load()
	groups := active.NodeGroups()
	n, amount := groups[r.IntN(len(groups))], 1+r.IntN(3)
	switch roll := r.IntN(110); {
	case roll < 10:
		h.increaseAlone(amount)
	case roll < 24:
		h.increase(n.ID, amount)
	case roll < 38:
		h.decrease(n.ID, amount)
	case roll < 56:
		nodes := slices.DeleteFunc(active.Nodes(n), func(node nodegroup.Node) bool { return nodegroup.InstanceID(node.ProviderID) == busyNode })
		r.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		h.delete(n.ID, nodes[:min(amount, len(nodes))])
		if r.IntN(3) == 0 {
			h.repeatDelete(n.ID, nodes[:min(amount, len(nodes))])
		}
	case roll < 63:
		h.sim.Edit("g", func(g *awssim.Group) {
			g.FailWith, g.Stock, g.DieWith = []string{"", awssim.NoSpotCapacity}[r.IntN(2)], r.IntN(3), []string{"", "", "", awssim.UnusableKey}[r.IntN(4)]
			h.note("launches fail with %.20q after %d, and die with %.20q", g.FailWith, g.Stock, g.DieWith)
		})
	case roll < 71:
		h.landAtNextWrite(true)
	case roll < 73:
		h.landIfShort()
	case roll < 77:
		if instances := h.sim.Group("g").Instances; len(instances) > 0 {
			if id := instances[r.IntN(len(instances))].ID; id != busyNode {
				h.note("reclaim %s", id)
				h.sim.Reclaim("g", id)
				h.sample()
			}
		}
	case h.unfenced && roll < 97:
		// A watch keeps nodes only for as long as it can see and write.
	case roll < 84:
		until := time.Now().Add(h.oneOf(2*time.Second, 10*time.Second, 40*time.Second))
		h.mu.Lock()
		h.faultsUntil = until
		h.mu.Unlock()
	case roll < 86:
		cut, outage := h.replicas[r.IntN(2)], h.oneOf(20*time.Second, time.Minute, 200*time.Second)
		h.note("%s cannot read for %s", cut.name, outage)
		cut.cutOffUntil.Store(time.Now().Add(outage).Unix())
	case roll < 97:
		h.disturb()
	case roll < 100:
		h.resizeFromOutside(amount * (1 - 2*r.IntN(2)))
	case roll < 102:
		h.reconnect()
	case h.unfenced:
	case roll < 106:
		h.deny()
	case roll < 109:
		h.lowerIfFenced(amount)
	default:
		h.resizeDuringFence(amount * (1 - 2*r.IntN(2)))
	}
}

// disturb restarts a replica, moves the autoscaler to the other, or both.
func (h *history) disturb() {
	r := h.random
	i, restarts, moves := r.IntN(2), r.IntN(3) > 0, r.IntN(2) == 0
	active := slices.Index(h.replicas[:], h.active.Load())
	if restarts && r.IntN(3) > 0 {
		i = active
	}
	h.note("restart %s: %t, move from %s: %t", h.replicas[i].name, restarts, h.replicas[active].name, moves || !restarts)
	if restarts {
		h.replicas[i].stop(h.oneOf(0, 0, 20*time.Second))
	}
	if moves || !restarts {
		// A client that dies can leave its connection open.
		if left := h.active.Swap(nil); r.IntN(2) == 0 {
			left.connection.Load().Close()
		}
		if !restarts || i != active {
			time.Sleep(h.oneOf(0, 2*time.Second, 15*time.Second))
		}
		if active = 1 - active; !restarts || i != active {
			h.activate(h.replicas[active])
		}
	}
	if restarts {
		if i == active {
			time.Sleep(h.oneOf(0, time.Second, 10*time.Second, time.Minute))
		}
		if h.replicas[i] = h.start(h.replicas[i].name); i == active {
			h.activate(h.replicas[i])
		}
	}
}

// deny refuses one action for a while. Suspending and tagging are left to the unfenced
// histories, since less is promised without them.
func (h *history) deny() {
	actions := []string{"ResumeProcesses", "DeleteTags", "SetDesiredCapacity", "TerminateInstanceInAutoScalingGroup", "LaunchInstances", "DescribeScalingActivities"}
	action, span := "autoscaling:"+actions[h.random.IntN(len(actions))], h.oneOf(10*time.Second, 2*time.Minute, 10*time.Minute)
	h.note("%s is denied for %s", action, span)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.denied, h.deniedUntil = action, time.Now().Add(span)
}

func (h *history) endDenial() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.deniedUntil = time.Time{}
}

func (h *history) landAtNextWrite(lands bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.landOnWrite = lands
}

// reconnect is the same autoscaler on a new connection, which is not in charge until its next loop.
func (h *history) reconnect() {
	h.note("the autoscaler reconnects")
	h.active.Load().connection.Swap(&asg.Connection{}).Close()
}

func slots(nodes []nodegroup.Node) []nodegroup.Node {
	return slices.DeleteFunc(nodes, func(node nodegroup.Node) bool { return nodegroup.InstanceID(node.ProviderID) != "" })
}

// rpc makes a call as the autoscaler does, without waiting for its outcome.
func (h *history) rpc(what string, call func(context.Context, writer) error) <-chan error {
	r, outcome := h.active.Load(), make(chan error, 1)
	h.note("%s at %s", what, r.name)
	r.NoteWrite(r.connection.Load())
	h.rpcs.Go(func() {
		ctx, cancel := context.WithTimeout(r.life, 5*time.Second)
		defer cancel()
		err := call(ctx, h.writer(r))
		h.note("%s: %v", what, err)
		outcome <- err
	})
	synctest.Wait()
	return outcome
}

func (h *history) increase(id string, delta int) <-chan error {
	return h.rpc(fmt.Sprint("increase ", id, " by ", delta), func(ctx context.Context, w writer) error { return w.Increase(ctx, id, delta) })
}

func (h *history) decrease(id string, delta int) <-chan error {
	return h.rpc(fmt.Sprint("decrease ", id, " by ", delta), func(ctx context.Context, w writer) error { return w.Decrease(ctx, id, -delta) })
}

func (h *history) delete(id string, nodes []nodegroup.Node) <-chan error {
	var refs []asg.NodeRef
	var instances []string
	for _, node := range nodes {
		refs = append(refs, asg.NodeRef{ProviderID: node.ProviderID})
		if instance := nodegroup.InstanceID(node.ProviderID); instance != "" {
			instances = append(instances, instance)
		}
	}
	return h.rpc(fmt.Sprint("delete ", refs), func(ctx context.Context, w writer) error {
		err := w.Delete(ctx, id, refs)
		if err == nil {
			h.expectGone(instances)
		}
		return err
	})
}

// repeatDelete is what the autoscaler does when it has lost an answer, perhaps
// to another process.
func (h *history) repeatDelete(id string, nodes []nodegroup.Node) {
	time.Sleep(h.oneOf(0, time.Second, 10*time.Second))
	if h.random.IntN(2) == 0 && !h.unfenced {
		h.disturb()
	}
	h.delete(id, nodes)
}
