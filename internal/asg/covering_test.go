package asg_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
)

func TestLateLaunchesBesideAnIncreaseCostNoNode(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(7, 4))
		established(w)
		w.OK(w.Delete("g", w.Slots()...))
		w.Sim.Edit("g", func(g *awssim.Group) { g.FailWith, g.Timing = "", awssim.Brisk() })
		w.OK(w.Increase("g", 2))
		w.Loop(15 * time.Second)
		equal(w, "instances after the increase", len(w.Sim.Group("g").Instances), 6)
		for range 3 {
			w.Sim.Land("g")
		}
		w.Loop(fenceLife)
		w.Sized(9, 9)
		leftAsFound(w)
	})
}

// AWS decides on the second launch just before the first lands, and reads are as stale as may be.
func TestALaunchOnTopOfAnUncountedOneCostsNoNode(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(awssim.Group{Group: spec{Desired: 2}, Timing: awssim.Timing{Decision: awssim.AtOnce, Launch: scale.MaxHiddenLaunch, Boot: awssim.AtOnce}})
		w.ReadLag(scale.MaxReadLag)
		established(w)
		w.OK(w.Increase("g", 1))
		time.Sleep(time.Millisecond)
		w.OK(w.Decrease(-1))
		w.Loop(24 * time.Second)
		w.OK(w.Increase("g", 1))
		w.Loop(fenceLife)
		w.Sized(4, 4)
		leftAsFound(w)
	})
}

func TestAnOwnersLoweringOutlastsTheAutoscalersGrowth(t *testing.T) {
	for _, synchronous := range []bool{false, true} {
		t.Run(fmt.Sprint("synchronous=", synchronous), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Config.Mode.Synchronous = synchronous
				w.AddLive(short(6, 5))
				established(w)
				w.Loop(time.Minute)
				w.OK(w.Decrease(-1))
				w.Sim.Edit("g", func(g *awssim.Group) { g.FailWith = "" })
				w.OK(w.Increase("g", 10))
				w.Loop(40 * time.Second)
				equal(w, "instances, and fenced", [2]any{len(w.Instances("g")), fenced(w)}, [2]any{15, true})
				ownerSets(w, 6)
				w.Loop(fenceLife)
				// Nothing tells whether one of the ten was the slot's launch.
				w.Sized(7, 7)
			})
		})
	}
}

func TestAnIncreaseAddsToAScheduledLowering(t *testing.T) {
	for _, after := range []time.Duration{time.Second, 20 * time.Second, 50 * time.Second} {
		t.Run(after.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(short(11, 10))
				established(w)
				w.OK(w.Decrease(-1))
				ownerSets(w, 2)
				w.Loop(after)
				w.OK(w.Increase("g", 1))
				w.Loop(fenceLife)
				w.Sized(3, 3)
			})
		})
	}
}

func TestAScheduledLoweringStandsAtAnyScanInterval(t *testing.T) {
	for _, interval := range []time.Duration{30 * time.Second, 45 * time.Second, time.Minute, 2 * time.Minute} {
		for _, after := range []time.Duration{0, 10 * time.Second, 25 * time.Second} {
			for late := range 2 {
				t.Run(fmt.Sprint(interval, " ", after, " ", late), func(t *testing.T) {
					inWorld(t, func(w *world) {
						w.AddLive(short(11, 10))
						w.Start()
						scan(w, interval, 2*time.Minute)
						w.OK(w.BeginLoop())
						if late > 0 {
							landAtNextWrite(w)
						}
						w.OK(w.Decrease(-1))
						time.Sleep(after)
						ownerSets(w, 2)
						time.Sleep(interval - after)
						scan(w, interval, 2*fenceLife)
						w.Sized(2+late, 2+late)
						equal(w, "fenced", fenced(w), false)
					})
				})
			}
		}
	}
}

func TestSurgeDoesNotRatchetAGroup(t *testing.T) {
	for name, setUp := range map[string]func(*world){
		"fenced":            func(*world) {},
		"upstream's policy": upstreamsPolicy,
		"an EKS update": func(w *world) {
			w.Sim.Edit("g", func(g *awssim.Group) { g.Tags[awsapi.TagEKSCluster], g.Tags[awsapi.TagEKSNodegroup] = "c", "n" })
			w.Sim.AddNodegroup(awsapi.Nodegroup{Cluster: "c", Name: "n", Status: "UPDATING"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(awssim.Group{Group: spec{Desired: 20, Max: 100, Instances: make([]awsapi.Instance, 24)}, Surge: 4})
				setUp(w)
				w.Start()
				w.OK(w.BeginLoop())
				w.OK(w.Increase("g", 1))
				for range 60 {
					if w.Loop(5 * time.Second); len(w.Sim.Group("g").Instances) > 25 {
						w.Fatal("over 25 instances")
					}
				}
				w.Sized(21, 21)
				equal(w, "instances", len(w.Sim.Group("g").Instances), 25)
			})
		})
	}
}

func TestASurgeThatBeginsDuringAFenceIsCoveredOnceAtMost(t *testing.T) {
	for name, setUp := range map[string]func(*world){"fenced": func(*world) {}, "upstream's policy": upstreamsPolicy} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(awssim.Group{Group: spec{Desired: 20, Max: 100}})
				setUp(w)
				w.Start()
				w.OK(w.BeginLoop())
				w.OK(w.Increase("g", 1))
				w.Sim.Edit("g", func(g *awssim.Group) { g.Surge = 4 })
				w.Loop(3 * fenceLife)
				w.Sized(25, 25)
			})
		})
	}
}

func TestADeadInstanceIsNoSurplus(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(4, 3))
		established(w)
		landAtNextWrite(w)
		w.OK(w.Decrease(-1))
		w.Sim.Reclaim("g", w.Sim.Group("g").Instances[0].ID)
		w.Loop(time.Minute)
		equal(w, "instances while the fence is up", len(w.Instances("g")), 4)
		w.Loop(fenceLife)
		w.Sized(3, 3)
		leftAsFound(w)
	})
}

func TestRebalancingPastTheMaximumKeepsNoFenceUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Config.Mode.Synchronous = true
		group := spec{Desired: 6, Max: 9, Zones: simtest.Zones(), Instances: slices.Repeat([]awsapi.Instance{{Zone: simtest.Zones()[0]}}, 6)}
		w.AddLive(awssim.Group{Group: group, Timing: awssim.Timing{Rebalance: 20 * time.Second}})
		w.Start()
		w.OK(w.BeginLoop())
		w.OK(w.Increase("g", 3))
		w.Loop(time.Minute)
		equal(w, "instances, and fenced", [2]any{len(w.Sim.Group("g").Instances), fenced(w)}, [2]any{10, true})
		w.Loop(30 * time.Second)
		equal(w, "desired capacity", w.Sim.Group("g").Desired, 9)
		leftAsFound(w)
	})
}

func TestALateLaunchPastTheMaximumKeepsTheFenceUpAndSaysSo(t *testing.T) {
	inWorld(t, func(w *world) {
		group := short(4, 3)
		group.Max = 4
		w.AddLive(group)
		established(w)
		w.OK(w.Decrease(-1))
		w.OK(w.Increase("g", 1))
		w.Sim.Land("g")
		w.Sim.Land("g")
		w.Loop(10 * time.Minute)
		equal(w, "fenced, and blocked", [2]any{fenced(w), metric(w, "group_fence_blocked", "resuming would lose a node")}, [2]any{true, 1})
		w.Sim.Edit("g", func(g *awssim.Group) { g.Max = 5 })
		w.Loop(time.Minute)
		w.Sized(5, 5)
		equal(w, "blocked", metric(w, "group_fence_blocked", "g"), 0)
		leftAsFound(w)
	})
}
