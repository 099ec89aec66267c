package move_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/move"
)

func TestFailedLaunchesBackOffUnseenAcrossRestarts(t *testing.T) {
	for _, synchronous := range []string{"false", "true"} {
		t.Run("synchronous="+synchronous, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.addPair(3, dry, tagged(nodegroup.SynchronousLaunchTag, synchronous))
				c.Start()
				var pauses []int
				for range 6 {
					c.runUntilState(move.BackingOff)
					failed := time.Now()
					c.runFor(30 * time.Second)
					equal(c, "desired capacity, and limits", []any{c.sizes("spot"), c.Limits()["spot"]}, []any{[]int{0}, [2]int32{0, 50}})
					c.restart()
					c.runUntilState(move.Launching)
					pauses = append(pauses, int(time.Since(failed).Round(time.Minute).Minutes()))
				}
				equal(c, "minutes of backoff", pauses, []int{3, 6, 12, 24, 30, 30})
				equal(c, "slots shown to the autoscaler", c.slotsSeen, 0)
				c.Sim.Edit("spot", func(g *awssim.Group) { g.FailWith = "" })
				c.runUntilState(move.Done)
			})
		})
	}
}

func TestNodesThatLandAfterTheyWereGivenUpCountTowardsTheBound(t *testing.T) {
	run(t, func(c *cluster) {
		c.addPair(8, dry)
		c.keepsEmptyNodes = true
		c.Start()
		c.runUntilState(move.Launching)
		simtest.Fail(c.Sim, "autoscaling:SetDesiredCapacity", awssim.Unavailable())
		c.runUntilState(move.BackingOff)
		c.Kill()
		simtest.Fail(c.Sim, "", nil)
		c.Sim.Edit("spot", func(g *awssim.Group) { g.FailWith = "" })
		c.Start()
		c.runFor(2 * time.Minute)
		equal(c, "instances that landed", len(c.Sim.Group("spot").Instances), 3)
		c.runUntilState(move.Done)
		equal(c, "most instances", c.peak, 11)
	})
}

func TestAPartOfAStepIsUsed(t *testing.T) {
	run(t, func(c *cluster) {
		c.addPair(8, dry, func(g *awssim.Group) { g.Stock = 2 })
		c.Start()
		c.runUntilState(move.BackingOff)
		c.runFor(2 * time.Minute)
		equal(c, "sizes", c.sizes("od", "spot"), []int{6, 2})
		equal(c, "slots shown to the autoscaler", c.slotsSeen, 0)
	})
}

func TestAFailedLaunchCapsNoGroup(t *testing.T) {
	for _, synchronous := range []string{"false", "true"} {
		t.Run("synchronous="+synchronous, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.addPair(8, dry, tagged(nodegroup.SynchronousLaunchTag, synchronous), func(g *awssim.Group) { g.Stock = 1 })
				c.addSpot("sibling", "m5.xlarge", dry)
				c.Start()
				maxima := func() [2]int32 { return [2]int32{c.Limits()["spot"][1], c.Limits()["sibling"][1]} }
				for range 60 {
					c.loop()
					equal(c, "maxima", maxima(), [2]int32{50, 50})
				}
				equal(c, "a launch failed", c.is(move.BackingOff), true)
				c.OK(c.Increase("spot", 1))
				c.runFor(time.Minute)
				equal(c, "maxima after the autoscaler's own failure", maxima(), [2]int32{50, 0})
			})
		})
	}
}

func TestOnlyTheUnusedNodesAreLetGo(t *testing.T) {
	run(t, func(c *cluster) {
		c.addPair(3)
		c.keepsEmptyNodes = true
		c.Start()
		c.runUntil("two drained nodes", func() bool { return c.sizes("od")[0] == 1 })
		c.unmovable = true
		c.runUntilState(move.BackingOff)
		c.loop()
		shown := func() string {
			return fmt.Sprint(c.sizes("spot"), c.Limits()["spot"][0], c.options("spot").GetScaleDownUtilizationThreshold())
		}
		equal(c, "size, minimum and threshold", shown(), "[3] 2 1.01")
		c.keepsEmptyNodes = false
		c.runFor(time.Minute)
		equal(c, "afterwards", shown(), "[2] 0 0")
	})
}

func TestNodesThatDrawNoPodsAreLetGo(t *testing.T) {
	run(t, func(c *cluster) {
		c.addPair(8)
		c.unmovable = true
		c.Start()
		c.runUntilState(move.Draining)
		c.runFor(19 * time.Minute)
		equal(c, "sizes within the timeout", c.sizes("od", "spot"), []int{8, 3})
		c.runFor(3 * time.Minute)
		equal(c, "sizes after it", c.sizes("od", "spot"), []int{8, 0})
		equal(c, "the source has its own options", c.options("od") == nil, true)
		c.restart()
		c.runFor(2*time.Hour + 5*time.Minute)
		equal(c, "minutes between launches", c.pauses(), []int{140})
	})
}

func TestAttemptsNeverPileUpNodes(t *testing.T) {
	run(t, func(c *cluster) {
		c.addPair(8)
		c.unmovable, c.keepsEmptyNodes = true, true
		c.Start()
		c.runUntilState(move.BackingOff)
		c.restart()
		c.runUntilState(move.Draining)
		equal(c, "sizes at the second attempt", c.sizes("od", "spot"), []int{8, 3})
		c.unmovable = false
		c.runUntilState(move.Done)
		equal(c, "most instances", c.peak, 11)
	})
}

func TestInstancesThatNeverJoinEarnTheLongBackoff(t *testing.T) {
	run(t, func(c *cluster) {
		c.addPair(8)
		c.unjoinable = true
		c.Start()
		c.runFor(20 * time.Minute)
		equal(c, "stalled, and the minimum", []any{strings.HasPrefix(c.record(), "v1 stalled"), c.Limits()["spot"][0]}, []any{true, int32(0)})
	})
}

func TestLosingTheNewNodesClosesTheSource(t *testing.T) {
	run(t, func(c *cluster) {
		c.addPair(8)
		c.unmovable = true
		c.Start()
		for failures := 1; failures <= 2; failures++ {
			c.runUntil("an open source", func() bool { return c.options("od") != nil })
			c.Sim.Edit("spot", func(g *awssim.Group) { g.Desired, g.Instances = 0, nil })
			c.runFor(40 * time.Second)
			equal(c, "the source has its own options", c.options("od") == nil, true)
			equal(c, "failures in "+c.record(), strings.Contains(c.record(), fmt.Sprint("failures=", failures)), true)
		}
	})
}

func TestAKillAtAnyMomentLeavesNothingStuck(t *testing.T) {
	for loops := range 16 {
		for _, into := range []time.Duration{40 * time.Millisecond, 140 * time.Millisecond} {
			t.Run(fmt.Sprint(loops, "+", into), func(t *testing.T) {
				run(t, func(c *cluster) {
					c.addPair(5)
					c.Start()
					c.runFor(time.Duration(4+loops) * scanInterval)
					c.OK(c.BeginLoop())
					time.Sleep(into)
					c.ReadLag(20 * time.Second)
					c.restart()
					c.runFor(12 * time.Minute)
					equal(c, "sizes, most instances and record", []any{c.sizes("od", "spot"), c.peak, c.record()}, []any{[]int{0, 5}, 8, ""})
				})
			})
		}
	}
}

func TestAKillWhileALaunchIsGivenUpShowsNoSlots(t *testing.T) {
	for _, stock := range []int{0, 2} {
		for into := 10 * time.Millisecond; into < 300*time.Millisecond; into += 50 * time.Millisecond {
			t.Run(fmt.Sprint(stock, "+", into), func(t *testing.T) {
				run(t, func(c *cluster) {
					c.addPair(2+stock, dry, func(g *awssim.Group) { g.Stock = stock })
					c.Start()
					c.runUntilPhase("launching")
					c.OK(c.BeginLoop())
					time.Sleep(into)
					c.restart()
					c.runUntilState(move.BackingOff)
					equal(c, "slots shown to the autoscaler, and the source's size", []int{c.slotsSeen, c.sizes("od")[0]}, []int{0, 2})
				})
			})
		}
	}
}

func TestAnotherReplicaCarriesOn(t *testing.T) {
	run(t, func(c *cluster) {
		c.addPair(8)
		c.Start()
		first, second := c.World, c.Replica()
		second.Start()
		for range 4 {
			c.runFor(3 * time.Minute)
			first, second = second, first
			c.World = first
		}
		equal(c, "the replica that the autoscaler left is idle", c.is(move.Idle), true)
		equal(c, "sizes and most instances", []any{c.sizes("od", "spot"), c.peak}, []any{[]int{0, 8}, 11})
	})
}

func TestChangesToTagsInMidStep(t *testing.T) {
	remove := func(c *cluster, key string) {
		c.addPair(8, func(g *awssim.Group) { g.Timing.Decision = 10 * time.Minute })
		c.Start()
		c.runUntilState(move.Launching)
		c.Sim.Edit("od", func(g *awssim.Group) { delete(g.Tags, key) })
		c.runFor(3 * time.Minute)
	}
	t.Run("the record is put back", func(t *testing.T) {
		run(t, func(c *cluster) {
			remove(c, move.RecordTag)
			equal(c, "record and sizes", []any{strings.HasPrefix(c.record(), "v1 launching"), c.sizes("spot")}, []any{true, []int{3}})
		})
	})
	t.Run("the move is called off", func(t *testing.T) {
		run(t, func(c *cluster) {
			remove(c, move.Tag)
			_, series := c.Metric("move_state", "")
			equal(c, "record, sizes and series", []any{c.record(), c.sizes("spot"), series}, []any{"", []int{0}, 0})
		})
	})
}

func TestAStepLapsesIfItsEndCannotBeStored(t *testing.T) {
	run(t, func(c *cluster) {
		c.addPair(8)
		c.unmovable = true
		c.Start()
		c.runUntilState(move.Draining)
		simtest.Fail(c.Sim, "autoscaling:CreateOrUpdateTags", simtest.Denied())
		c.runFor(23 * time.Minute)
		equal(c, "sizes, and own options", []any{c.sizes("od", "spot"), c.options("od") == nil}, []any{[]int{8, 0}, true})
	})
}

func TestAStepThatAWSHasNotTakenYet(t *testing.T) {
	start := func(c *cluster) {
		c.addPair(8)
		c.keepsEmptyNodes, c.unmovable = true, true
		simtest.Fail(c.Sim, "autoscaling:SetDesiredCapacity", awssim.Throttled())
		c.Start()
		c.runUntilState(move.Launching)
	}
	t.Run("a scale-up of one takes it over", func(t *testing.T) {
		run(t, func(c *cluster) {
			start(c)
			before := c.Target("spot")
			c.OK(c.Increase("spot", 1))
			equal(c, "targets", [2]int{before, c.Target("spot")}, [2]int{0, 1})
		})
	})
	t.Run("it is called off", func(t *testing.T) {
		run(t, func(c *cluster) {
			start(c)
			c.Sim.Edit("od", func(g *awssim.Group) { delete(g.Tags, move.Tag) })
			c.runFor(30 * time.Second)
			simtest.Fail(c.Sim, "autoscaling:SetDesiredCapacity", nil)
			c.runFor(3 * time.Minute)
			equal(c, "record and size", []any{c.record(), c.sizes("spot")}, []any{"", []int{0}})
		})
	})
}
