package asg_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

func TestIncreaseStartsFromAFreshSize(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 5})
		w.Start()
		w.Sim.Edit("g", func(g *awssim.Group) { g.Desired = 9 })
		w.OK(w.Increase("g", 1))
		w.Sized(10, 10)
		equal(w, "log lines", w.Logged(`"from":9,"group":"g","to":10`), 1)
	})
}

func TestConcurrentIncreasesAddUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 1})
		w.Latency(100 * time.Millisecond)
		w.Sim.Configure(func(s *awssim.Settings) { s.ReadLag = func() time.Duration { return 2 * time.Second } })
		w.Start()
		w.OK(errors.Join(servertest.Together(8, func(int) error { return w.Increase("g", 1) })...))
		w.Sized(9, 9)
	})
}

func TestBadRequestsChangeNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2})
		w.Add(spec{Name: "other", Desired: 1})
		w.Sim.AddGroup(awssim.Group{Group: spec{Name: "unmanaged", Desired: 1, Max: 1}})
		w.Start()
		own, unmanaged := w.Instances("g")[0], &pb.Instance{Id: "aws:///us-east-1a/" + w.Sim.Group("unmanaged").Instances[0].ID}
		w.Fails(w.Increase("g", 0), codes.InvalidArgument, "positive")
		w.Fails(w.Increase("g", -1), codes.InvalidArgument, "positive")
		w.Fails(w.Increase("g", 19), codes.FailedPrecondition, "maximum of 20")
		w.Fails(w.Increase("g", math.MaxInt32), codes.FailedPrecondition, "maximum of 20")
		w.Fails(w.Increase("unmanaged", 1), codes.NotFound, "unmanaged")
		w.Fails(w.Increase("", 1), codes.InvalidArgument, "no node group")
		w.Fails(w.Decrease(1), codes.InvalidArgument, "negative")
		w.Fails(w.Delete("g"), codes.InvalidArgument, "no nodes")
		w.Fails(w.Delete("g", own, w.Instances("other")[0]), codes.InvalidArgument, "belongs to other")
		w.Fails(w.Delete("g", own, unmanaged), codes.InvalidArgument, "belongs to unmanaged")
		w.Fails(w.Delete("g", own, &pb.Instance{Id: "gce://x"}), codes.InvalidArgument, "provider id")
		w.Sized(2, 2)
		equal(w, "writes", w.Sim.Calls()[setDesired]+w.Sim.Calls()[terminate], 0)
	})
}

func TestDeleteBelowTheMinimumIsRefusedWhole(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Min: 2, Desired: 3})
		w.Start()
		w.Fails(w.Delete("g", w.Instances("g")[:2]...), codes.FailedPrecondition, "minimum of 2")
		w.Sized(3, 3)
	})
}

func TestDeletingANodeTwiceCountsOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(awssim.Group{Group: spec{Desired: 4}, Timing: awssim.Timing{Shutdown: time.Minute}})
		w.Start()
		node := w.Instances("g")[0]
		w.OK(w.Delete("g", node, node))
		equal(w, "state", w.Instances("g")[0].GetStatus().GetInstanceState(), pb.InstanceStatus_instanceDeleting)
		w.OK(w.Delete("g", node))
		time.Sleep(2 * time.Minute)
		w.OK(w.Delete("g", node))
		w.Sized(3, 3)
	})
}

func TestDeletingOneOfThreeSlots(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(5, 2))
		w.Start()
		slot := w.Slots()[0]
		equal(w, "the slot's group", w.GroupOf(slot.GetId()), "g")
		w.OK(w.Delete("g", slot))
		w.OK(w.Delete("g", slot))
		w.Sized(4, 4)
		equal(w, "slots", len(w.Slots()), 2)
	})
}

func TestDecreaseGivesUpOnlyUnfilledCapacity(t *testing.T) {
	for _, delta := range []int32{-4, -5, math.MinInt32} {
		t.Run("", func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(short(5, 1))
				w.Start()
				w.OK(w.Decrease(delta))
				w.Sized(1, 1)
			})
		})
	}
}

func TestOnlyCapacityStatesFillTheTarget(t *testing.T) {
	inWorld(t, func(w *world) {
		group := short(2, 0)
		for _, state := range []string{"InService", "Standby", "Terminating:Wait", "Warmed:Stopped", "Terminating:Retained"} {
			group.Instances = append(group.Instances, awsapi.Instance{State: state})
		}
		w.AddLive(group)
		w.Start()
		instances, slots := w.Members("g")
		equal(w, "instances and slots", [2]int{len(instances), len(slots)}, [2]int{3, 1})
	})
}

func TestSurgeIsNeitherSlotsNorTarget(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(awssim.Group{Group: spec{Desired: 2}, Surge: 2})
		w.Start()
		time.Sleep(nextPoll)
		w.OK(w.Decrease(-1))
		w.Sized(2, 2)
		equal(w, "instances and slots", [2]int{len(w.Instances("g")), len(w.Slots())}, [2]int{4, 0})
	})
}

func TestEqualWeightsAreConverted(t *testing.T) {
	inWorld(t, func(w *world) {
		policy := simtest.Mixed("m5.xlarge", "m5a.xlarge")
		policy.Overrides[0].Weight, policy.Overrides[1].Weight = 4, 4
		w.Add(spec{Desired: 8, Mixed: policy})
		w.Start()
		w.Sized(2, 8)
		equal(w, "slots", len(w.Slots()), 0)
		equal(w, "limits", w.Limits()["g"], [2]int32{0, 5})
		w.OK(w.Increase("g", 1))
		w.Sized(3, 12)
		w.OK(w.Delete("g", w.Instances("g")[0]))
		w.Sized(2, 8)
	})
}

func TestGroupsThatCannotBeCountedAreHeld(t *testing.T) {
	unequal := simtest.Mixed("m5.large", "m5.xlarge")
	unequal.Overrides[0].Weight, unequal.Overrides[1].Weight = 1, 2
	for reason, group := range map[string]spec{
		"different weights": {Desired: 2, Mixed: unequal},
		"counted in vcpu":   {Desired: 2, CapacityType: "vcpu"},
		"being deleted":     {Desired: 2, Deleting: true},
	} {
		t.Run(reason, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(group)
				w.Start()
				equal(w, "limits", w.Limits()["g"], [2]int32{2, 2})
				w.Fails(w.Increase("g", 1), codes.FailedPrecondition, reason)
				w.Fails(w.Delete("g", w.Instances("g")[0]), codes.FailedPrecondition, reason)
			})
		})
	}
}

func TestSuspendedLaunchIsNotOfferedForGrowth(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2, Suspended: []string{awsapi.ProcessLaunch}})
		w.Start()
		equal(w, "limits", w.Limits()["g"], [2]int32{0, 2})
		w.Fails(w.Increase("g", 1), codes.FailedPrecondition, "suspended")
		w.Sized(2, 2)
	})
}

func TestMinimalPolicyScalesBothWays(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2})
		w.Add(spec{Name: "second", Desired: 1})
		w.AllowPolicy("minimal")
		w.Start()
		w.OK(w.Increase("g", 2))
		time.Sleep(nextPoll)
		w.OK(w.Delete("g", w.Instances("g")[:3]...))
		w.Sized(1, 1)
		_, err := w.Template("g")
		w.Fails(err, codes.Unimplemented, "ec2:DescribeLaunchTemplateVersions")
		time.Sleep(time.Hour)
		equal(w, "mentions of the missing permission", w.Logged("ec2:DescribeLaunchTemplateVersions"), 1)
	})
}

func TestReadOnlyLogsAndRefusesWrites(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(3, 2))
		w.Config.ReadOnly = true
		w.Start()
		w.Fails(w.Increase("g", 1), codes.FailedPrecondition, "--read-only")
		w.Fails(w.Decrease(-1), codes.FailedPrecondition, "--read-only")
		w.Fails(w.Delete("g", w.Instances("g")[0]), codes.FailedPrecondition, "--read-only")
		w.Sized(3, 3)
		equal(w, "log lines", w.Logged("--read-only"), 3)
	})
}

func TestAPollThatBeganBeforeAWriteDoesNotUndoIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2})
		w.Start()
		polling := make(chan struct{})
		w.Before(describeGroups, func() awssim.Fault {
			close(polling)
			return awssim.Fault{ReplyDelay: 20 * time.Second}
		})
		<-polling
		time.Sleep(time.Second)
		w.OK(w.Increase("g", 1))
		for range 30 {
			w.Sized(3, 3)
			time.Sleep(time.Second)
		}
	})
}

func TestShutdownFinishesAWriteInFlight(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2})
		w.Start()
		w.Latency(time.Second)
		time.AfterFunc(100*time.Millisecond, w.Stop)
		w.OK(w.Increase("g", 1))
		equal(w, "desired capacity", w.Sim.Group("g").Desired, 3)
	})
}

func TestStandbyIsLeftToItsOwner(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2})
		established(w)
		node := w.Instances("g")[0]
		w.Sim.Edit("g", func(g *awssim.Group) { g.Instances[0].State, g.Desired = "Standby", 1 })
		w.Fails(w.Delete("g", node), codes.FailedPrecondition, "Standby")
		equal(w, "its group, and terminations", [2]any{w.GroupOf(node.GetId()), w.Sim.Calls()[terminate]}, [2]any{"", 0})
	})
}

func TestOwnershipIsCheckedAgainBeforeEachWrite(t *testing.T) {
	for reason, change := range map[string]func(*awssim.Group){
		"belongs to cluster green":    func(g *awssim.Group) { g.Tags["kubernetes.io/cluster/green"] = "owned" },
		"no longer matches discovery": func(g *awssim.Group) { delete(g.Tags, simtest.EnabledTag) },
	} {
		for write, request := range map[string]func(*world){
			"increase": func(w *world) { w.Fails(w.Increase("g", 1), codes.NotFound, reason) },
			"delete":   func(w *world) { w.Fails(w.Delete("g", w.Instances("g")[0]), codes.NotFound, reason) },
			"decrease": func(w *world) { w.OK(w.Decrease(-1)) },
		} {
			t.Run(write, func(t *testing.T) {
				inWorld(t, func(w *world) {
					w.AddLive(short(3, 2))
					w.Cluster = "blue"
					w.Start()
					w.Sim.Edit("g", change)
					request(w)
					time.Sleep(time.Minute)
					equal(w, "writes", w.Sim.Calls()[setDesired]+w.Sim.Calls()[terminate]+w.Sim.Calls()[putTags], 0)
				})
			})
		}
	}
}

func TestSurplusThatAWSKeepsIsEndedWithoutADecrement(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2, Instances: make([]awsapi.Instance, 3), ProtectsNewInstances: true})
		w.Start()
		w.OK(w.Delete("g", w.Instances("g")[:2]...))
		w.Sized(1, 1)
		equal(w, "decrements", len(w.Sim.Decrements("g")), 1)
	})
}

func TestAnUnregisteredInstanceAtTheMinimumIsReplaced(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Min: 2, Desired: 2})
		w.Start()
		id := w.Instances("g")[0].GetId()
		_, err := w.NodeGroupDeleteNodes(w.Context(), &pb.NodeGroupDeleteNodesRequest{Id: "g", Nodes: []*pb.ExternalGrpcNode{
			{ProviderID: id, Name: id, Annotations: tags{"k8s.io/cluster-autoscaler/fake-node-reason": "unregistered"}},
		}})
		w.OK(err)
		w.Loop(time.Minute)
		w.Sized(2, 2)
		instances := w.Instances("g")
		equal(w, "instances, and whether the first is new", [2]any{len(instances), instances[0].GetId() != id}, [2]any{2, true})
	})
}

func TestARefusedLoweringRestoresTheTarget(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(4, 2))
		w.Start()
		simtest.Fail(w.Sim, setDesired, simtest.Denied())
		w.OK(w.Decrease(-2))
		w.Loop(fenceLife)
		w.Sized(4, 4)
		equal(w, "attempts, and warnings", [2]int{w.Sim.Calls()[setDesired], w.Logged("cannot set desired capacity")}, [2]int{1, 1})
		leftAsFound(w)
	})
}

func TestAnIncreaseWhoseAnswerIsLostAddsOnce(t *testing.T) {
	for name, fault := range map[string]awssim.Fault{"reply lost": {After: awssim.Unavailable()}, "request lost": {Before: awssim.Unavailable()}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 2})
				established(w)
				w.Before(setDesired, func() awssim.Fault { return fault })
				w.OK(w.Increase("g", 2))
				w.Sized(4, 4)
			})
		})
	}
}
