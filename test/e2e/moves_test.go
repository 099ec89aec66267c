//go:build e2e

package e2e_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/move"
)

// addOther adds a group whose nodes take only the pods that otherPod makes, one each.
func (s *moveStack) addOther(name string, nodes int) {
	s.addGroup(awssim.Group{Group: awsapi.Group{Name: name, Min: nodes, Desired: nodes, Max: nodes + 20}}, "m5.2xlarge")
	s.editNode = func(node *corev1.Node) {
		if node.Labels[corev1.LabelInstanceTypeStable] == "m5.2xlarge" {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "other", Effect: corev1.TaintEffectNoSchedule})
		}
	}
}

func otherPod() *corev1.Pod {
	pod := podOn("m5.2xlarge", "14Gi")
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: "other", Operator: corev1.TolerationOpExists})
	return pod
}

func TestPodsMoveBackToSpotWhileAnotherGroupGrows(t *testing.T) {
	s := newMoveStack(t, 7*time.Minute, 0)
	s.addOther("other", 0)
	s.failSpotWith(awssim.NoSpotCapacity)
	pods := s.runWorkload("web", 50, batchPod("2Gi"))
	s.start(spotFirst)
	s.awaitPods(pods, "map[on-demand:50]")
	s.awaitSize("spot", 0)
	s.expect("on-demand nodes", s.desired("on-demand"), 8)
	s.failSpotWith("")
	s.every(2*time.Minute, func(ctx context.Context) error {
		_, err := s.cluster.Client.CoreV1().Pods("default").Create(ctx, otherPod(), metav1.CreateOptions{})
		return err
	})
	t.Logf("the first launch came %s after Spot returned", s.await("the first launch", func() bool { return s.desired("spot") > 0 }))
	grown := s.desired("other")
	took := s.awaitPods(pods, "map[spot:50]")
	t.Logf("all pods were on Spot %s after it, on %d nodes, after %d evictions; the other group grew by %d", took, s.desired("spot"), pods.evictions(), s.desired("other")-grown)
	s.expect("within seven minutes", took <= 7*time.Minute, true)
	s.expect("at most 1.2 evictions a pod", pods.evictions() <= 60, true)
	s.expect("the other group grew meanwhile", s.desired("other") > grown, true)
	s.awaitState(move.Done)
	s.await("the record's removal", func() bool { return s.sim.Group("on-demand").Tags[move.RecordTag] == "" })
	s.expectNoHarm(8)
}

// The provider has rights of its own here.
func TestAMoveNamesAPodThatMustFinishAndBuysNothing(t *testing.T) {
	s := newMoveStack(t, 3*time.Minute, 6)
	job := batchPod("12Gi")
	job.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
	jobs := s.runWorkload("job", 6, job)
	s.startWith("--set=mode=standalone")
	s.awaitState(move.Blocked)
	jobs.scale(3)
	time.Sleep(100 * time.Second) // Blocked nodes are examined again after a minute.
	s.expectStatus(`(?s)(stays: pod default/job-\w+ has the annotation \S+safe-to-evict=false.*){3}`)
	events, err := s.cluster.Client.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=MoveBlocked"})
	s.ok(err)
	s.expect("events, nodes bought and evictions", []any{len(events.Items), s.bought.Load(), jobs.evictions()}, []any{6, 0, 0})
}

func TestAMoveLeavesPodsThatSelectTheSourceAlone(t *testing.T) {
	s := newMoveStack(t, 2*time.Minute, 6)
	pods := s.runWorkload("web", 24, podOn(onDemandType, "2Gi"))
	s.startWith()
	s.awaitState(move.Blocked)
	s.moreLoops()
	s.expectStatus(`6 to go(?s).*cannot run on spot: needs label node.kubernetes.io/instance-type=m5.xlarge`)
	s.expect("nodes bought, and evictions", []any{s.bought.Load(), pods.evictions()}, []any{0, 0})
}

func TestEachZonesPodsMove(t *testing.T) {
	s := newMoveStackIn(t, 2*time.Minute, 3, simtest.Zones())
	pods := map[string]*workload{}
	for _, zone := range simtest.Zones() {
		s.addSpot("spot-"+zone, []string{zone})
		pods[zone] = s.runWorkload(zone, 5, s.withVolumeIn(zone, batchPod("2Gi")))
	}
	s.startWith("--set=mode=standalone")
	for zone, w := range pods {
		s.awaitPods(w, "map[spot-"+zone+":5]")
	}
	s.expect("nodes bought", s.bought.Load(), 3)
	s.expectNoHarm(3)
}

func TestAMoveKeepsToTheClustersLimitAndAPendingPodComesFirst(t *testing.T) {
	s := newMoveStack(t, 2*time.Minute, 4)
	s.addOther("fixed", 54)
	s.addGroup(awssim.Group{Group: awsapi.Group{Name: "zone-c", Zones: []string{"us-east-1c"}}}, "m5.2xlarge")
	most := 0
	s.every(250*time.Millisecond, func(context.Context) error {
		nodes := 0
		for _, group := range s.sim.Groups() {
			nodes += group.Desired
		}
		if nodes > max(60, most) {
			t.Errorf("%d nodes", nodes)
		}
		most = max(most, nodes)
		return nil
	})
	pods := s.startFull("--set=autoscaler.extraArgs.max-nodes-total=60")
	s.awaitPurchase()
	pod := otherPod()
	pod.Spec.NodeSelector[corev1.LabelTopologyZone] = "us-east-1c"
	waited := s.awaitPods(s.runWorkload("late", 1, pod), "map[zone-c:1]")
	s.expect("the pod waited only for its node, in "+waited.String(), waited < time.Minute, true)
	s.awaitPods(pods, "map[on-demand:21 spot:7]")
	s.awaitState(move.Waiting)
	s.expectStatus("close to --max-nodes-total")
}

func TestPodsStayOnAStepsNodesWhenItTimesOut(t *testing.T) {
	s := newMoveStack(t, 4*time.Minute, 6)
	s.shortenTimeout()
	local := batchPod("6Gi")
	local.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	stay := s.runWorkload("cache", 6, local)
	// The provider would otherwise know that these pods stay, and begin no step.
	s.startWith("--set=provider.extraArgs.skip-nodes-with-local-storage=false")
	s.awaitState(move.Draining)
	// Each takes over half of a node, and would fit on an old one.
	rollout := s.runWorkload("rollout", 2, batchPod("8Gi"))
	s.awaitPods(rollout, "map[spot:2]")
	s.awaitState(move.BackingOff)
	s.expectStatus("--unremovable-node-recheck-timeout")
	time.Sleep(70 * time.Second) // The autoscaler has then looked at every node again.
	s.expect("the rollout's pods, and evictions", []any{rollout.running(), rollout.evictions() + stay.evictions()}, []any{"map[spot:2]", 0})
	s.expectNoHarm(6)
}

func TestMoreIsBoughtWhenNewPodsFillAStepsNodes(t *testing.T) {
	s := newMoveStack(t, 2*time.Minute, 2)
	pods := s.startFull()
	s.await("the step's nodes", func() bool { return len(s.groupOfNodes()) == 4 })
	s.awaitPods(s.runWorkload("new", 2, podOn(spotType, "14Gi")), "map[spot:2]")
	took := s.awaitPods(pods, "map[spot:14]")
	s.expect("the move went on at once, and took "+took.String(), took < 4*time.Minute, true)
	s.expectNoHarm(4)
}

func TestAMoveRespectsADisruptionBudget(t *testing.T) {
	s := newMoveStack(t, 3*time.Minute, 3)
	guarded := s.runWorkload("guarded", 1, batchPod("100Mi"))
	guarded.allowUnavailable(0)
	pods := s.runWorkload("web", 21, batchPod("2Gi"))
	pods.allowUnavailable(5)
	s.startWith()
	s.awaitSize("on-demand", 1)
	s.awaitPods(pods, "map[on-demand:7 spot:14]")
	s.awaitState(move.Waiting)
	s.expectStatus("waits for the disruption budget default/guarded")
	s.expect("the guarded pod, its evictions, and nodes bought", []any{guarded.running(), guarded.evictions(), s.bought.Load()}, []any{"map[on-demand:1]", 0, 2})
	s.expectNoHarm(3)
}

func TestPodsThatDoNotTolerateTheTargetStay(t *testing.T) {
	s := newMoveStack(t, 3*time.Minute, 3)
	s.shortenTimeout()
	// The provider cannot know of this taint, as when a controller adds it.
	s.editNode = func(node *corev1.Node) {
		if s.groupOfNodes()[node.Name] == "spot" {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "spot", Effect: corev1.TaintEffectNoSchedule})
		}
	}
	pods := s.startFull()
	s.awaitState(move.BackingOff)
	s.expectStatus("cannot run on spot: does not tolerate spot:NoSchedule")
	s.await("ordinary scale-down to find the new nodes unneeded", func() bool {
		nodes, err := s.cluster.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		s.ok(err)
		return len(slices.DeleteFunc(nodes.Items, func(node corev1.Node) bool {
			return !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "DeletionCandidateOfClusterAutoscaler" })
		})) == 3
	})
	s.expect("pods, evictions and nodes bought", []any{pods.running(), pods.evictions(), s.bought.Load()}, []any{"map[on-demand:21]", 0, 3})
	s.expectNoHarm(3)
}

func TestSpotFailsAgainHalfWay(t *testing.T) {
	s := newMoveStack(t, 5*time.Minute, 6)
	pods := s.startFull()
	s.awaitState(move.Draining)
	s.failSpotWith(awssim.NoSpotCapacity)
	s.awaitSize("on-demand", 3)
	s.awaitState(move.BackingOff)
	s.awaitSize("spot", 3)
	s.awaitPods(pods, "map[on-demand:21 spot:21]")
	s.expectNoHarm(6)
	s.expect("the autoscaler heard of the failure", strings.Contains(s.autoscaler.Output(t), "Failed adding"), false)

	// The shortage then takes back a node.
	groups := s.groupOfNodes()
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(groups)), func(id string) bool { return groups[id] != "spot" })
	s.sim.Reclaim("spot", ids[0])
	t.Logf("every pod ran again %s after a Spot node was reclaimed", s.awaitPods(pods, "map[on-demand:28 spot:14]"))
	s.expect("instances that AWS chose to end", len(s.sim.Victims()), 0)
}

func TestAMoveSurvivesKills(t *testing.T) {
	s := newMoveStack(t, 5*time.Minute, 5)
	pods := s.startFull()
	restart := func() {
		s.provider.Kill()
		t.Logf("killed with the record %q", s.sim.Group("on-demand").Tags[move.RecordTag])
		s.startProvider()
	}
	s.awaitPurchase()
	restart()
	s.await("the first eviction", func() bool { return pods.evictions() > 0 })
	restart()
	t.Logf("finished %s after the second kill", s.awaitPods(pods, "map[spot:35]"))
	s.awaitState(move.Done)
	s.expect("nodes bought", s.bought.Load(), 5)
	s.expectNoHarm(5)
}
