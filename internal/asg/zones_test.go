package asg_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

const zoneA, zoneB, zoneC = "g:us-east-1a", "g:us-east-1b", "g:us-east-1c"

func threeZones(desired int) awssim.Group {
	return awssim.Group{Group: spec{Desired: desired, Zones: simtest.Zones(), Suspended: []string{awsapi.ProcessAZRebalance}}}
}

// inEveryReading runs a test under each reading of what AWS leaves open about
// LaunchInstances.
func inEveryReading(t *testing.T, test func(*world)) {
	for _, effect := range []awssim.LaunchEffect{awssim.RaisesByLaunched, awssim.RaisesByRequested, awssim.RaisesNothing} {
		for _, ignoresMax := range []bool{false, true} {
			t.Run(fmt.Sprint(effect, ignoresMax), func(t *testing.T) {
				inWorld(t, func(w *world) {
					w.Sim.Configure(func(s *awssim.Settings) { s.LaunchRaises, s.LaunchIgnoresMax = effect, ignoresMax })
					w.Latency(100 * time.Millisecond)
					w.Config.Mode.Synchronous = true
					test(w)
				})
			})
		}
	}
}

// booting is a group whose instances take a realistic while to enter service.
func booting(group awssim.Group) awssim.Group {
	group.Timing.Boot = 10 * time.Second
	return group
}

func perZone(w *world) (counts [3]int) {
	for _, instance := range w.Sim.Group("g").Instances {
		counts[instance.Zone[len(instance.Zone)-1]-'a']++
	}
	return counts
}

// An error would cost the autoscaler a whole scan before it tried the next group.
func TestAShortageShowsAsFailedSlotsAtOnce(t *testing.T) {
	inEveryReading(t, func(w *world) {
		w.AddLive(short(2, 2))
		w.Start()
		w.OK(w.Increase("g", 3))
		w.Sized(5, 2)
		slots := w.Slots()
		equal(w, "failed slots, and why", [2]any{failed(slots), slots[0].GetStatus().GetErrorInfo().GetErrorCode()}, [2]any{3, "capacity"})
		w.OK(w.Delete("g", slots...))
		w.Sized(2, 2)
		time.Sleep(fenceLife)
		equal(w, "writes of desired capacity", w.Sim.Calls()[setDesired], 0)
		leftAsFound(w)
	})
}

func TestPartialSuccessLeavesNoSlots(t *testing.T) {
	inEveryReading(t, func(w *world) {
		group := booting(short(2, 2))
		group.Stock = 2
		w.AddLive(group)
		w.Start()
		w.OK(w.Increase("g", 5))
		equal(w, "target and slots", [2]int{w.Target("g"), len(w.Slots())}, [2]int{4, 0})
		equal(w, "limits while short", w.Limits()["g"], [2]int32{0, 4})
		time.Sleep(6 * time.Minute)
		w.Sized(4, 4)
		equal(w, "limits later", w.Limits()["g"], [2]int32{0, 20})
		leftAsFound(w)
	})
}

func TestMoreThanAHundredInstances(t *testing.T) {
	inEveryReading(t, func(w *world) {
		w.AddLive(booting(awssim.Group{Group: spec{Max: 300}}))
		w.Start()
		w.OK(w.Increase("g", 250))
		equal(w, "target", w.Target("g"), 250)
		time.Sleep(10 * time.Second)
		w.Sized(250, 250)
		equal(w, "launch calls and instances", [2]int{w.Sim.Calls()[launch], len(w.Instances("g"))}, [2]int{3, 250})
	})
}

func TestASlowOrLostLaunchReplyLaunchesOnce(t *testing.T) {
	inEveryReading(t, func(w *world) {
		w.AddLive(booting(awssim.Group{Group: spec{Desired: 1}, Timing: awssim.Timing{Launch: 8 * time.Second}}))
		w.Start()
		w.Before(launch, func() awssim.Fault { return awssim.Fault{After: awssim.Unavailable()} })
		w.OK(w.Increase("g", 2))
		equal(w, "target while waiting", w.Target("g"), 3)
		time.Sleep(2 * time.Minute)
		w.Sized(3, 3)
		equal(w, "instances", perZone(w), [3]int{3})
		leftAsFound(w)
	})
}

// The autoscaler was told of success, so it must learn of the shortage some way.
func TestAShortageAfterTheAnswerFailsItsSlots(t *testing.T) {
	inEveryReading(t, func(w *world) {
		w.AddLive(awssim.Group{Timing: awssim.Timing{Launch: 8 * time.Second}, FailWith: awssim.NoSpotCapacity})
		w.Start()
		w.OK(w.Increase("g", 2))
		time.Sleep(10 * time.Second)
		equal(w, "failed slots", failed(w.Slots()), 2)
		time.Sleep(5 * time.Minute)
		w.Sized(0, 0)
	})
}

func TestALaunchAnsweredWithItsTokenAloneIsRepeated(t *testing.T) {
	inEveryReading(t, func(w *world) {
		w.AddLive(threeZones(0))
		w.Sim.Configure(func(s *awssim.Settings) { s.LaunchAnswersEarly = true })
		w.Start()
		w.OK(w.Increase("g", 2))
		time.Sleep(fenceLife)
		w.Sized(2, 2)
		equal(w, "instances by zone", perZone(w), [3]int{1, 1, 0})
	})
}

func TestALaunchThatTheRoleMayNotMakeTakesTheOrdinaryPath(t *testing.T) {
	for _, action := range []string{"ec2:RunInstances", "iam:PassRole", "ec2:CreateFleet"} {
		t.Run(action, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 1})
				w.Config.Mode.Synchronous = true
				w.Sim.Configure(func(s *awssim.Settings) { s.LaunchLacks = action })
				w.Start()
				w.OK(w.Increase("g", 2))
				w.Sized(3, 3)
				equal(w, "explanations", w.Logged(action), 1)
			})
		})
	}
}

func TestASlowLaunchBlocksNothingElse(t *testing.T) {
	inEveryReading(t, func(w *world) {
		group := threeZones(3)
		group.Timing.Launch = 10 * time.Second
		w.AddLive(group)
		w.Config.Mode.Split = true
		established(w)
		w.OK(errors.Join(servertest.Together(3, func(i int) error {
			time.Sleep(time.Duration(i) * time.Second)
			if i == 2 {
				return w.Delete(zoneC, w.Instances(zoneC)[0])
			}
			return w.Increase([]string{zoneA, zoneB}[i], 2)
		})...))
		w.Loop(fenceLife)
		equal(w, "instances by zone, and desired capacity", [2]any{perZone(w), w.Sim.Group("g").Desired}, [2]any{[3]int{3, 3, 0}, 6})
		leftAsFound(w)
	})
}

func TestLaunchesAreFencedUntilSeenToRaiseDesiredCapacity(t *testing.T) {
	for effect, fences := range map[awssim.LaunchEffect]bool{awssim.RaisesByLaunched: false, awssim.RaisesNothing: true} {
		t.Run(fmt.Sprint(effect), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 1})
				w.Config.Mode.Synchronous = true
				w.Sim.Configure(func(s *awssim.Settings) { s.LaunchRaises = effect })
				established(w)
				for i := range 6 {
					w.OK(w.Increase("g", 1))
					equal(w, "fenced", fenced(w), i < 5 || fences)
					w.Loop(fenceLife)
				}
				w.Sized(7, 7)
			})
		})
	}
}

func TestAWholeGroupBalancesAndTriesOtherZones(t *testing.T) {
	inEveryReading(t, func(w *world) {
		group := booting(threeZones(1))
		group.FailWith, group.FailZones = awssim.NoZoneCapacity, []string{"us-east-1b"}
		w.AddLive(group)
		w.Start()
		w.OK(w.Increase("g", 5))
		time.Sleep(15 * time.Second)
		w.Sized(6, 6)
		equal(w, "instances by zone", perZone(w), [3]int{3, 0, 3})
	})
}

func TestGroupsThatDoNotQualifyUseTheOrdinaryPath(t *testing.T) {
	halfSpot := simtest.Mixed("m5.large")
	halfSpot.OnDemandPercent = 50
	for reason, group := range map[string]spec{
		"launch configuration": {LaunchConfiguration: "old"}, "warm pool": {WarmPool: true}, "mixes Spot": {Mixed: halfSpot}, "AWS answered": {},
	} {
		t.Run(reason, func(t *testing.T) {
			inWorld(t, func(w *world) {
				group.Tags = tags{" ASG-Provider/Synchronous-Launch": "Yes "}
				w.Add(group)
				simtest.Fail(w.Sim, launch, simtest.Denied())
				w.Start()
				w.OK(w.Increase("g", 1))
				w.OK(w.Increase("g", 1))
				time.Sleep(3 * nextPoll)
				w.Sized(2, 2)
				equal(w, "explanations", [2]int{w.Logged("the ordinary way"), w.Logged(reason)}, [2]int{1, 1})
			})
		})
	}
}

func TestEachZoneIsItsOwnNodeGroup(t *testing.T) {
	inEveryReading(t, func(w *world) {
		w.AddLive(booting(threeZones(2)))
		w.Config.Mode.Split = true
		w.Start()
		w.OK(w.Increase(zoneC, 2))
		equal(w, "targets", [3]int{w.Target(zoneA), w.Target(zoneB), w.Target(zoneC)}, [3]int{1, 1, 2})
		equal(w, "instances by zone", perZone(w), [3]int{1, 1, 2})
		node, err := w.Template(zoneC)
		w.OK(err)
		equal(w, "zone labels", []string{node.Labels[corev1.LabelTopologyZone], node.Labels["topology.k8s.aws/zone-id"]}, []string{"us-east-1c", "use1-az2"})
		w.Fails(w.Delete(zoneA, w.Instances(zoneB)[0]), codes.InvalidArgument, "us-east-1b")

		time.Sleep(time.Minute)
		w.Sim.Reclaim("g", w.Sim.Group("g").Instances[1].ID)
		time.Sleep(time.Minute)
		equal(w, "the replacement's group", w.GroupOf(w.Instances(zoneB)[0].GetId()), zoneB)
		leftAsFound(w)
	})
}

func TestZonesShareTheGroupsLimits(t *testing.T) {
	inEveryReading(t, func(w *world) {
		group := booting(threeZones(3))
		group.Min, group.Max = 3, 5
		w.AddLive(group)
		w.Config.Mode.Split = true
		w.Start()
		zones := []string{zoneA, zoneB, zoneC}
		succeeded := func(errs []error) (count int) {
			for _, err := range errs {
				if err == nil {
					count++
				}
			}
			return count
		}
		equal(w, "increases", succeeded(servertest.Together(3, func(i int) error { return w.Increase(zones[i], 1) })), 2)
		time.Sleep(time.Minute)
		equal(w, "deletions", succeeded(servertest.Together(3, func(i int) error { return w.Delete(zones[i], w.Instances(zones[i])[0]) })), 2)
		equal(w, "desired capacity", w.Sim.Group("g").Desired, 3)
	})
}

func TestSplittingAndJoiningDeletesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		group := threeZones(3)
		group.Suspended, group.Tags, group.Mixed = nil, tags{nodegroup.SplitZonesTag: "true"}, simtest.Spot("m5.large")
		w.AddLive(group)
		w.Start()
		node := w.Instances("g")[2].GetId()
		equal(w, "explanations", w.Logged("suspend-processes --auto-scaling-group-name=g --scaling-processes AZRebalance"), 1)

		w.Sim.Edit("g", func(g *awssim.Group) { g.Suspended = []string{awsapi.ProcessAZRebalance} })
		time.Sleep(nextPoll)
		equal(w, "group when split", w.GroupOf(node), zoneC)
		price := func(id string) float64 {
			reply, err := w.PricingNodePrice(w.Context(), &pb.PricingNodePriceRequest{Node: &pb.ExternalGrpcNode{Name: "template-node-for-" + id + "-1"}})
			w.OK(err)
			return reply.GetPrice()
		}
		equal(w, "Spot prices", [2]float64{price(zoneA), price(zoneC)}, [2]float64{0.03456, 0.04224})

		w.Sim.Edit("g", func(g *awssim.Group) { g.Tags[nodegroup.SplitZonesTag] = "false" })
		time.Sleep(nextPoll)
		equal(w, "group when whole", w.GroupOf(node), "g")
		equal(w, "instances by zone", perZone(w), [3]int{1, 1, 1})
		w.Sized(3, 3)
	})
}

func TestALaunchOnTopOfALateOneCostsNoNode(t *testing.T) {
	inEveryReading(t, func(w *world) {
		w.AddLive(short(2, 1))
		established(w)
		landAtNextWrite(w)
		w.OK(w.Decrease(-1))
		w.Sim.Edit("g", func(g *awssim.Group) { g.FailWith, g.Timing.Boot = "", awssim.AtOnce })
		w.OK(w.Increase("g", 3))
		w.Loop(fenceLife)
		equal(w, "instances that AWS chose to end", w.Sim.Victims(), nil)
	})
}

func TestTheOwnersLowerMaximumKeepsNoFenceUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 3})
		w.Config.Mode.Synchronous = true
		established(w)
		w.OK(w.Increase("g", 1))
		equal(w, "fenced at first", fenced(w), true)
		w.Loop(40 * time.Second)
		w.Sim.Edit("g", func(g *awssim.Group) { g.Max, g.Desired = 2, 2 })
		w.Loop(30 * time.Minute)
		equal(w, "suspended", fenced(w), false)
	})
}

func TestSurgeAtTheMaximumKeepsNoFenceUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 3, Max: 4})
		w.Config.Mode.Synchronous = true
		established(w)
		w.OK(w.Increase("g", 1))
		equal(w, "fenced at first", fenced(w), true)
		w.Sim.Edit("g", func(g *awssim.Group) { g.Surge = 1 })
		w.Loop(time.Minute)
		w.Sim.Edit("g", func(g *awssim.Group) { g.Surge = 0 })
		w.Loop(30 * time.Minute)
		equal(w, "suspended", fenced(w), false)
	})
}
