//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/test/process"
)

const (
	spotFirst = `--set-json=autoscaler.priorities={"50":["spot"],"30":["on-demand"],"10":[".*"]}`
	// The types are alike. A pod selects one to select its group.
	onDemandType, spotType = "m5.xlarge", "m5a.xlarge"
)

// moveStack has the group on-demand, whose pods would rather be in the groups named spot....
// Seven pods of 2Gi fill a node. The autoscaler has the chart's flags, and AWS its own pace.
type moveStack struct {
	*stack
	// peak is the most instances that those groups have had at once, not counting any that
	// were shutting down. bought is the most that the Spot groups have been asked for.
	peak, bought atomic.Int64
}

func newMoveStack(t *testing.T, takes time.Duration, onDemandNodes int) *moveStack {
	s := newMoveStackIn(t, takes, onDemandNodes, nil)
	s.addSpot("spot", nil)
	return s
}

func newMoveStackIn(t *testing.T, takes time.Duration, onDemandNodes int, zones []string) *moveStack {
	s := &moveStack{stack: newLongStack(t, takes)}
	s.addGroup(awssim.Group{Group: awsapi.Group{
		Name: "on-demand", Desired: onDemandNodes, Zones: zones, Suspended: []string{awsapi.ProcessAZRebalance}, Tags: map[string]string{move.Tag: "^spot"},
	}}, onDemandType)
	s.every(250*time.Millisecond, func(context.Context) error {
		var instances, bought int
		for _, group := range s.sim.Groups() {
			if strings.HasPrefix(group.Name, "spot") {
				bought += group.Desired
			} else if group.Name != "on-demand" {
				continue
			}
			instances += capacity.Measure(group).Filled
		}
		s.peak.Store(max(s.peak.Load(), int64(instances)))
		s.bought.Store(max(s.bought.Load(), int64(bought)))
		return nil
	})
	return s
}

func (s *moveStack) addSpot(name string, zones []string) {
	s.addGroup(awssim.Group{Group: awsapi.Group{Name: name, Zones: zones, Mixed: simtest.Spot(spotType)}}, "")
}

func podOn(instanceType, memory string) *corev1.Pod {
	pod := batchPod(memory)
	pod.Spec.NodeSelector[corev1.LabelInstanceTypeStable] = instanceType
	return pod
}

// startWith places the pods before the autoscaler begins, so that it adds no node for them.
func (s *moveStack) startWith(values ...string) {
	s.beforeAutoscaler = func() {
		s.await("every pod to be placed", func() bool {
			placed := 0
			for _, w := range s.workloads {
				placed += int(*w.set.Spec.Replicas)
			}
			return len(s.placed()) == placed
		})
	}
	s.start(append(values, spotFirst)...)
}

// startFull fills every node of on-demand.
func (s *moveStack) startFull(values ...string) *workload {
	pods := s.runWorkload("web", 7*int32(s.desired("on-demand")), batchPod("2Gi"))
	s.startWith(values...)
	return pods
}

func (s *moveStack) awaitState(state move.State) {
	s.Helper()
	s.await("a move that is "+string(state), func() bool {
		metrics, err := process.Get(s.local.MetricsAddress, "/metrics")
		s.ok(err)
		return strings.Contains(metrics, `move_state{group="on-demand",state="`+string(state)+`"}`)
	})
}

func (s *moveStack) awaitPods(w *workload, want string) time.Duration {
	s.Helper()
	return s.await("pods in "+want, func() bool { return w.running() == want })
}

func (s *moveStack) awaitSize(group string, size int) {
	s.Helper()
	s.await(fmt.Sprint(size, " nodes in ", group), func() bool { return s.desired(group) == size })
}

func (s *moveStack) awaitPurchase() {
	s.Helper()
	s.await("the first launch", func() bool { return s.bought.Load() > 0 })
}

func (s *moveStack) failSpotWith(message string) {
	s.sim.Edit("spot", func(g *awssim.Group) { g.FailWith = message })
}

func (s *moveStack) shortenTimeout() {
	s.sim.Edit("on-demand", func(g *awssim.Group) { g.Tags[move.TimeoutTag] = "1m" })
}

func (s *moveStack) expectStatus(pattern string) {
	s.Helper()
	s.expectMatch("status", s.kubectlExec(nil, "status"), pattern)
}

// expectNoHarm checks the bound on extra nodes, and that every node was drained before it ended.
func (s *moveStack) expectNoHarm(nodes int) {
	s.Helper()
	s.Logf("at most %d instances, for pods that need %d", s.peak.Load(), nodes)
	s.expect("at most three extra nodes", s.peak.Load() <= int64(nodes+3), true)
	s.expect("instances that AWS chose to end", len(s.sim.Victims()), 0)
	for _, w := range s.workloads {
		_, lost := w.disruptions()
		s.expect("pods on a node that ended undrained", lost, 0)
	}
}
