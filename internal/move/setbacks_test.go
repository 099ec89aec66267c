package move_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/move/movetest"
)

func TestFailedLaunchesBackOffUnseenAcrossRestarts(t *testing.T) {
	for _, synchronous := range []string{"false", "true"} {
		t.Run("synchronous="+synchronous, func(t *testing.T) {
			run(t, func(c cluster) {
				c.addPair(3, dry, tagged(nodegroup.SynchronousLaunchTag, synchronous))
				c.Start()
				var pauses []int
				for range 6 {
					c.runUntilState(move.BackingOff)
					failed := time.Now()
					c.RunFor(30 * time.Second)
					equal(c, "desired capacity, and limits", []any{c.Sizes("spot"), c.Limits()["spot"]}, []any{[]int{0}, [2]int32{0, 100}})
					c.Restart()
					c.runUntilState(move.Launching)
					pauses = append(pauses, int(time.Since(failed).Minutes()))
				}
				equal(c, "minutes of backoff", pauses, []int{3, 6, 12, 24, 30, 30})
				equal(c, "slots shown to the autoscaler", c.SlotsSeen, 0)
				c.Sim.Edit("spot", func(g *awssim.Group) { g.FailWith = "" })
				c.runUntilState(move.Done)
			})
		})
	}
}

func TestNodesThatLandAfterTheyWereGivenUpCountTowardsTheBound(t *testing.T) {
	run(t, func(c cluster) {
		c.addPair(8, dry)
		c.Start()
		c.runUntilState(move.Launching)
		simtest.Fail(c.Sim, "autoscaling:SetDesiredCapacity", awssim.Unavailable())
		c.runUntilState(move.BackingOff)
		c.Kill()
		simtest.Fail(c.Sim, "", nil)
		c.Sim.Edit("spot", func(g *awssim.Group) { g.FailWith = "" })
		c.Start()
		c.RunFor(2 * time.Minute)
		equal(c, "instances that landed", len(c.Sim.Group("spot").Instances), 3)
		c.runUntilState(move.Done)
		equal(c, "most instances", c.Peak, 11)
	})
}

func TestAPartOfAStepIsUsed(t *testing.T) {
	run(t, func(c cluster) {
		c.addPair(8, dry, func(g *awssim.Group) { g.Stock = 2 })
		c.Start()
		c.runUntilState(move.BackingOff)
		c.RunFor(2 * time.Minute)
		equal(c, "sizes", c.Sizes("od", "spot"), []int{6, 2})
		equal(c, "slots shown to the autoscaler", c.SlotsSeen, 0)
	})
}

func TestAFailedLaunchCapsNoGroup(t *testing.T) {
	for _, synchronous := range []string{"false", "true"} {
		t.Run("synchronous="+synchronous, func(t *testing.T) {
			run(t, func(c cluster) {
				c.addPair(8, dry, tagged(nodegroup.SynchronousLaunchTag, synchronous), func(g *awssim.Group) { g.Stock = 1 })
				c.addSpot("sibling", "m5.xlarge", dry)
				c.Start()
				maxima := func() [2]int32 { return [2]int32{c.Limits()["spot"][1], c.Limits()["sibling"][1]} }
				for range 60 {
					c.Loop()
					equal(c, "maxima", maxima(), [2]int32{100, 100})
				}
				equal(c, "a launch failed", c.Status("od").State, move.BackingOff)
				c.OK(c.Increase("spot", 1))
				c.RunFor(time.Minute)
				equal(c, "maxima after the autoscaler's own failure", maxima(), [2]int32{100, 0})
			})
		})
	}
}

func TestAKillAtAnyMomentLeavesNothingStuck(t *testing.T) {
	for loops := range 14 {
		for _, into := range []time.Duration{40 * time.Millisecond, 140 * time.Millisecond} {
			t.Run(fmt.Sprint(loops, "+", into), func(t *testing.T) {
				run(t, func(c cluster) {
					c.addPair(5)
					c.Start()
					c.RunFor(time.Duration(4+loops) * movetest.ScanInterval)
					c.OK(c.BeginLoop())
					time.Sleep(into)
					c.ReadLag(20 * time.Second)
					c.Restart()
					c.RunFor(5 * time.Minute)
					equal(c, "sizes, most instances and record", []any{c.Sizes("od", "spot"), c.Peak, c.record()}, []any{[]int{0, 5}, 8, ""})
				})
			})
		}
	}
}

func TestAKillWhileALaunchIsGivenUpShowsNoSlots(t *testing.T) {
	for _, stock := range []int{0, 2} {
		for into := 10 * time.Millisecond; into < 300*time.Millisecond; into += 50 * time.Millisecond {
			t.Run(fmt.Sprint(stock, "+", into), func(t *testing.T) {
				run(t, func(c cluster) {
					c.addPair(2+stock, dry, func(g *awssim.Group) { g.Stock = stock })
					c.Start()
					c.runUntilState(move.Launching)
					c.OK(c.BeginLoop())
					time.Sleep(into)
					c.Restart()
					c.runUntilState(move.BackingOff)
					c.RunFor(2 * time.Minute)
					equal(c, "slots shown to the autoscaler, and the source's size", []int{c.SlotsSeen, c.Sizes("od")[0]}, []int{0, 2})
				})
			})
		}
	}
}

func TestAnotherReplicaCarriesOn(t *testing.T) {
	run(t, func(c cluster) {
		c.addPair(8)
		c.Start()
		first, second := c.World, c.Replica()
		second.Start()
		for range 4 {
			c.RunFor(100 * time.Second)
			c.Reconnect()
			first, second = second, first
			c.World = first
		}
		c.RunFor(3 * time.Minute)
		equal(c, "the replica that the autoscaler left", movetest.New(second).Status("od").State, move.Idle)
		equal(c, "sizes and most instances", []any{c.Sizes("od", "spot"), c.Peak}, []any{[]int{0, 8}, 11})
	})
}

func TestChangesToTagsInMidStep(t *testing.T) {
	remove := func(c cluster, key string) {
		c.addPair(8, func(g *awssim.Group) { g.Timing.Decision = 10 * time.Minute })
		c.Start()
		c.runUntilState(move.Launching)
		c.Sim.Edit("od", func(g *awssim.Group) { delete(g.Tags, key) })
		c.RunFor(3 * time.Minute)
	}
	t.Run("the record is put back", func(t *testing.T) {
		run(t, func(c cluster) {
			remove(c, move.RecordTag)
			equal(c, "record and sizes", []any{strings.HasPrefix(c.record(), "v2 launching"), c.Sizes("spot")}, []any{true, []int{3}})
		})
	})
	t.Run("the move is called off", func(t *testing.T) {
		run(t, func(c cluster) {
			remove(c, move.Tag)
			_, series := c.Metric("move_state", "")
			equal(c, "record, sizes and series", []any{c.record(), c.Sizes("spot"), series}, []any{"", []int{0}, 0})
		})
	})
}

func TestAStepLapsesIfItsEndCannotBeStored(t *testing.T) {
	run(t, func(c cluster) {
		c.addPair(8)
		c.NoDrains = true
		c.Start()
		c.runUntilState(move.Draining)
		simtest.Fail(c.Sim, "autoscaling:CreateOrUpdateTags", simtest.Denied())
		c.RunFor(35 * time.Minute)
		equal(c, "sizes and threshold", []any{c.Sizes("od", "spot"), c.Options("od").GetScaleDownUtilizationThreshold()}, []any{[]int{8, 0}, 0.5})
	})
}

func TestAStepThatAWSHasNotTakenYet(t *testing.T) {
	start := func(c cluster) {
		c.addPair(8)
		c.NoScaleDown = true
		simtest.Fail(c.Sim, "autoscaling:SetDesiredCapacity", awssim.Throttled())
		c.Start()
		c.runUntilState(move.Launching)
	}
	t.Run("a scale-up of one takes it over", func(t *testing.T) {
		run(t, func(c cluster) {
			start(c)
			before := c.Target("spot")
			c.OK(c.Increase("spot", 1))
			equal(c, "targets", [2]int{before, c.Target("spot")}, [2]int{0, 1})
		})
	})
	t.Run("it is called off", func(t *testing.T) {
		run(t, func(c cluster) {
			start(c)
			c.Sim.Edit("od", func(g *awssim.Group) { delete(g.Tags, move.Tag) })
			c.RunFor(30 * time.Second)
			simtest.Fail(c.Sim, "autoscaling:SetDesiredCapacity", nil)
			c.RunFor(3 * time.Minute)
			equal(c, "record and size", []any{c.record(), c.Sizes("spot")}, []any{"", []int{0}})
		})
	})
}

func TestAnOfferThatIsNotTakenBuysNothingMore(t *testing.T) {
	run(t, func(c cluster) {
		c.addPair(8)
		launches := c.launches()
		c.NoDrains = true
		c.Start()
		c.runUntilState(move.Draining)
		c.RunFor(4 * time.Minute)
		c.statusSays("has not taken its offer", "--scale-down-delay-after-add", "--unremovable-node-recheck-timeout")
		others := c.Deploy(workload{Replicas: 14, Group: "spot"})
		c.RunFor(15 * time.Minute)
		equal(c, "launches, though other pods took the room", *launches, 3)
		others.Replicas = 0
		c.RunFor(13 * time.Minute)
		status := c.Status("od")
		equal(c, "after the timeout and ordinary scale-down", []any{c.Sizes("od", "spot"), status.State, status.Stuck}, []any{[]int{8, 0}, move.BackingOff, true})
		c.Restart()
		c.RunFor(15 * time.Minute)
		equal(c, "the next try is for one node", *launches, 4)
		c.NoDrains = false
		c.runUntilState(move.Done)
		equal(c, "most instances", c.Peak, 11)
	})
}

func TestOneNodeThatTheAutoscalerRefusesHoldsUpNoOther(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 6, tagged(move.ExtraNodesTag, "1"))
		c.addSpot("spot", "m5.xlarge")
		c.Deploy(workload{Replicas: 1, GiB: 8, Stays: true})
		c.Deploy(workload{Replicas: 5, GiB: 14})
		c.Start()
		c.RunFor(15 * time.Minute)
		equal(c, "the source's size", c.Sizes("od"), []int{1})
	})
}

func TestAttemptsNeverPileUpNodes(t *testing.T) {
	run(t, func(c cluster) {
		c.addPair(8)
		c.NoScaleDown = true
		c.Start()
		for range 3 {
			c.runUntilState(move.BackingOff)
			c.Restart()
			c.runUntilState(move.Draining)
		}
		equal(c, "sizes", c.Sizes("od", "spot"), []int{8, 3})
		c.NoScaleDown = false
		c.runUntilState(move.Done)
		equal(c, "most instances", c.Peak, 11)
	})
}

func TestNewNodesThatAreOfNoUseEndTheStep(t *testing.T) {
	for words, edit := range map[string]func(string, *corev1.Node) bool{
		"did not join the cluster": func(string, *corev1.Node) bool { return false },
		"cannot be used": func(_ string, node *corev1.Node) bool {
			node.Spec.Taints = []corev1.Taint{{Key: "unforeseen", Effect: corev1.TaintEffectNoSchedule}}
			return true
		},
	} {
		t.Run(words, func(t *testing.T) {
			run(t, func(c cluster) {
				pods, launches := c.addPair(2), c.launches()
				c.EditNode = edit
				c.Start()
				c.RunFor(20 * time.Minute)
				equal(c, "stalled, and logged", []any{strings.HasPrefix(c.record(), "v2 stalled"), c.Logged(words)}, []any{true, 1})
				equal(c, "launches, evictions and protected nodes", []int{*launches, pods.Evictions, c.protected("spot")}, []int{2, 0, 0})
			})
		})
	}
}

func TestLosingTheNewNodesWithdrawsTheOffer(t *testing.T) {
	run(t, func(c cluster) {
		c.addPair(8)
		c.NoDrains = true
		c.Start()
		c.runUntilState(move.Draining)
		c.Sim.Edit("spot", func(g *awssim.Group) { g.Desired, g.Instances, g.FailWith = 0, nil, awssim.NoSpotCapacity })
		c.RunFor(30 * time.Second)
		equal(c, "the source's threshold", c.Options("od").GetScaleDownUtilizationThreshold(), 0.5)
	})
}

func TestARecordThatTurnsUnreadableIsLeftAlone(t *testing.T) {
	run(t, func(c cluster) {
		c.addPair(8)
		c.NoDrains = true
		c.Start()
		c.runUntilState(move.Draining)
		c.Sim.Edit("od", tagged(move.RecordTag, "v3 hovering"))
		c.RunFor(30 * time.Second)
		c.NoDrains = false
		c.RunFor(time.Hour)
		equal(c, "record, state, sizes and most instances", []any{c.record(), c.Status("od").State, c.Sizes("od", "spot"), c.Peak}, []any{"v3 hovering", move.Blocked, []int{8, 0}, 11})
	})
}

func TestAStepInTheFirstFormatIsFinishedOrUndone(t *testing.T) {
	for _, phase := range []string{"launching", "draining", "moved", "failed", "stalled"} {
		for _, ending := range []string{"finished", "undone"} {
			t.Run(phase+" "+ending, func(t *testing.T) {
				run(t, func(c cluster) {
					c.addPair(5)
					c.Sim.Edit("spot", func(g *awssim.Group) { g.Desired, g.Timing.Decision = 3, 20*time.Second })
					c.Sim.Edit("od", tagged(move.RecordTag, "v1 "+phase+" since="+time.Now().UTC().Format(time.RFC3339)+" failures=1 stalls=1 source=5 goal=3 extra=3 target=spot"))
					want := []int{0, 5}
					if ending == "undone" {
						c.Sim.Edit("od", func(g *awssim.Group) { delete(g.Tags, move.Tag) })
						want = []int{5, 0}
					}
					c.Start()
					c.RunFor(30 * time.Minute)
					equal(c, "sizes, most instances and record", []any{c.Sizes("od", "spot"), c.Peak, c.record()}, []any{want, 8, ""})
					if phase == "launching" && ending == "finished" {
						equal(c, "slots shown to the autoscaler", c.SlotsSeen, 0)
					}
				})
			})
		}
	}
}

func TestADeadInstanceThatAWSStillListsIsNoRoomAndCountsAsEmpty(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 2, tagged(move.ExtraNodesTag, "1"))
		c.addSpot("spot", "m5.2xlarge", func(g *awssim.Group) {
			g.Desired = 1
			g.Suspended = []string{awsapi.ProcessTerminate}
		})
		c.Deploy(workload{Replicas: 1, Group: "spot"})
		app := c.Deploy(workload{Replicas: 14})
		c.Sim.Reclaim("spot", c.Sim.Group("spot").Instances[0].ID)
		c.Start()
		c.RunFor(5 * time.Minute)
		equal(c, "sizes", c.Sizes("od", "spot"), []int{2, 1})
		equal(c, "evictions", app.Evictions, 0)
		c.statusSays("the targets have 1 empty nodes and open slots")
	})
}
