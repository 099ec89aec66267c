package move_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/move"
)

var seeds = flag.Int("seeds", 6, "how many random histories to run")

// emptyInTargets counts open slots, instances without a Node, and the nodes that have
// been empty for long enough for a look that is under way to have read them so.
func (c cluster) emptyInTargets() (count int) {
	for _, group := range c.Sim.Groups() {
		if !strings.HasPrefix(group.Name, "spot") {
			continue
		}
		count += max(0, group.Desired-capacity.Measure(group).Filled)
		for _, instance := range group.Instances {
			n := c.Nodes["node-"+instance.ID]
			if capacity.Fills(instance) && (n == nil || len(n.Pods) == 0 && time.Since(n.EmptySince) > 5*time.Second) {
				count++
			}
		}
	}
	return count
}

func TestRandomHistoriesHoldTheBound(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			run(t, func(c cluster) { playHistory(c, rand.New(rand.NewPCG(uint64(seed), 23))) })
		})
	}
}

func TestAScaleUpOfAnotherTargetDuringALookCountsAgainstTheBound(t *testing.T) {
	run(t, func(c cluster) { playHistory(c, rand.New(rand.NewPCG(601, 23))) })
}

func playHistory(c cluster, random *rand.Rand) {
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	bound, zones := 1+random.IntN(4), simtest.Zones()[:2]
	c.addSource("od", 8+random.IntN(8), inZones(zones...), tagged(move.ExtraNodesTag, strconv.Itoa(bound)), tagged(move.TimeoutTag, "5m"))
	c.addSpot("spot-a", pick("m5.xlarge", "m5.2xlarge"), inZones(zones[0]))
	c.addSpot("spot-b", pick("m5.xlarge", "m5.large"), inZones(zones[1]))
	movable := []*workload{
		c.Deploy(workload{Replicas: 5 + random.IntN(15), Zone: zones[0]}),
		c.Deploy(workload{Replicas: 5 + random.IntN(15), Zone: zones[1], GiB: 3}),
		c.Deploy(workload{Replicas: random.IntN(30), GiB: 1 + random.IntN(5), MaxUnavailable: new(3)}),
	}
	jobs := c.Deploy(workload{Replicas: random.IntN(4), Stays: true, Edit: notSafeToEvict})
	pinned := c.Deploy(workload{Replicas: random.IntN(4), Group: "od"})

	// Any rise that the history did not make itself is a purchase.
	desired := func() int { return c.Sizes("spot-a")[0] + c.Sizes("spot-b")[0] }
	last, purchases := 0, 0
	check := func() {
		if now := desired(); now > last {
			purchases++
			if empty := c.emptyInTargets(); empty > bound {
				c.Fatalf("a purchase left %d empty nodes and open slots, with a bound of %d", empty, bound)
			}
		}
		last = desired()
	}
	c.EachSecond = check
	c.Start()
	for range 40 {
		c.RunFor(time.Duration(1+random.IntN(6)) * 10 * time.Second)
		target := pick("spot-a", "spot-b")
		switch random.IntN(12) {
		case 0:
			jobs.Replicas = random.IntN(4)
		case 1:
			pinned.Replicas = random.IntN(4)
		case 2, 3:
			movable[random.IntN(len(movable))].Replicas = random.IntN(25)
		case 4, 5:
			failure := pick("", "", awssim.NoSpotCapacity)
			c.Sim.Edit(target, func(g *awssim.Group) { g.FailWith = failure })
		case 6:
			c.Restart()
			check()
		case 7:
			c.NoScaleDown = random.IntN(3) == 0
		case 8:
			// The autoscaler adds nodes that no pod then uses.
			added := 1 + random.IntN(2)
			c.OK(c.Increase(target, int32(added)))
			last = desired()
		case 9:
			if instances := c.Sim.Group(target).Instances; len(instances) > 0 {
				c.Sim.Reclaim(target, instances[random.IntN(len(instances))].ID)
			}
		case 10:
			joins := random.IntN(3) > 0
			c.EditNode = func(string, *corev1.Node) bool { return joins }
		case 11:
			c.Kube.Forbid(pick("", "", "pods"))
		}
	}
	c.Logf("%d purchases", purchases)
	equal(c, "evictions of pods that must stay", jobs.Evictions, 0)
}
