package move_test

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/provider"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
)

// These tests put a move in a cluster that is not quiet.

func TestAnotherGroupsGrowthHoldsNothingUp(t *testing.T) {
	run(t, func(c cluster) {
		pods := c.addPair(3)
		c.AddGroup(awsapi.Group{Name: "other"}, "m5.xlarge")
		c.EditNode = func(group string, _ *corev1.Node) bool { return group != "other" }
		c.Start()
		for range 8 {
			c.OK(c.Increase("other", 1))
			c.RunFor(30 * time.Second)
		}
		equal(c, "pods", pods.Running(), "map[spot:21]")
	})
}

func TestNothingIsBoughtForPodsThatMustFinish(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 18)
		c.addSpot("spot", "m5.xlarge")
		jobs, launches := c.Deploy(workload{Name: "job", Replicas: 18, GiB: 12, Stays: true, Edit: notSafeToEvict}), c.launches()
		c.Start()
		for range 5 {
			c.RunFor(4 * time.Minute)
			c.statusSays("stays: pod default/job-")
			jobs.Replicas -= 3
		}
		equal(c, "launches and evictions", []int{*launches, jobs.Evictions}, []int{0, 0})
	})
}

func TestNothingIsBoughtForARecurringJobThatSelectsTheSource(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 3)
		c.addSpot("spot", "m5.xlarge")
		job, launches := c.Deploy(workload{Replicas: 3, GiB: 12, Group: "od"}), c.launches()
		c.Start()
		for range 6 {
			job.Replicas = 3
			c.RunFor(12 * time.Minute)
			equal(c, "the job's pods", job.Running(), "map[od:3]")
			job.Replicas = 0
			c.RunFor(8 * time.Minute)
		}
		equal(c, "launches and evictions", []int{*launches, job.Evictions}, []int{0, 0})
	})
}

func TestPodsThatAllSelectTheSourceAreLeftAlone(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 6)
		c.addSpot("spot", "m5.xlarge")
		pods, launches := c.Deploy(workload{Replicas: 24, Group: "od"}), c.launches()
		c.Start()
		c.RunFor(30 * time.Minute)
		equal(c, "launches, evictions and state", []any{*launches, pods.Evictions, c.Status("od").State}, []any{0, 0, move.Blocked})
		c.statusSays(`cannot run on spot: needs label pool=od, node has "spot"`)
	})
}

func TestTheSourceShrinksUntilPodsThatSelectItHaveNoRoomElsewhere(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 9)
		c.addSpot("spot", "m5.xlarge")
		pinned := c.Deploy(workload{Replicas: 5, Group: "od"})
		c.Deploy(workload{Replicas: 40})
		c.Start()
		c.RunFor(30 * time.Minute)
		left, free := 0, 0
		for _, n := range c.Nodes {
			if n.Group == "od" {
				left++
				free += 7 - len(n.Pods)
			}
		}
		// A node has five pods, or seven once evicted ones have filled it.
		equal(c, fmt.Sprint("of nine nodes, ", left, " are left, with room for ", free), left <= 3, true)
		equal(c, "pods that select the source, and state", []any{pinned.Running(), c.Status("od").State}, []any{"map[od:5]", move.Blocked})
	})
}

func TestPodsMoveWithinTheZonesOfTheirVolumes(t *testing.T) {
	zones := simtest.Zones()
	deploy := func(c cluster) (pods []*workload) {
		c.addSource("od", 6, inZones(zones...))
		for _, zone := range zones {
			pods = append(pods, c.Deploy(workload{Replicas: 14, Zone: zone}))
		}
		return pods
	}
	t.Run("one target for each, and one of them dry", func(t *testing.T) {
		run(t, func(c cluster) {
			pods := deploy(c)
			c.addSpot("spot-a", "m5.xlarge", inZones(zones[0]), dry)
			c.addSpot("spot-b", "m5.xlarge", inZones(zones[1]))
			c.addSpot("spot-c", "m5.xlarge", inZones(zones[2]))
			c.Start()
			c.RunFor(10 * time.Minute)
			equal(c, "pods", pods[0].Running()+pods[1].Running()+pods[2].Running(), "map[od:14]map[spot-b:14]map[spot-c:14]")
			c.Sim.Edit("spot-a", func(g *awssim.Group) { g.FailWith = "" })
			c.runUntilState(move.Done)
			equal(c, "sizes", c.Sizes("spot-a", "spot-b", "spot-c"), []int{2, 2, 2})
		})
	})
	t.Run("a dry zone with many nodes holds up no other", func(t *testing.T) {
		run(t, func(c cluster) {
			c.addSource("od", 30, inZones(zones[:2]...))
			c.Deploy(workload{Replicas: 15 * 6, Zone: zones[0]})
			fuller := c.Deploy(workload{Replicas: 15 * 7, Zone: zones[1]})
			c.addSpot("spot-a", "m5.xlarge", inZones(zones[0]), dry)
			c.addSpot("spot-b", "m5.xlarge", inZones(zones[1]))
			c.Start()
			c.RunFor(15 * time.Minute)
			equal(c, "pods", fuller.Running(), "map[spot-b:105]")
		})
	})
	t.Run("pods with rules about zones keep theirs", func(t *testing.T) {
		run(t, func(c cluster) {
			c.addSource("od", 2, inZones(zones[1]))
			c.Deploy(workload{Replicas: 14, Edit: func(pod *corev1.Pod) {
				pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule}}
			}})
			c.addSpot("spot-a", "m5.xlarge", inZones(zones[0]), func(g *awssim.Group) { g.Desired = 1 })
			c.addSpot("spot-b", "m5.xlarge", inZones(zones[1]))
			c.Start()
			c.runUntilState(move.Launching)
			equal(c, "sizes, though the other zone has room", c.Sizes("spot-a", "spot-b"), []int{1, 2})
		})
	})
	t.Run("a target whose zone cannot be chosen", func(t *testing.T) {
		run(t, func(c cluster) {
			deploy(c)
			c.addSpot("spot", "m5.xlarge", inZones(zones...))
			c.Start()
			c.runUntilState(move.Blocked)
			c.statusSays("cannot run in every zone of spot")
			equal(c, "size", c.Sizes("spot"), []int{0})
		})
	})
}

func TestTheClustersLimitHoldsAndPendingPodsComeFirst(t *testing.T) {
	run(t, func(c cluster) {
		c.addPair(8)
		c.AddGroup(awsapi.Group{Name: "other"}, "m5.xlarge")
		c.Prepare = func(p *provider.Provider) { p.Moves.Autoscaler.MaxNodes = 10 }
		waiting := c.Deploy(workload{Replicas: 2, GiB: 12, Group: "other"})
		c.Start()
		c.RunFor(5 * time.Minute)
		equal(c, "sizes while two pods wait", c.Sizes("od", "spot"), []int{8, 0})
		c.statusSays("close to --max-nodes-total")
		waiting.Replicas = 0
		c.runUntilState(move.Done)
		equal(c, "most instances", c.Peak, 9)
	})
}

func TestPodsThatCameToTheNewNodesStayWhenAStepTimesOut(t *testing.T) {
	run(t, func(c cluster) {
		c.addPair(3)
		c.NoDrains = true
		c.Start()
		c.runUntilState(move.Draining)
		rollout := c.Deploy(workload{Replicas: 12})
		c.RunFor(5 * time.Minute)
		c.runUntilState(move.BackingOff)
		c.NoDrains = false
		for range 80 {
			c.Loop()
			equal(c, "the target's threshold", c.Options("spot").GetScaleDownUtilizationThreshold(), 0.5)
		}
		equal(c, "the rollout's evictions", rollout.Evictions, 0)
	})
}

func TestMoreIsBoughtWhenNewPodsFillAStepsNodes(t *testing.T) {
	run(t, func(c cluster) {
		c.addPair(6)
		c.Start()
		c.runUntilState(move.Launching)
		c.Deploy(workload{Replicas: 21, Group: "spot"})
		c.RunFor(5 * time.Minute)
		equal(c, "sizes", c.Sizes("od", "spot"), []int{0, 9})
	})
}

func TestInstancesThatAreSlowToEndHoldNothingUp(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 12, func(g *awssim.Group) { g.Timing.Shutdown = 30 * time.Minute })
		c.Sim.Edit("od", func(g *awssim.Group) {
			g.Instances = append(g.Instances, awsapi.Instance{ID: "i-retained", Zone: g.Zones[0], Type: "m5.xlarge", State: "Terminating:Retained"})
		})
		c.addSpot("spot", "m5.xlarge")
		pods := c.Deploy(workload{Replicas: 84})
		c.Start()
		c.RunFor(8 * time.Minute)
		equal(c, "pods and state", []any{pods.Running(), c.Status("od").State}, []any{"map[spot:84]", move.Done})
	})
}

func TestAnExhaustedBudgetMeansWaiting(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 2)
		c.addSpot("spot", "m5.xlarge")
		pods := c.Deploy(workload{Name: "web", Replicas: 14, MaxUnavailable: new(0)})
		c.Start()
		c.RunFor(5 * time.Minute)
		equal(c, "size and state", []any{c.Sizes("spot"), c.Status("od").State}, []any{[]int{0}, move.Waiting})
		c.statusSays("waits for the disruption budget default/web")
		pods.MaxUnavailable = new(1)
		c.runUntilState(move.Done)
	})
}

func TestAScriptThatKeepsReadingHoldsNothingUp(t *testing.T) {
	run(t, func(c cluster) {
		pods := c.addPair(3)
		c.Start()
		for range 8 {
			c.Visit(func(script *servertest.World) { script.Members("od") })
			c.RunFor(30 * time.Second)
		}
		equal(c, "pods", pods.Running(), "map[spot:21]")
	})
}

func TestDaemonSetsTakeTheirShareOfANewNodeAndKeepNoOldOne(t *testing.T) {
	run(t, func(c cluster) {
		c.addPair(1)
		requests := corev1.ResourceRequirements{Requests: corev1.ResourceList{"memory": resource.MustParse("4Gi")}}
		c.Kube.Put(&appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: requests}}}}}, ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "logs"}})
		for name := range c.Nodes {
			c.Kube.Put(&corev1.Pod{Spec: corev1.PodSpec{NodeName: name}, ObjectMeta: metav1.ObjectMeta{
				Namespace: "default", Name: "logs-1", OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}},
			}})
		}
		c.Start()
		c.runUntilState(move.Launching)
		equal(c, "nodes bought for one", c.Sizes("spot"), []int{2})
	})
}
