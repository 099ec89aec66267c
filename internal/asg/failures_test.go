package asg_test

import (
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

func failed(members []*pb.Instance) (count int) {
	for _, member := range members {
		if member.GetStatus().GetErrorInfo() != nil {
			count++
		}
	}
	return count
}

func TestLaunchFailuresAreReportedWithinTwoSeconds(t *testing.T) {
	type report struct {
		Code  string
		Class int32
	}
	for message, want := range map[string]report{
		awssim.NoSpotCapacity: {"capacity", 1},
		awssim.NoZoneCapacity: {"capacity", 1},
		awssim.MissingImage:   {"configuration", 99},
		"You have requested more vCPU capacity than your current vCPU limit of 32 allows.":    {"quota", 1},
		"There are not enough free addresses in subnet 'subnet-1' to satisfy the request.":    {"subnet", 1},
		"Instance became unhealthy while waiting. Termination Reason: Client.InvalidKMSKey.X": {"configuration", 99},
		"You've reached your quota for maximum Fleet Requests for this account.":              {"quota", 1},
		"Authentication Failure. Launching EC2 instance failed.":                              {"configuration", 99},
		"Access denied when attempting to assume role.":                                       {"configuration", 99},
		"Security group sg-1 and subnet subnet-1 belong to different networks.":               {"configuration", 99},
		"The requested Availability Zone is no longer supported.":                             {"configuration", 99},
		"EBS block device mappings not supported for instance-store AMIs.":                    {"configuration", 99},
		"Cannot find Load Balancer lb. Validating load balancer configuration failed.":        {"configuration", 99},
		"Something new": {"unknown", 99},
	} {
		t.Run(want.Code, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(awssim.Group{FailWith: message})
				w.Latency(100 * time.Millisecond)
				w.Start()
				w.OK(w.Increase("g", 2))
				waiting := w.Slots()
				equal(w, "failures before AWS records one", failed(waiting), 0)
				time.Sleep(8*time.Second + 2*time.Second)
				slots := w.Slots()
				equal(w, "failures", failed(slots), 2)
				info := slots[0].GetStatus().GetErrorInfo()
				equal(w, "report", report{info.GetErrorCode(), info.GetInstanceErrorClass()}, want)
				equal(w, "message", info.GetErrorMessage(), message)
				equal(w, "slot id", slots[0].GetId(), waiting[0].GetId())
				counted, _ := w.Metric("group_launch_failures_total", want.Code)
				equal(w, "counted", counted, 1)

				// The autoscaler backs off only for ids that it has not seen fail.
				w.OK(w.Delete("g", slots...))
				w.OK(w.Increase("g", 1))
				next := w.Slots()
				equal(w, "a fresh attempt", [2]bool{next[0].GetId() == slots[0].GetId(), failed(next) > 0}, [2]bool{})
			})
		})
	}
}

func TestSomeFailedActivitiesAreNotFailures(t *testing.T) {
	failure := func(age time.Duration, description, cause string) awsapi.Activity {
		at := time.Now().Add(-age)
		return awsapi.Activity{Description: description, Cause: cause, Status: "Failed", Message: awssim.NoSpotCapacity, Start: at, End: at}
	}
	const launching = "Launching a new EC2 instance"
	for name, c := range map[string]struct {
		history func() []awsapi.Activity
		failed  int
	}{
		"a real one":  {func() []awsapi.Activity { return []awsapi.Activity{failure(0, launching, "")} }, 1},
		"old":         {func() []awsapi.Activity { return []awsapi.Activity{failure(time.Minute, launching, "")} }, 0},
		"rebalancing": {func() []awsapi.Activity { return []awsapi.Activity{failure(0, launching, "to aid in balancing zones")} }, 0},
		"scale-in":    {func() []awsapi.Activity { return []awsapi.Activity{failure(0, "Terminating EC2 instance: i-1", "")} }, 0},
		"made good": {func() []awsapi.Activity {
			return []awsapi.Activity{failure(time.Second, launching, ""), {Description: launching + ": i-1", Status: "Successful", Start: time.Now(), End: time.Now()}}
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(awssim.Group{Timing: awssim.Timing{Launch: time.Minute}})
				w.Start()
				w.OK(w.Increase("g", 1))
				time.Sleep(5 * time.Second)
				for _, activity := range c.history() {
					w.Sim.Record("g", activity)
				}
				time.Sleep(5 * time.Second)
				equal(w, "failed slots", failed(w.Slots()), c.failed)
			})
		})
	}
}

func TestAShortfallAtTheMinimumStallsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		group := short(3, 1)
		group.Min = 3
		w.AddLive(group)
		w.Start()
		time.Sleep(nextPoll)
		slots := w.Slots()
		equal(w, "slots, and failed ones", [2]int{len(slots), failed(slots)}, [2]int{2, 0})
		w.OK(w.Delete("g", slots...))
		w.OK(w.Decrease(-2))
		w.Sized(3, 3)
	})
}

func TestStuckInstancesFailOnlyWithoutANode(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(awssim.Group{LaunchHook: true})
		w.Start()
		w.OK(w.Increase("g", 2))
		time.Sleep(nextPoll)
		registered := w.Instances("g")[0]
		for waited := nextPoll; waited < asg.DefaultStuckLaunchTimeout+nextPoll; waited += 10 * time.Second {
			w.OK(w.BeginLoop())
			w.GroupOf(registered.GetId())
			if waited < asg.DefaultStuckLaunchTimeout {
				equal(w, "failures before the timeout", failed(w.Instances("g")), 0)
			}
			time.Sleep(10 * time.Second)
		}
		instances := w.Instances("g")
		equal(w, "codes", []string{instances[0].GetStatus().GetErrorInfo().GetErrorCode(), instances[1].GetStatus().GetErrorInfo().GetErrorCode()}, []string{"", "stuck"})
		stuck, _ := w.Metric("group_stuck_instances", "g")
		equal(w, "counted and logged", [2]int{int(stuck), w.Logged("stuck launching")}, [2]int{2, 2})
		w.OK(w.Delete("g", instances[1]))
		w.Sized(1, 1)
	})
}

func TestAnOutageKeepsReadsAndFailsWrites(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2})
		w.Start()
		simtest.Fail(w.Sim, "", awssim.Unavailable())
		time.Sleep(2 * time.Minute)
		w.OK(w.BeginLoop())
		_, err := w.Template("g")
		w.OK(err)
		w.Fails(w.Increase("g", 1), codes.Unavailable, "ServiceUnavailable")
		w.Fails(w.Delete("g", w.Instances("g")[0]), codes.Unavailable, "ServiceUnavailable")

		time.Sleep(asg.StaleAfter)
		w.Fails(w.BeginLoop(), codes.Unavailable, "AWS has not answered")
		w.Sized(2, 2)
		simtest.Fail(w.Sim, "", nil)
		time.Sleep(nextPoll)
		w.OK(w.BeginLoop())
	})
}

func TestThrottlingSlowsPollsButNotWrites(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2})
		w.Start()
		simtest.Fail(w.Sim, describeGroups, awssim.Throttled())
		time.Sleep(4 * time.Minute)
		if calls := w.Sim.Calls()[describeGroups]; calls > 60 {
			w.Errorf("%d calls in four minutes of throttling", calls)
		}
		if throttles, _ := w.Metric("aws_throttles_total", "DescribeAutoScalingGroups"); throttles == 0 {
			w.Error("no throttle was counted")
		}
		var attempts atomic.Int32
		w.Sim.Configure(func(s *awssim.Settings) {
			s.Intercept = func(action string) (fault awssim.Fault) {
				if action == setDesired && attempts.Add(1) <= 3 {
					fault.Before = awssim.Throttled()
				}
				return fault
			}
		})
		w.OK(w.Increase("g", 1))
		w.Sized(3, 3)
	})
}

func TestOneZonesFailureCountsOnlyWhenNoOtherCanHelp(t *testing.T) {
	zones := simtest.Zones()
	for name, c := range map[string]struct {
		zones, failing []string
		message        string
		timing         awssim.Timing
		// reportedAt is in seconds from the increase, or 0 for never.
		reportedAt int
	}{
		"the next zone has capacity": {zones, zones[:1], awssim.NoZoneCapacity, awssim.Timing{}, 0},
		"the last zone has capacity": {zones, zones[:2], awssim.NoZoneCapacity, awssim.Timing{}, 0},
		"both zones fail":            {zones[:2], nil, awssim.NoZoneCapacity, awssim.Timing{}, 8 + 9},
		"AWS tries no other zone":    {zones, nil, awssim.NoZoneCapacity, awssim.Timing{NextZone: time.Hour}, 8 + 20},
		"no zone could help":         {zones, nil, awssim.MissingImage, awssim.Timing{}, 8},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(awssim.Group{Group: spec{Zones: c.zones}, FailWith: c.message, FailZones: c.failing, Timing: c.timing})
				w.Start()
				w.OK(w.Increase("g", 1))
				at := secondsUntilReported(w)
				if at < c.reportedAt || at > c.reportedAt+2 || c.reportedAt == 0 && at != 0 {
					w.Errorf("reported after %d s, want %d s", at, c.reportedAt)
				}
			})
		})
	}
}

// secondsUntilReported is 0 if g shows no failure within 50 s.
func secondsUntilReported(w *world) int {
	for second := 1; second <= 50; second++ {
		if time.Sleep(time.Second); failed(w.Slots()) > 0 {
			return second
		}
	}
	return 0
}

func TestNoClockSkewHidesAFailureOrRevivesAnOldOne(t *testing.T) {
	for _, skew := range []time.Duration{-3 * time.Second, 3 * time.Second, -24 * time.Hour, 24 * time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(short(0, 0))
				w.Sim.Configure(func(s *awssim.Settings) { s.ClockSkew = skew })
				w.Start()
				at := time.Now().Add(-2 * time.Second)
				w.Sim.Record("g", awsapi.Activity{Description: "Launching a new EC2 instance", Status: "Failed", Message: awssim.MissingImage, Start: at, End: at})
				w.OK(w.Increase("g", 1))
				if at := secondsUntilReported(w); at < 8 || at > 9 {
					w.Errorf("reported after %d s; AWS failed after 8", at)
				}
			})
		})
	}
}

func TestAnInstanceThatDiesWhilePendingIsAFailure(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(awssim.Group{DieWith: awssim.UnusableKey})
		w.ReadLag(2 * time.Second)
		w.Start()
		w.OK(w.Increase("g", 1))
		time.Sleep((8 + 4 + 2 + 2) * time.Second)
		info := w.Slots()[0].GetStatus().GetErrorInfo()
		equal(w, "report", []string{info.GetErrorCode(), info.GetErrorMessage()}, []string{"configuration", awssim.UnusableKey})
	})
}

func TestOnlyTheUnfilledPartOfALaunchFails(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(awssim.Group{FailWith: awssim.NoSpotCapacity, Stock: 2})
		w.Start()
		w.OK(w.Increase("g", 5))
		equal(w, "reported in time", secondsUntilReported(w) <= 9, true)
		equal(w, "instances and failed slots", [2]int{len(w.Instances("g")), failed(w.Slots())}, [2]int{2, 3})
	})
}

func TestANodeThatCameUpAfterItWasReportedIsKept(t *testing.T) {
	for name, comeUp := range map[string]func(w *world, id string){
		"in service": func(w *world, _ string) {
			w.Sim.Edit("g", func(g *awssim.Group) { g.Instances[0].State = "InService" })
		},
		"registered": func(w *world, id string) { w.GroupOf(id) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(awssim.Group{Group: spec{Desired: 1, Instances: []awsapi.Instance{{State: "Pending:Wait"}}}})
				w.Start()
				w.Loop(asg.DefaultStuckLaunchTimeout + nextPoll)
				reported := w.Instances("g")
				equal(w, "failures", failed(reported), 1)
				comeUp(w, reported[0].GetId())
				w.Fails(w.Delete("g", reported...), codes.FailedPrecondition, "has come up")
				equal(w, "terminations", w.Sim.Calls()[terminate], 0)
			})
		})
	}
}
