//go:build e2e

package e2e_test

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/outdated"
	"github.com/asgprovider/asg-provider/test/chart"
)

// poolStack has one group, pool, which asks for its outdated nodes to be replaced. Seven
// pods of 2Gi fill a node. The autoscaler has the chart's flags, and AWS its own pace.
type poolStack struct {
	*moveStack
	nodes int
	// first are the instances that it began with.
	first []string
	// unevenness is the most by which one zone has exceeded another.
	unevenness atomic.Int64
}

func newPoolStack(t *testing.T, takes time.Duration, nodes int, edits ...func(*awssim.Group)) *poolStack {
	s := &poolStack{moveStack: &moveStack{stack: newLongStack(t, takes)}, nodes: nodes}
	group := awssim.Group{Group: awsapi.Group{Name: "pool", Desired: nodes, Max: 2*nodes + 5, Tags: map[string]string{outdated.ReplaceTag: "true"}}}
	for _, edit := range edits {
		edit(&group)
	}
	s.addGroup(group, onDemandType)
	s.first = s.at("1")
	s.every(250*time.Millisecond, func(context.Context) error {
		group := s.sim.Group("pool")
		loads := slices.Collect(maps.Values(capacity.FilledByZone(group)))
		s.peak.Store(max(s.peak.Load(), int64(capacity.Measure(group).Filled)))
		s.unevenness.Store(max(s.unevenness.Load(), int64(slices.Max(loads)-slices.Min(loads))))
		return nil
	})
	return s
}

func withTag(key, value string) func(*awssim.Group) {
	return func(g *awssim.Group) { g.Tags[key] = value }
}

// inThreeZones leaves AZRebalance active.
func inThreeZones(g *awssim.Group) { g.Zones = simtest.Zones() }

// quickStop makes a replacement stop after 90 s of trouble, where it would wait ten minutes.
var quickStop = withTag(move.TimeoutTag, "3m")

// at lists the instances of a launch template version.
func (s *poolStack) at(version string) (ids []string) {
	for _, in := range s.sim.Group("pool").Instances {
		if capacity.Fills(in) && in.Template.Version == version {
			ids = append(ids, in.ID)
		}
	}
	return ids
}

// left counts the first instances that are still there.
func (s *poolStack) left() int {
	return len(slices.DeleteFunc(s.at("1"), func(id string) bool { return !slices.Contains(s.first, id) }))
}

func (s *poolStack) startWithPods(count int32, unavailable int32, values ...string) *workload {
	pods := s.runWorkload("web", count, batchPod("2Gi"))
	pods.allowUnavailable(unavailable)
	s.startAndSettle(values...)
	return pods
}

// startAndSettle returns once the provider has found nothing to replace, as on any day before a roll-out.
func (s *poolStack) startAndSettle(values ...string) {
	s.startWith(values...)
	s.awaitStatus(move.Done)
}

func (s *poolStack) awaitStatus(state move.State) {
	s.Helper()
	s.await("a replacement that is "+string(state), func() bool {
		status := s.status().Groups[0].Move
		return status != nil && status.State == state
	})
}

func (s *poolStack) release() {
	version := s.sim.AddVersion("pool", awsapi.LaunchTemplate{
		InstanceType: onDemandType, UserData: awssim.NodeConfig("--node-labels=workload=batch", "--register-with-taints=workload=batch:NoSchedule"),
	})
	s.sim.Edit("pool", func(g *awssim.Group) { g.Template = version })
}

func (s *poolStack) rollBack() {
	s.sim.Edit("pool", func(g *awssim.Group) { g.Template.Version = "1" })
}

func (s *poolStack) awaitLeft(count int) time.Duration {
	s.Helper()
	return s.await("fewer old nodes", func() bool { return s.left() <= count })
}

// expectReplaced waits for the last old node to go, and checks what that took.
func (s *poolStack) expectReplaced(pods *workload, within time.Duration) {
	s.Helper()
	took, count := s.awaitLeft(0), int(*pods.set.Spec.Replicas)
	s.Logf("%d nodes were replaced in %s, after %d evictions of %d pods", s.nodes, took, pods.evictions(), count)
	s.expect("in time", took <= within, true)
	s.expect("at most 1.2 evictions a pod", pods.evictions() <= count*6/5, true)
	s.untilPlaced(count)
	s.awaitStatus(move.Done)
}

func (s *poolStack) expectNoHarm() {
	s.Helper()
	s.moveStack.expectNoHarm(s.nodes)
	s.expect("instances that AZRebalance ended", len(s.sim.Rebalanced()), 0)
}

func TestOutdatedNodesAreReplaced(t *testing.T) {
	s := newPoolStack(t, 6*time.Minute, 8, func(g *awssim.Group) { g.Min = 8 })
	pods := s.startWithPods(50, 5)
	s.release()
	s.expectReplaced(pods, 7*time.Minute)
	s.expectNoHarm()
}

func TestAgedNodesAreReplaced(t *testing.T) {
	s := newPoolStack(t, 6*time.Minute, 8, func(g *awssim.Group) { g.Tags = map[string]string{outdated.MaxAgeTag: "60d"} })
	for _, id := range s.first {
		s.sim.Age("pool", id, 31*24*time.Hour)
	}
	pods := s.startWithPods(50, 5, "--set=mode=standalone")
	s.sim.Edit("pool", withTag(outdated.MaxAgeTag, "30d"))
	s.expectReplaced(pods, 7*time.Minute)
	s.expectNoHarm()
}

func TestReplacementKeepsThreeZonesEven(t *testing.T) {
	s := newPoolStack(t, 7*time.Minute, 8, inThreeZones)
	pods := s.startWithPods(50, 5)
	s.release()
	s.expectReplaced(pods, 7*time.Minute)
	s.expect("the most by which zones differed", s.unevenness.Load(), 1)
	s.expectNoHarm()
}

func TestReplacementSurvivesAKill(t *testing.T) {
	s := newPoolStack(t, 7*time.Minute, 4)
	pods := s.startWithPods(26, 5)
	s.release()
	for _, moment := range []func() bool{func() bool { return s.desired("pool") > 4 }, func() bool { return pods.evictions() > 7 }} {
		s.await("the moment to kill the provider", moment)
		s.provider.Kill()
		s.startProvider()
	}
	s.expectReplaced(pods, 7*time.Minute)
	s.expectNoHarm()
}

func TestReplacementStopsIfNewNodesNeverJoin(t *testing.T) {
	s := newPoolStack(t, 6*time.Minute, 3, quickStop)
	s.joins = func(in awsapi.Instance) bool { return in.Template.Version != "2" }
	pods := s.startWithPods(20, 5)
	s.release()
	s.awaitStatus(move.Blocked)
	s.moreLoops()
	s.expectStatus(`replace, 3 to go: stopped, because new instance i-\w+ has not joined the cluster`)
	s.expect("old nodes, and evictions", []int{s.left(), pods.evictions()}, []int{3, 0})
	s.expectNoHarm()

	s.release()
	s.awaitLeft(0)
	s.untilPlaced(20)
}

func TestReplacementStopsIfPodsNeverBecomeReady(t *testing.T) {
	s := newPoolStack(t, 6*time.Minute, 4, quickStop)
	s.podIsReady = func(pod *corev1.Pod) bool { return !slices.Contains(s.at("2"), pod.Spec.NodeName) }
	pods := s.startWithPods(28, 7)
	s.release()
	s.awaitStatus(move.Blocked)
	s.moreLoops()
	s.expectStatus(`replace, 3 to go: stopped, because \d of \d pods on new node i-\w+ are not ready`)
	s.expect("old nodes, and evictions", []int{s.left(), pods.evictions()}, []int{3, 7})

	s.rollBack()
	s.await("the pods that hold the budget", func() bool {
		return slices.ContainsFunc(s.status().Groups[0].Move.Blocked, func(o move.Obstacle) bool { return slices.Contains(s.at("2"), o.Node) })
	})
	s.expectStatus(`stays: pod default/web-\w+ is not ready.*its disruption budget allows no eviction; cordon the node and delete such pods`)
	for _, node := range s.at("2") {
		s.cordonAndDeletePods(node)
	}
	s.await("the new nodes to go", func() bool { return len(s.at("2")) == 0 })
	s.untilPlaced(28)
	s.expect("instances that AWS chose to end", len(s.sim.Victims()), 0)
}

func (s *poolStack) cordonAndDeletePods(node string) {
	s.kubectl("cordon", node)
	s.ok(s.cluster.Client.CoreV1().Pods("default").DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node}))
}

func (s *poolStack) kubectl(args ...string) {
	chart.Run(s.T, "kubectl", append([]string{"--kubeconfig=" + s.cluster.Kubeconfig, "--cache-dir=" + s.TempDir()}, args...)...)
}

func TestReplacementIsRolledBackHalfWay(t *testing.T) {
	s := newPoolStack(t, 7*time.Minute, 6)
	s.startWithPods(40, 5)
	s.release()
	s.awaitLeft(4)
	s.rollBack()
	took := s.await("the new nodes to go", func() bool { return len(s.at("2")) == 0 })
	t.Logf("the roll-back took %s, and %d of the first nodes are left", took, s.left())
	s.expect("first nodes were kept", s.left() > 0, true)
	s.awaitStatus(move.Done)
	s.untilPlaced(40)
	s.expectNoHarm()
}

// The blocking pod has the labels and the annotation of the chart's autoscaler.
func TestReplacementNamesABlockingPodAndTheCommandThatFreesIt(t *testing.T) {
	s := newPoolStack(t, 6*time.Minute, 3)
	template := chart.Render(t, releaseValues()...).Autoscaler(t).Pod
	pod := batchPod("100Mi")
	pod.Name = "autoscaler"
	pod.Labels = template.Labels
	pod.Annotations = template.Annotations
	pod.Spec.NodeName = s.first[0]
	pod.Spec.Volumes = []corev1.Volume{{Name: "socket", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
	pods := s.runWorkload("web", 20, batchPod("2Gi"))
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pods.set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
	s.startAndSettle()
	s.create(1, pod)
	s.release()
	s.awaitStatus(move.Blocked)
	s.expect("old nodes", s.left(), 1)
	blocked := s.status().Groups[0].Move.Blocked[0]
	_, command, _ := strings.Cut(blocked.Reason, "free the node with: kubectl ")
	s.expect("the pod, and whether a command is given", []any{blocked.Pod, command != ""}, []any{"default/autoscaler", true})
	events, err := s.cluster.Client.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=MoveBlocked"})
	s.ok(err)
	s.expect("events", len(events.Items), 1)

	s.kubectl(strings.Fields(command)...)
	s.awaitLeft(0)
	s.untilPlaced(20)
	s.expectNoHarm()
}

func TestReplacementOfZoneBoundPods(t *testing.T) {
	t.Parallel()
	for _, synchronous := range []string{"true", "false"} {
		t.Run("synchronous="+synchronous, func(t *testing.T) {
			s := newPoolStack(t, 5*time.Minute, 4, inThreeZones, withTag(nodegroup.SynchronousLaunchTag, synchronous))
			for zone, nodes := range capacity.FilledByZone(s.sim.Group("pool")) {
				s.runWorkload(zone, 7*int32(nodes), s.withVolumeIn(zone, batchPod("2Gi")))
			}
			s.startAndSettle()
			s.release()
			if synchronous == "true" {
				t.Logf("4 nodes were replaced in %s", s.awaitLeft(0))
				s.untilPlaced(28)
			} else {
				s.awaitStatus(move.Blocked)
				s.expectStatus(`(?s)(stays: pod \S+ cannot run in every zone of pool, and AWS would choose the zone.*){4}`)
				s.expect("instances", s.peak.Load(), 4)
			}
			s.expectNoHarm()
		})
	}
}

func TestReplacementOfFortyNodes(t *testing.T) {
	if os.Getenv("LONG") == "" {
		t.Skip("set LONG=1")
	}
	s := newPoolStack(t, 15*time.Minute, 40, withTag(move.ExtraNodesTag, "25%"))
	pods := s.startWithPods(250, 63, "--set=autoscaler.extraArgs.max-drain-parallelism=10")
	s.release()
	s.expectReplaced(pods, 12*time.Minute)
	t.Logf("at most %d instances", s.peak.Load())
	_, lost := pods.disruptions()
	s.expect("at most ten extra nodes, and no node ended undrained", []any{s.peak.Load() <= 50, lost, len(s.sim.Victims())}, []any{true, 0, 0})
}
