package move_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/move"
)

func rebalancedOver(zones int) func(*awssim.Group) {
	return func(g *awssim.Group) {
		g.Zones = nil
		for _, letter := range "abcdef"[:zones] {
			g.Zones = append(g.Zones, awssim.Region+string(letter))
		}
	}
}

func TestZonesStayEvenWhateverTheAgesAndBlockers(t *testing.T) {
	// In the last four, a zone runs out of old nodes while it is the fullest.
	for _, seed := range []uint64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 16, 17, 18, 19, 14, 30, 109, 123} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			run(t, func(c cluster) {
				random := rand.New(rand.NewPCG(seed, 1))
				nodes, blockers, extra := 3+random.IntN(10), random.IntN(3), 3+random.IntN(4)
				c.addPool(nodes, rebalanced, tagged(move.ExtraNodesTag, fmt.Sprint(extra)), func(g *awssim.Group) { g.Min = nodes })
				c.replaceEvenly(random, blockers, extra)
			})
		})
	}
}

func TestTheDefaultAllowsAnExtraNodeForEachZone(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			run(t, func(c cluster) {
				random := rand.New(rand.NewPCG(seed, 2))
				zones, nodes := []int{2, 4, 5, 6}[seed%4], 3+random.IntN(10)
				c.addPool(nodes, rebalancedOver(zones), func(g *awssim.Group) { g.Min = nodes })
				c.replaceEvenly(random, random.IntN(3), max(3, zones))
			})
		})
	}
}

func TestAGroupInSixZonesIsReplacedToTheEndByDefault(t *testing.T) {
	run(t, func(c cluster) {
		c.addPool(8, rebalancedOver(6))
		c.Deploy(workload{Replicas: 53})
		c.Start()
		c.release("m5.xlarge")
		c.runUntilGone("1")
		equal(c, "the peak is within one extra node for each zone", c.Peak <= 14, true)
	})
}

func TestFewerExtraNodesThanZonesAreKeptToAndNamed(t *testing.T) {
	run(t, func(c cluster) {
		c.addPool(8, rebalancedOver(6), tagged(move.ExtraNodesTag, "3"))
		c.Deploy(workload{Replicas: 53})
		c.Start()
		c.release("m5.xlarge")
		c.RunFor(15 * time.Minute)
		c.statusSays("raise asg-provider/move-extra-nodes or suspend AZRebalance")
		equal(c, "peak, and nodes that AZRebalance ended", []int{c.Peak, len(c.Sim.Rebalanced())}, []int{11, 0})
	})
}

// A look reads only the next few old nodes, which may leave out a zone that has plenty.
func TestAllExtraNodesAreUsedWhileEveryZoneHasOldNodes(t *testing.T) {
	run(t, func(c cluster) {
		c.addPool(20, rebalanced)
		c.ageAtRandom(rand.New(rand.NewPCG(1, 3)))
		c.Deploy(workload{Replicas: 138, MaxUnavailable: new(5)})
		c.Start()
		c.RunFor(2 * time.Minute)
		c.release("m5.xlarge")
		// One node at a time would take over a quarter of an hour on the simulated clock.
		c.RunFor(13 * time.Minute)
		equal(c, "old nodes and the peak", []int{len(c.at("1")), c.Peak}, []int{0, 23})
	})
}

// replaceEvenly rolls out a release to od, with random ages and a restart. It checks that no two
// zones ever differ by more than one, and that the group keeps within its extra nodes.
func (c cluster) replaceEvenly(random *rand.Rand, blockers, extra int) {
	nodes := len(c.at("1"))
	c.ageAtRandom(random)
	c.Deploy(workload{Replicas: blockers, Stays: true, Edit: notSafeToEvict})
	c.Deploy(workload{Replicas: 7*nodes - blockers - random.IntN(nodes)})
	c.EachSecond = func() {
		group := c.Sim.Group("od")
		filled := capacity.FilledByZone(group)
		var loads []int
		for _, zone := range group.Zones {
			loads = append(loads, filled[zone])
		}
		if slices.Max(loads)-slices.Min(loads) > 1 {
			c.Fatal("the zones have", filled)
		}
	}
	c.Start()
	c.release("m5.xlarge")
	c.RunFor(time.Duration(random.IntN(300)) * time.Second)
	c.Restart()
	// Ordinary scale-down, which heeds no zones, begins after ten minutes.
	for end := time.Now().Add(20 * time.Minute); len(c.at("1")) > blockers; c.Loop() {
		if time.Now().After(end) {
			c.Fatalf("%d of %d nodes are left: %+v", len(c.at("1")), nodes, c.Status("od"))
		}
	}
	if c.Peak > nodes+extra {
		c.Errorf("%d nodes became %d, with a bound of %d", nodes, c.Peak, extra)
	}
}

func (c cluster) ageAtRandom(random *rand.Rand) {
	for _, id := range c.at("1") {
		c.Sim.Age("od", id, time.Duration(1+random.IntN(1000))*time.Hour)
	}
}
