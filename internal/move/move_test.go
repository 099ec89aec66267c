package move_test

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/pricing"
	"github.com/asgprovider/asg-provider/internal/provider"
	"github.com/asgprovider/asg-provider/internal/templates"
)

func TestAMoveRunsToTheSourcesMinimum(t *testing.T) {
	for name, test := range map[string]struct {
		source, spot   func(*awssim.Group)
		spotType       string
		od, want, peak int
	}{
		"equal nodes":       {want: 8, peak: 11},
		"a minimum":         {source: func(g *awssim.Group) { g.Min = 4 }, od: 4, want: 4, peak: 11},
		"one at a time":     {source: tagged(" ASG-Provider/Move-Extra-Nodes", " 1\r\n"), want: 8, peak: 9},
		"a percentage":      {source: tagged(move.ExtraNodesTag, "25 %"), want: 8, peak: 10},
		"a small target":    {spot: func(g *awssim.Group) { g.Max = 5 }, od: 3, want: 5, peak: 11},
		"synchronous":       {spot: tagged(nodegroup.SynchronousLaunchTag, "true"), want: 8, peak: 11},
		"split groups":      {source: split, spot: split, want: 8, peak: 11},
		"half-size nodes":   {spotType: "m5.large", want: 19, peak: 21},
		"double-size nodes": {spotType: "m5.2xlarge", want: 4, peak: 10},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c cluster) {
				c.AllowPolicy("full")
				c.addSource("od", 8, orNothing(test.source))
				c.addSpot("spot", cmp.Or(test.spotType, "m5.xlarge"), orNothing(test.spot))
				pods := c.Deploy(workload{Replicas: 56})
				c.Start()
				c.RunFor(10 * time.Minute)
				equal(c, "sizes", c.Sizes("od", "spot"), []int{test.od, test.want})
				equal(c, fmt.Sprint("the most instances, ", c.Peak, ", are within the bound"), c.Peak <= test.peak, true)
				equal(c, "evictions, lost pods and slots shown", []int{pods.Evictions, c.Lost, c.SlotsSeen}, []int{7 * (8 - test.od), 0, 0})
				equal(c, "the record, and protected nodes", []any{c.record(), c.protected("spot") + c.protected("od")}, []any{"", 0})
				if name == "a small target" {
					c.statusSays("move, 3 to go: spot is at its maximum size")
					return
				}
				calls := c.Kube.Calls()
				c.RunFor(5 * time.Minute)
				equal(c, "calls to the cluster once it is done", c.Kube.Calls(), calls)
			})
		})
	}
}

func orNothing(edit func(*awssim.Group)) func(*awssim.Group) {
	if edit == nil {
		return func(*awssim.Group) {}
	}
	return edit
}

func TestWhatTheAutoscalerAndOperatorsSeeOfAStep(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 4, tagged(templates.TagPrefix+"autoscaling-options/ignoredaemonsetsutilization", "true"))
		c.addSpot("spot", "m5.xlarge")
		c.Deploy(workload{Replicas: 28, MaxUnavailable: new(5)})
		c.NoScaleDown = true
		c.Start()
		c.runUntilState(move.Draining)
		c.Loop()
		options := c.Options("od")
		equal(c, "options", fmt.Sprint(options.GetScaleDownUtilizationThreshold(), options.GetScaleDownGpuUtilizationThreshold(),
			options.GetScaleDownUnneededDuration().AsDuration(), options.GetScaleDownUnreadyDuration().AsDuration(), options.GetIgnoreDaemonSetsUtilization()), "1.01 1.01 0s 0s true")
		equal(c, "the target's threshold", c.Options("spot").GetScaleDownUtilizationThreshold(), 0.5)
		equal(c, "limits", c.Limits(), map[string][2]int32{"od": {0, 100}, "spot": {0, 100}})
		equal(c, "nodes that may not go, under a budget", []int{c.protected("od"), c.protected("spot")}, []int{3, 3})
		equal(c, "record", regexp.MustCompile(`since=\S+Z`).ReplaceAllString(c.record(), "since=T"), "v2 moving since=T failures=0 stalls=0 nodes=4 goal=3 for=- target=spot")

		extra, _ := c.Metric("move_extra_nodes", "od")
		left, _ := c.Metric("move_nodes_left", "od")
		equal(c, "extra nodes and nodes left", []float64{extra, left}, []float64{3, 4})
		equal(c, "extra nodes by target", c.Provider.Moves.ExtraNodes(), map[string]int{"spot": 3})
		equal(c, "log lines", []int{c.Logged("growing spot to 3 nodes"), c.Logged("may drain node-")}, []int{1, 1})
		c.statusSays("od: move, 4 to go: the autoscaler may drain node-", "$0.21 is for extra nodes of moves (3)")
	})
}

func TestBlockedNodesAreNamedOnceAndTheOthersGo(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 30)
		c.addSpot("spot", "m5.xlarge")
		c.Deploy(workload{Name: "precious", Replicas: 25, Stays: true, Edit: notSafeToEvict})
		c.Deploy(workload{Replicas: 6*25 + 7*5})
		c.Start()
		c.runUntilState(move.Blocked)
		c.RunFor(10 * time.Minute)
		c.Restart()
		c.RunFor(10 * time.Minute)
		status := c.Status("od")
		equal(c, "sizes", c.Sizes("od", "spot"), []int{25, 5})
		equal(c, "status", []any{status.State, status.NodesLeft, len(status.Blocked), status.Stuck}, []any{move.Blocked, 25, 25, true})
		c.statusSays("stays: pod default/precious-1 has the annotation cluster-autoscaler.kubernetes.io/safe-to-evict=false", "20 more nodes stay")
		events := c.Kube.Events()
		equal(c, "events", len(events), 25)
		equal(c, "an event names its pod", strings.Contains(events[0].Message, "pod default/precious-"), true)
		equal(c, "log lines that name a pod", c.Logged("precious"), 0)
	})
}

func TestTheCheapestTargetIsTriedFirstAndThenTheNext(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 6)
		c.Deploy(workload{Replicas: 42})
		c.addSpot("spot-a", "m5.xlarge", tagged(pricing.Tag, "0.09"))
		c.addSpot("spot-b", "m5.2xlarge", tagged(pricing.Tag, "0.10"), dry)
		c.addSpot("spot-c", "m5.xlarge", tagged(pricing.Tag, "0.08"))
		c.addSpot("spot-elsewhere", "m5.xlarge", tagged(pricing.Tag, "0.01"), inZones("us-east-1c"))
		c.addSpot("spot-full", "m5.xlarge", tagged(pricing.Tag, "0.01"), func(g *awssim.Group) { g.Suspended = []string{awsapi.ProcessLaunch} })
		c.Start()
		c.runUntilState(move.Done)
		equal(c, "tries of the cheapest", c.Logged("growing spot-b"), 1)
		equal(c, "sizes", c.Sizes("spot-a", "spot-b", "spot-c", "spot-elsewhere"), []int{0, 0, 6, 0})
	})
}

func TestRoomThatALargeTargetHasIsFoundAndUsed(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 2)
		c.Deploy(workload{Replicas: 14})
		c.addSpot("spot", "m5.xlarge", func(g *awssim.Group) { g.Desired, g.Min = 90, 90 })
		c.Deploy(workload{Replicas: 88, GiB: 14})
		c.Start()
		c.runUntilState(move.Done)
		equal(c, "sizes", c.Sizes("od", "spot"), []int{0, 90})
	})
}

func TestAScaleUpTakesOverTheStepsSlots(t *testing.T) {
	for _, delta := range []int32{1, 3, 4} {
		t.Run(fmt.Sprint(delta), func(t *testing.T) {
			run(t, func(c cluster) {
				c.addPair(8, func(g *awssim.Group) { g.Max, g.Timing.Decision = 4, time.Minute })
				c.Start()
				c.runUntilState(move.Launching)
				equal(c, "target shown, and desired capacity", []int{c.Target("spot"), c.Sizes("spot")[0]}, []int{0, 3})
				c.OK(c.Increase("spot", delta))
				_, slots := c.Members("spot")
				equal(c, "target and slots", []int{c.Target("spot"), len(slots)}, []int{int(delta), int(delta)})
				c.RunFor(30 * time.Second)
				equal(c, "sizes while the autoscaler's nodes are awaited", c.Sizes("od", "spot"), []int{8, int(delta)})
				c.RunFor(10 * time.Minute)
				equal(c, "sizes in the end", c.Sizes("od", "spot"), []int{4, 4})
			})
		})
	}
}

func TestAScaleUpInTheSameLoopWins(t *testing.T) {
	for _, after := range []time.Duration{0, 30 * time.Millisecond, 75 * time.Millisecond, 125 * time.Millisecond, time.Second} {
		t.Run(after.String(), func(t *testing.T) {
			run(t, func(c cluster) {
				c.addPair(8, func(g *awssim.Group) { g.Max = 3 })
				c.Start()
				c.Loop()
				time.Sleep(70 * time.Second)
				c.OK(c.BeginLoop())
				time.Sleep(after)
				c.OK(c.Increase("spot", 3))
				time.Sleep(time.Second)
				equal(c, "a step had begun", c.record() != "", true)
				equal(c, "target shown, and desired capacity", []int{c.Target("spot"), c.Sizes("spot")[0]}, []int{3, 3})
			})
		})
	}
}

func TestANodeThatNeedsMoreThanTheBoundSaysSo(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 1, func(g *awssim.Group) {
			g.Mixed = simtest.Mixed("m5.xlarge", "m5.4xlarge")
			g.Instances = []awsapi.Instance{{Type: "m5.4xlarge"}}
		})
		c.addSpot("spot", "m5.xlarge")
		c.Deploy(workload{Replicas: 28})
		c.Start()
		c.runUntilState(move.Blocked)
		c.statusSays("needs 4 new nodes for its pods, which is more than " + move.ExtraNodesTag)
		c.Sim.Edit("od", tagged(move.ExtraNodesTag, "4"))
		c.runUntilState(move.Done)
		equal(c, "sizes", c.Sizes("od", "spot"), []int{0, 4})
	})
}

func TestNewNodesAreGivenTimeToShedTheirStartUpTaints(t *testing.T) {
	run(t, func(c cluster) {
		c.addPair(2)
		c.EditNode = func(_ string, node *corev1.Node) bool {
			node.Spec.Taints = []corev1.Taint{{Key: "node.cilium.io/agent-not-ready", Effect: corev1.TaintEffectNoSchedule}}
			return true
		}
		c.Start()
		c.RunFor(8 * time.Minute)
		equal(c, "sizes and state", []any{c.Sizes("od", "spot"), c.Status("od").State}, []any{[]int{2, 2}, move.Launching})
		for _, n := range c.Nodes {
			n.Object.Spec.Taints = nil
			c.Kube.Put(n.Object)
		}
		c.RunFor(2 * time.Minute)
		equal(c, "sizes afterwards", c.Sizes("od", "spot"), []int{0, 2})
	})
}

func TestSourcesThatShareAGroupTakeTurns(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od-2", 3)
		c.addPair(3)
		c.Deploy(workload{Replicas: 21})
		c.Start()
		c.RunFor(20 * time.Minute)
		equal(c, "sizes and most instances", []any{c.Sizes("od", "od-2", "spot"), c.Peak}, []any{[]int{0, 0, 6}, 9})
	})
}

func TestAChainOfMovesEndsInItsLastGroup(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("older", 3, tagged(move.Tag, "^od$"))
		c.addPair(3)
		c.Deploy(workload{Replicas: 21})
		c.Start()
		c.RunFor(20 * time.Minute)
		equal(c, "sizes and most instances", []any{c.Sizes("older", "od", "spot"), c.Peak}, []any{[]int{0, 0, 6}, 9})
	})
}

func TestMovesShareATotal(t *testing.T) {
	run(t, func(c cluster) {
		var spots []string
		for i := range 6 {
			spots = append(spots, fmt.Sprint("spot-", i))
			c.addSource(fmt.Sprint("od-", i), 5, tagged(move.Tag, spots[i]))
			c.addSpot(spots[i], "m5.xlarge")
			c.Deploy(workload{Replicas: 35, Among: []string{fmt.Sprint("od-", i), spots[i]}})
		}
		c.NoScaleDown = true
		c.Start()
		c.RunFor(40 * time.Minute)
		equal(c, "sizes while no node goes", c.Sizes(spots...), []int{3, 3, 3, 1, 0, 0})
		c.NoScaleDown = false
		c.RunUntil("the last old node to go", func() bool { return slices.Max(c.Sizes("od-0", "od-1", "od-2", "od-3", "od-4", "od-5")) == 0 })
		equal(c, "sizes in the end, and most instances", []any{c.Sizes(spots...), c.Peak}, []any{[]int{5, 5, 5, 5, 5, 5}, 40})
	})
}

func TestNothingStarts(t *testing.T) {
	for name, play := range map[string]func(cluster){
		"without the tag": func(c cluster) {
			c.Sim.Edit("od", func(g *awssim.Group) { delete(g.Tags, move.Tag) })
			c.Start()
			c.RunFor(5 * time.Minute)
			equal(c, "calls to the cluster", c.Kube.Calls(), 0)
		},
		"without an autoscaler": func(c cluster) {
			c.Start()
			time.Sleep(5 * time.Minute)
			equal(c, "state", c.Status("od").State, move.Idle)
			c.Loop()
			time.Sleep(5 * time.Minute)
			equal(c, "calls to the cluster", c.Kube.Calls(), 0)
		},
		"under --read-only": func(c cluster) {
			c.Config.ReadOnly = true
			c.Start()
			c.RunFor(5 * time.Minute)
		},
		"with a record of a later release": func(c cluster) {
			c.Sim.Edit("od", tagged(move.RecordTag, "v3 hovering"))
			c.Start()
			c.RunFor(5 * time.Minute)
			equal(c, "state", c.Status("od").State, move.Blocked)
		},
		"while pods cause scale-ups": func(c cluster) {
			c.Start()
			for range 8 {
				c.OK(c.Increase("od", 1))
				c.RunFor(50 * time.Second)
			}
		},
		"without the right to tag": func(c cluster) {
			simtest.Fail(c.Sim, "autoscaling:CreateOrUpdateTags", simtest.Denied())
			c.Start()
			c.RunFor(5 * time.Minute)
			equal(c, "warnings", c.Logged("cannot write tag "+move.RecordTag), 1)
		},
		"without a way to the cluster": func(c cluster) {
			c.Prepare = func(p *provider.Provider) { p.Moves.Cluster = nil }
			c.Start()
			c.RunFor(5 * time.Minute)
			c.statusSays("blocked", "cannot read the cluster: there is no service account token")
		},
		"without the right to read pods": func(c cluster) {
			c.Kube.Forbid("pods")
			c.Start()
			c.RunFor(5 * time.Minute)
			c.statusSays("blocked", "cannot read the cluster: pods is forbidden")
			c.OK(c.Increase("od", 1))
		},
		"with scale-down off": func(c cluster) {
			c.Prepare = func(p *provider.Provider) { p.Moves.Autoscaler.ScaleDownEnabled = false }
			c.Start()
			c.RunFor(5 * time.Minute)
			c.statusSays("--scale-down-enabled")
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c cluster) {
				c.addPair(3)
				play(c)
				equal(c, "desired capacity", c.Sizes("spot"), []int{0})
				equal(c, "a step is recorded", strings.HasPrefix(c.record(), "v2"), false)
				equal(c, "the source's threshold", c.Options("od").GetScaleDownUtilizationThreshold(), 0.5)
			})
		})
	}
}

func TestTheLongestNameFitsTheRecord(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 3)
		c.Deploy(workload{Replicas: 21})
		c.addSpot("spot "+strings.Repeat("x", 250), "m5.xlarge", func(g *awssim.Group) { g.Template = c.Sim.Group("od").Template })
		c.Start()
		c.runUntilState(move.Launching)
		equal(c, "the record fits a tag", len(c.record()) <= 256, true)
		c.Restart()
		c.runUntilState(move.Done)
	})
}
