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

// failing makes AWS answer each of the actions with the error, from now on.
func failing(w *world, err *awssim.Error, actions ...string) {
	w.Sim.Configure(func(s *awssim.Settings) {
		s.Intercept = func(called string) (fault awssim.Fault) {
			if slices.Contains(actions, called) {
				fault.Before = err
			}
			return fault
		}
	})
}

func TestScalingUnderEachMixOfFencePermissions(t *testing.T) {
	for name, denied := range map[string][]string{"all": nil, "no tag": {putTags, deleteTags}, "no suspend": {suspend, resume}, "neither": {putTags, deleteTags, suspend, resume}} {
		for _, weight := range []int{1, 4} {
			for _, lag := range []time.Duration{0, 20 * time.Second} {
				t.Run(fmt.Sprint(name, weight, lag), func(t *testing.T) {
					inWorld(t, func(w *world) {
						group := short(5*weight, 3)
						group.Max, group.Mixed = 10*weight, simtest.Mixed("m5.large", "m5a.large")
						for i := range group.Mixed.Overrides {
							group.Mixed.Overrides[i].Weight = weight
						}
						for i := range group.Instances {
							group.Instances[i].Weight = weight
						}
						w.AddLive(group)
						w.Discovery, w.Nodes, w.Config.SyncSizeLimits = nil, []string{"1:8:g"}, true
						w.ReadLag(lag)
						w.Latency(50 * time.Millisecond)
						failing(w, simtest.Denied(), denied...)
						w.Start()
						w.OK(w.Increase("g", 2))
						w.OK(w.Decrease(-3))
						w.OK(w.Delete("g", w.Instances("g")[0]))
						w.Loop(20 * time.Second)
						w.OK(w.Delete("g", w.Slots()...))
						w.Loop(10 * time.Minute)
						w.Sized(2, 2*weight)
						equal(w, "max", w.Sim.Group("g").Max, 8*weight)
						leftAsFound(w)
						before := w.Sim.Calls()[describeGroups]
						w.Loop(10 * time.Minute)
						equal(w, "quiet", w.Sim.Calls()[describeGroups]-before < 30, true)
					})
				})
			}
		}
	}
}

func TestATagThatCannotBeRemovedHoldsNoLoweringBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(5, 2))
		established(w)
		failing(w, simtest.Denied(), deleteTags)
		w.OK(w.Decrease(-1))
		w.Loop(fenceLife)
		w.OK(w.Decrease(-2))
		w.Loop(30 * time.Minute)
		w.Sized(2, 2)
	})
}

func TestATagThatCannotBePutBackKeepsNoFenceUp(t *testing.T) {
	inWorld(t, func(w *world) {
		group := short(3, 2)
		group.Tags = tags{}
		for i := range 48 {
			group.Tags[fmt.Sprint("t", i)] = "x"
		}
		w.AddLive(group)
		established(w)
		w.OK(w.Decrease(-1))
		equal(w, "fenced at first", fenced(w), true)
		w.Loop(10 * time.Second)
		w.Sim.Edit("g", func(g *awssim.Group) { delete(g.Tags, scale.FenceTag); g.Tags["fiftieth"] = "x" })
		w.Loop(30 * time.Minute)
		equal(w, "suspended", fenced(w), false)
	})
}

func TestAnAbandonedFenceIsResumedWithoutLeaveToTag(t *testing.T) {
	for _, suspended := range [][]string{nil, {awsapi.ProcessTerminate}} {
		t.Run(fmt.Sprint(suspended), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 2, Suspended: suspended, Tags: tags{scale.FenceTag: "abcdefghij-7 provider"}})
				failing(w, simtest.Denied(), putTags, deleteTags)
				w.Start()
				w.Loop(30 * time.Minute)
				equal(w, "suspended", fenced(w), false)
				equal(w, "the tag is reported", metric(w, "group_fence_age_seconds", "g") > 600, true)
			})
		})
	}
}

func TestADeniedFenceDoesNotResumeTheOwnersSuspension(t *testing.T) {
	for name, denied := range map[string][]string{"resume allowed": {suspend}, "resume denied": {suspend, resume}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(short(4, 2))
				failing(w, simtest.Denied(), denied...)
				w.Start()
				w.OK(w.Increase("g", 1))
				w.Loop(40 * time.Second)
				w.Sim.Edit("g", func(g *awssim.Group) { g.Suspended = []string{awsapi.ProcessTerminate} })
				w.Loop(5 * time.Minute)
				w.OK(w.Decrease(-3))
				w.Loop(20 * time.Minute)
				equal(w, "suspended, resumes", [2]any{fenced(w), w.Sim.Calls()[resume]}, [2]any{true, 0})
				w.Sized(2, 2)
			})
		})
	}
}

func TestAnIncreaseThatAWSNeverTakesFailsItsSlots(t *testing.T) {
	for name, err := range map[string]*awssim.Error{"503": awssim.Unavailable(), "contention": {Status: 500, Code: "ResourceContention", Message: "pending update"}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 2})
				established(w)
				failing(w, err, setDesired)
				w.OK(w.Increase("g", 2))
				w.Loop(90 * time.Second)
				equal(w, "failed slots", failed(w.Slots()), 2)
				w.OK(w.Delete("g", w.Slots()...))
				before := w.Sim.Calls()[setDesired]
				w.Loop(10 * time.Minute)
				equal(w, "later writes, suspended", [2]any{w.Sim.Calls()[setDesired] - before, fenced(w)}, [2]any{0, false})
			})
		})
	}
}

func TestARefusedIncreaseKeepsAnAcceptedDecrease(t *testing.T) {
	inWorld(t, func(w *world) {
		group := short(5, 2)
		group.Tags = tags{awsapi.TagEKSCluster: "c", awsapi.TagEKSNodegroup: "n"}
		w.AddLive(group)
		w.Sim.AddNodegroup(awsapi.Nodegroup{Cluster: "c", Name: "n", Status: "UPDATING"})
		established(w)
		w.OK(w.Decrease(-3))
		failing(w, &awssim.Error{Status: 400, Code: "ScalingActivityInProgress", Message: "busy"}, setDesired)
		equal(w, "fails", w.Increase("g", 4) != nil, true)
		w.Sized(2, 5)
	})
}

func TestAnIncreaseThatCanNoLongerBeMadeFails(t *testing.T) {
	for name, change := range map[string]func(*awssim.Group){
		"disowned": func(g *awssim.Group) { delete(g.Tags, simtest.EnabledTag) },
		"held":     func(g *awssim.Group) { g.Operator = "someone" },
		"maximum":  func(g *awssim.Group) { g.Max = 2 },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 2})
				established(w)
				w.Before(setDesired, func() awssim.Fault {
					w.Sim.Edit("g", change)
					return awssim.Fault{Before: awssim.Unavailable()}
				})
				equal(w, "fails", w.Increase("g", 2) != nil, true)
				w.Loop(fenceLife)
				equal(w, "desired capacity, and suspensions", [2]int{w.Sim.Group("g").Desired, w.Sim.Calls()[suspend]}, [2]int{2, 0})
			})
		})
	}
}

func TestReadOnlyLeavesAFenceAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2, Suspended: []string{awsapi.ProcessTerminate}, Tags: tags{scale.FenceTag: "abcdefghij-7 provider"}})
		w.Discovery, w.Nodes, w.Config.SyncSizeLimits, w.Config.ReadOnly = nil, []string{"1:8:g"}, true, true
		w.Start()
		w.Loop(10 * time.Minute)
		calls := w.Sim.Calls()
		equal(w, "writes", calls[putTags]+calls[resume]+calls["autoscaling:UpdateAutoScalingGroup"], 0)
	})
}
