package asg_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

func name(i int) string { return fmt.Sprintf("g%03d", i) }

// fleet adds groups, and fails the test if Auto Scaling is ever called faster
// than the stated 20 times a second after a burst of 60.
func fleet(w *world, count int, group awssim.Group) {
	for i := range count {
		group.Name = name(i)
		w.AddLive(group)
	}
	var mu sync.Mutex
	tokens, last := 60.0, time.Now()
	w.Sim.Configure(func(s *awssim.Settings) {
		s.Latency = 100 * time.Millisecond
		s.Intercept = func(action string) awssim.Fault {
			mu.Lock()
			defer mu.Unlock()
			if action[0] == 'a' {
				if tokens, last = min(60, tokens+20*time.Since(last).Seconds())-1, time.Now(); tokens < -0.01 {
					w.Errorf("%s is over the budget", action)
					tokens = 60
				}
			}
			return awssim.Fault{}
		}
	})
}

func autoScalingCalls(w *world) (total int) {
	for action, count := range w.Sim.Calls() {
		if action[0] == 'a' {
			total += count
		}
	}
	return total
}

func groupsWhere(w *world, holds func(*awsapi.Group) bool) (count int) {
	for _, g := range w.Sim.Groups() {
		if holds(g) {
			count++
		}
	}
	return count
}

func slotsOf(w *world, id string) []*pb.Instance {
	_, slots := w.Members(id)
	return slots
}

func TestTwoHundredShortEmptyGroupsSettle(t *testing.T) {
	inWorld(t, func(w *world) {
		fleet(w, 200, short(2, 0))
		w.Start()
		w.Loop(nextPoll)
		for i := range 200 {
			w.OK(w.Delete(name(i), slotsOf(w, name(i))...))
			if age := metric(w, "snapshot_age_seconds", ""); age > 30 {
				w.Fatalf("the snapshot is %d s old", age)
			}
		}
		w.Loop(time.Minute)
		before := autoScalingCalls(w)
		w.Loop(100 * time.Second)
		equal(w, "groups at zero", groupsWhere(w, func(g *awsapi.Group) bool { return g.Desired == 0 }), 200)
		equal(w, "calls at rest: four polls of three pages", autoScalingCalls(w)-before, 12)
	})
}

func TestTwoHundredGroupsGiveUpASlotAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		fleet(w, 200, short(3, 2))
		w.Add(spec{Desired: 1})
		established(w)
		before, began := autoScalingCalls(w), time.Now()
		w.OK(errors.Join(servertest.Together(200, func(i int) error { return w.Delete(name(i), slotsOf(w, name(i))...) })...))
		w.OK(w.Increase("g", 1)) // A request goes ahead of the queue.
		w.Loop(3*time.Minute - time.Since(began))
		equal(w, "lowered", groupsWhere(w, func(g *awsapi.Group) bool { return g.Desired == 2 }), 201)
		w.Loop(2 * time.Minute)
		equal(w, "clean", groupsWhere(w, func(g *awsapi.Group) bool { return len(g.Tags) == 1 && len(g.Suspended) == 0 }), 201)
		if calls := autoScalingCalls(w) - before; calls > 15*200 {
			w.Errorf("%d calls", calls)
		}
		w.Log(autoScalingCalls(w)-before, "calls")
	})
}

func TestTwoHundredFailuresAreEachReportedInThirtySeconds(t *testing.T) {
	inWorld(t, func(w *world) {
		fleet(w, 200, short(0, 0))
		established(w)
		var checks sync.WaitGroup
		var reported atomic.Int32
		for i := range 200 {
			w.OK(w.Increase(name(i), 1))
			checks.Go(func() {
				time.Sleep(30 * time.Second)
				reported.Add(int32(failed(slotsOf(w, name(i)))))
			})
		}
		checks.Wait()
		equal(w, "reported", reported.Load(), 200)
	})
}

func TestUnfencedDecreasesStayWithinTheBudget(t *testing.T) {
	inWorld(t, func(w *world) {
		fleet(w, 30, short(3, 2))
		w.AllowPolicy("minimal")
		established(w)
		w.OK(errors.Join(servertest.Together(30, func(i int) error { return w.Delete(name(i), slotsOf(w, name(i))...) })...))
		w.Loop(20 * time.Second)
		for i := range 30 {
			w.Sim.Land(name(i))
		}
		w.Loop(fenceLife)
		equal(w, "restored", groupsWhere(w, func(g *awsapi.Group) bool { return g.Desired == 3 }), 30)
		equal(w, "instances that AWS chose to end", w.Sim.Victims(), nil)
	})
}

func TestOneEmptyListingUnlistsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 1})
		var hide atomic.Bool
		w.Sim.Configure(func(s *awssim.Settings) { s.HideGroups = func() bool { return hide.Swap(false) } })
		hide.Store(true)
		w.Start()
		hide.Store(true)
		for range 60 {
			equal(w, "groups", len(w.Limits()), 1)
			time.Sleep(time.Second)
		}
		hide.Store(true)
		w.OK(w.Increase("g", 1))
	})
}

func TestAListingThatNeverEndsStopsAndHarmsNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(0, 0))
		w.AddLive(awssim.Group{Group: spec{Name: "endless", Desired: 1, Instances: []awsapi.Instance{}}, FailWith: awssim.NoSpotCapacity})
		w.Sim.Configure(func(s *awssim.Settings) { s.EndlessPages = "endless" })
		w.Start()
		w.Fails(w.Increase("endless", 1), codes.Unavailable, "repeated a page")
		w.OK(w.Increase("g", 1))
		w.Loop(10 * time.Second)
		equal(w, "failures", [2]int{failed(w.Slots()), failed(slotsOf(w, "endless"))}, [2]int{1, 1})
		if calls := autoScalingCalls(w); calls > 80 {
			w.Errorf("%d calls", calls)
		}
	})
}

func TestAHugeShortfallHoldsItsGroup(t *testing.T) {
	for _, desired := range []int{60_000, 1_000_000} {
		t.Run(fmt.Sprint(desired), func(t *testing.T) {
			inWorld(t, func(w *world) {
				group := short(desired, 1)
				group.Max, group.Timing.Decision = desired, time.Hour
				w.AddLive(group)
				w.Start()
				w.Sized(1, desired)
				w.Fails(w.Increase("g", 1), codes.FailedPrecondition, "nodes unfilled")
				equal(w, "slots, and held", [2]int{len(w.Slots()), metric(w, "group_held", "g")}, [2]int{0, 1})
			})
		})
	}
}

func TestTheLargestShortfallFitsInOneReply(t *testing.T) {
	inWorld(t, func(w *world) {
		id := fmt.Sprintf("%0255d", 0)
		w.AddLive(awssim.Group{Group: spec{Name: id, Max: 10_000}, FailWith: awssim.NoSpotCapacity})
		w.Start()
		w.Fails(w.Increase(id, 5001), codes.FailedPrecondition, "over 5000 nodes")
		w.OK(w.Increase(id, 5000))
		time.Sleep(15 * time.Second)
		reply, err := w.NodeGroupNodes(w.Context(), &pb.NodeGroupNodesRequest{Id: id})
		w.OK(err)
		equal(w, "failed slots, and under 4 MiB", [2]any{failed(reply.GetInstances()), proto.Size(reply) < 4<<20}, [2]any{5000, true})
	})
}

func TestALoweringHappensHoweverSlowAWSIs(t *testing.T) {
	inWorld(t, func(w *world) {
		group := short(3, 2)
		group.Tags = tags{"asg-provider/fence": "v1 946771200 3 only 0"} // Its lease is dated a day ahead.
		w.AddLive(group)
		w.Latency(4 * time.Second)
		w.Start()
		w.OK(w.Decrease(-1))
		w.Loop(time.Minute)
		w.Sized(2, 2)
		w.Loop(fenceLife)
		leftAsFound(w)
	})
}

// The autoscaler deletes failed slots one group after another, inside its loop.
func TestGivingUpSlotsHoldsNoLoop(t *testing.T) {
	for role, policy := range map[string]func(*world){"full policy": func(*world) {}, "upstream's policy": upstreamsPolicy} {
		t.Run(role, func(t *testing.T) {
			inWorld(t, func(w *world) {
				fleet(w, 300, short(3, 2))
				policy(w)
				established(w)
				began := time.Now()
				for i := range 300 {
					w.OK(w.Delete(name(i), slotsOf(w, name(i))...))
				}
				if held := time.Since(began); held >= time.Second {
					w.Errorf("the loop waited %s for AWS", held)
				}
				for i := range 300 {
					equal(w, "target", w.Target(name(i)), 2)
				}
			})
		})
	}
}

func TestThrottlingTurnsNoIncreaseAway(t *testing.T) {
	for seed := range uint64(5) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 2, Max: 50})
				established(w)
				var mu sync.Mutex
				chance := rand.New(rand.NewPCG(seed, 0))
				w.Sim.Configure(func(s *awssim.Settings) {
					s.Intercept = func(string) (fault awssim.Fault) {
						mu.Lock()
						defer mu.Unlock()
						if chance.IntN(2) == 0 {
							fault.Before = awssim.Throttled()
						}
						return fault
					}
				})
				for range 40 {
					w.OK(w.Increase("g", 1))
					w.Loop(10 * time.Second)
				}
				w.Loop(2 * time.Minute)
				w.Sized(42, 42)
			})
		})
	}
}
