package asg_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
)

func TestAnEmptyGroupNeedsNoFence(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(3, 0))
		w.Start()
		w.OK(w.Delete("g", w.Slots()...))
		w.Sized(0, 0)
		equal(w, "fence calls", w.Sim.Calls()[putTags]+w.Sim.Calls()[suspend], 0)
	})
}

func TestTheShippedPolicyAllowsAWholeFence(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(3, 2))
		w.AllowPolicy("full")
		established(w)
		landAtNextWrite(w)
		w.OK(w.Decrease(-1))
		w.Loop(time.Minute)
		equal(w, "fenced, and its age", [2]any{fenced(w), metric(w, "group_fence_age_seconds", "g")}, [2]any{true, 60})
		w.Loop(25 * time.Second)
		w.Sized(3, 3)
		equal(w, "age", metric(w, "group_fence_age_seconds", "g"), 0)
		leftAsFound(w)
	})
}

func TestASuccessorFinishesTheFence(t *testing.T) {
	for name, end := range map[string]func(*world){"crash": (*world).Kill, "SIGTERM": func(w *world) { w.Stop() }} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(short(3, 2))
				established(w)
				landAtNextWrite(w)
				w.OK(w.Decrease(-1))
				end(w)
				w.Start()
				tag := w.Sim.Group("g").Tags[scale.FenceTag]
				time.Sleep(115 * time.Second)
				equal(w, "while its maker may be alive", [2]any{fenced(w), w.Sim.Group("g").Tags[scale.FenceTag]}, [2]any{true, tag})
				time.Sleep(2 * fenceLife)
				w.Sized(3, 3)
				leftAsFound(w)
			})
		})
	}
}

func TestAReplicaThatWasCutOffFencesAgain(t *testing.T) {
	for _, outage := range []time.Duration{time.Minute, 150 * time.Second, 4 * time.Minute} {
		t.Run(outage.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				group := short(4, 2)
				group.Timing.ScaleIn = awssim.AtOnce
				w.AddLive(group)
				w.Replica().Start()
				established(w)
				w.OK(w.Decrease(-1))
				w.CutOff(true)
				w.Loop(outage)
				w.CutOff(false)
				landAtNextWrite(w)
				w.OK(w.Decrease(-1))
				w.Loop(3 * fenceLife)
				w.Sized(3, 3)
				leftAsFound(w)
			})
		})
	}
}

func TestAFenceThatCannotBeLiftedIsReportedAndLiftedLater(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(3, 2))
		established(w)
		w.OK(w.Decrease(-1))
		simtest.Fail(w.Sim, resume, simtest.Denied())
		w.Loop(15 * time.Minute)
		_, tagged := w.Sim.Group("g").Tags[scale.FenceTag]
		equal(w, "tagged, logged, and its age", [3]any{tagged, w.Logged("cannot lift the fence") > 0, metric(w, "group_fence_age_seconds", "g")}, [3]any{true, true, 900})
		equal(w, "blocked", metric(w, "group_fence_blocked", "resuming is denied"), 1)
		simtest.Fail(w.Sim, resume, nil)
		w.Loop(time.Minute)
		leftAsFound(w)
	})
}

func TestAFenceOnAGroupFullOfTags(t *testing.T) {
	for count, lifted := range map[int]bool{49: true, 50: false} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			inWorld(t, func(w *world) {
				group := short(3, 2)
				group.Tags = tags{}
				for i := range count - 1 {
					group.Tags[fmt.Sprint("t", i)] = "x"
				}
				w.AddLive(group)
				w.Start()
				w.OK(w.Decrease(-1))
				equal(w, "fenced", fenced(w), true)
				w.Kill()
				w.Start()
				w.Loop(2 * fenceLife)
				reported := [2]bool{w.Logged("resume-processes") > 0, metric(w, "group_fence_age_seconds", "g") > 0}
				equal(w, "lifted", !fenced(w), lifted)
				equal(w, "in the log and a metric", reported, [2]bool{!lifted, !lifted})
			})
		})
	}
}

func TestTheOwnersLoweringStands(t *testing.T) {
	for name, c := range map[string]struct {
		start func(*world)
		to    int
	}{"to zero": {established, 0}, "part of the way": {established, 1}, "to zero, after a takeover": {(*world).Start, 0}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(short(4, 3))
				c.start(w)
				w.OK(w.Decrease(-1))
				w.Sim.Edit("g", func(g *awssim.Group) { g.Desired = c.to })
				w.Loop(fenceLife)
				w.Sized(c.to, c.to)
				equal(w, "instances", len(w.Instances("g")), c.to)
			})
		})
	}
}

func TestSurplusThatIsNotOursIsNotTakenIn(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(3, 2))
		established(w)
		w.OK(w.Decrease(-1))
		w.Sim.Edit("g", func(g *awssim.Group) { g.FailWith, g.Surge = "", 5 })
		w.Loop(fenceLife)
		w.Sized(3, 3)
	})
}

func TestWhatTerraformRemovesIsPutBack(t *testing.T) {
	for name, remove := range map[string]func(*awssim.Group){
		"tag":        func(g *awssim.Group) { delete(g.Tags, scale.FenceTag) },
		"suspension": func(g *awssim.Group) { g.Suspended = nil },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(short(3, 2))
				established(w)
				w.OK(w.Decrease(-1))
				w.Loop(10 * time.Second)
				w.Sim.Edit("g", remove)
				w.Loop(nextPoll)
				equal(w, "fenced, and tags", [2]any{fenced(w), len(w.Sim.Group("g").Tags)}, [2]any{true, 2})
				w.Loop(fenceLife)
				leftAsFound(w)
			})
		})
	}
}

func TestAStaleReadOfOurSuspensionIsNotTheOwners(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(4, 2))
		w.ReadLag(20 * time.Second)
		simtest.Fail(w.Sim, putTags, simtest.Denied())
		established(w)
		w.OK(w.Decrease(-1))
		for fenced(w) {
			w.Loop(time.Second)
		}
		w.OK(w.Decrease(-1))
		w.Loop(fenceLife)
		w.Sized(2, 2)
		leftAsFound(w)
	})
}

func TestNoFenceStartsWhileEKSIsBusy(t *testing.T) {
	for _, status := range []string{"UPDATING", "DELETING"} {
		t.Run(status, func(t *testing.T) {
			inWorld(t, func(w *world) {
				group, nodegroup := short(4, 2), awsapi.Nodegroup{Cluster: "c", Name: "n", Status: status}
				group.Tags = tags{awsapi.TagEKSCluster: "c", awsapi.TagEKSNodegroup: "n"}
				w.AddLive(group)
				w.Sim.AddNodegroup(nodegroup)
				w.Start()
				w.OK(w.Increase("g", 1))
				w.OK(w.Decrease(-3))
				w.Loop(5 * time.Minute)
				w.Sized(2, 5)
				equal(w, "suspensions", w.Sim.Calls()[suspend], 0)
				nodegroup.Status = "ACTIVE"
				w.Sim.AddNodegroup(nodegroup)
				w.Loop(time.Minute)
				w.Sized(2, 2)
			})
		})
	}
}

func TestFencesDoNotChainForEver(t *testing.T) {
	inWorld(t, func(w *world) {
		group := short(42, 2)
		group.Max = 50
		w.AddLive(group)
		established(w)
		var longest [2]time.Duration // Resumed, and suspended.
		var run time.Duration
		for was, i := true, 0; i < 40; i++ {
			w.OK(w.Decrease(-1))
			if fenced(w) != was {
				was, run = !was, 0
			}
			w.Loop(20 * time.Second)
			if run += 20 * time.Second; was {
				longest[1] = max(longest[1], run)
			} else {
				longest[0] = max(longest[0], run)
			}
		}
		if longest[0] < 2*time.Minute || longest[1] > 4*time.Minute+20*time.Second {
			w.Errorf("resumed for %s at most, and suspended for up to %s", longest[0], longest[1])
		}
		w.Loop(2 * fenceLife)
		w.Sized(2, 2)
		leftAsFound(w)
	})
}

// The tags are written out, because every later release must read them.
func TestStoredFencesAreLiftedExactly(t *testing.T) {
	protected := []awsapi.Instance{{ID: "i-fenced", Protected: true}, {ID: "i-mine", Protected: true}}
	for name, c := range map[string]struct {
		group spec
		keeps []string
	}{
		"v1 only":           {spec{Instances: protected, Tags: tags{"asg-provider/fence": "v1 946684830 3 only 1", "asg-provider/fence.1": "6bcdab28"}}, []string{"i-mine"}},
		"v1 except":         {spec{Instances: protected, Tags: tags{"asg-provider/fence": "v1 946684830 3 except 1", "asg-provider/fence.1": "6bcdab28"}}, []string{"i-fenced"}},
		"v1 of a day ahead": {spec{Instances: protected, Tags: tags{"asg-provider/fence": "v1 946771200 3 except 0"}}, nil},
		"v2":                {spec{Instances: protected[1:], Suspended: []string{"Terminate"}, Tags: tags{"asg-provider/fence-v2": "abcdefghij-7 provider"}}, []string{"i-mine"}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				// Each has one instance more than desired capacity, which only the fence keeps.
				c.group.Desired = len(c.group.Instances)
				if name == "v2" {
					c.group.Instances = append(c.group.Instances, awsapi.Instance{})
				} else {
					c.group.Desired--
				}
				w.Add(c.group)
				w.AllowPolicy("full")
				w.Start()
				time.Sleep(2 * fenceLife)
				w.Sized(2, 2)
				leftAsFound(w, c.keeps...)
			})
		})
	}
}

func TestADamagedV1FenceLosesNoProtection(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 1, Instances: []awsapi.Instance{{Protected: true}}, Tags: tags{"asg-provider/fence": "v1 946684830 3 except 1"}})
		w.Start()
		time.Sleep(2 * fenceLife)
		equal(w, "protected", w.Sim.Group("g").Instances[0].Protected, true)
	})
}

// The old replica lifts its fence while the new one cannot see its last write.
func TestAFailoverJustBeforeAFenceEndsCostsNoNode(t *testing.T) {
	inWorld(t, func(first *world) {
		first.AddLive(short(5, 4))
		first.ReadLag(10 * time.Second)
		second := first.Replica()
		second.Start()
		established(first)
		first.OK(first.Decrease(-1))
		first.Loop(65 * time.Second)
		node := first.Instances("g")[3]
		first.OK(first.Delete("g", node))
		second.Fails(second.Delete("g", node), codes.Unavailable, "try again")
		second.Loop(time.Minute)
		second.OK(second.Delete("g", node))
		second.Loop(2 * fenceLife)
		second.Sized(3, 3)
		leftAsFound(second)
	})
}

func TestSteadyRequestsKeepNoFenceUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(3, 2))
		established(w)
		w.OK(w.Decrease(-1))
		for range 9 {
			time.Sleep(9 * time.Second)
			w.OK(w.Increase("g", 1))
		}
		equal(w, "fenced", fenced(w), false)
	})
}

func TestADeletionWaitsOutAForeignFence(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(5, 3))
		w.Start()
		w.OK(w.Decrease(-1))
		w.Start()
		node := w.Instances("g")[2]
		w.Fails(w.Delete("g", node), codes.Unavailable, "try again")
		w.Loop(time.Minute)
		w.OK(w.Delete("g", node))
		w.Sized(3, 3)
	})
}

func TestAnIncreaseShowsAtOnceAndWaitsOutAForeignFence(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(5, 3))
		w.Start()
		w.OK(w.Decrease(-2))
		w.Start()
		w.OK(w.Increase("g", 1))
		w.Sized(4, 3)
		w.Loop(35 * time.Second)
		w.Sized(4, 4)
	})
}

func TestRemovingTheTagAgainAndAgainKeepsNoFenceUp(t *testing.T) {
	for _, every := range []time.Duration{10 * time.Second, 30 * time.Second, 45 * time.Second} {
		t.Run(every.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(short(3, 2))
				established(w)
				w.OK(w.Decrease(-1))
				equal(w, "fenced at first", fenced(w), true)
				for range 30 * time.Minute / every {
					w.Sim.Edit("g", func(g *awssim.Group) { delete(g.Tags, scale.FenceTag) })
					w.Loop(every)
				}
				equal(w, "suspended", fenced(w), false)
			})
		})
	}
}

func TestARetiredGroupsFenceIsLifted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(5, 2))
		w.Add(spec{Name: "other", Desired: 1})
		established(w)
		w.OK(w.Decrease(-1))
		equal(w, "fenced at first", fenced(w), true)
		w.Sim.Edit("g", func(g *awssim.Group) { delete(g.Tags, simtest.EnabledTag) })
		w.Loop(15 * time.Minute)
		equal(w, "suspended, tags", [2]any{fenced(w), len(w.Sim.Group("g").Tags)}, [2]any{false, 0})
	})
}

func TestAnIncreaseAfterADeletionThatAReadShowsNeedsNoFence(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 5})
		established(w)
		w.OK(w.Delete("g", w.Instances("g")[:2]...))
		w.OK(w.Increase("g", 1))
		w.Sized(4, 4)
		equal(w, "suspensions", w.Sim.Calls()[suspend], 0)
	})
}

func TestAFenceEndsThoughTheProcessRestartsEveryThreeMinutes(t *testing.T) {
	for _, first := range []time.Duration{time.Second, 15 * time.Second, time.Minute} {
		t.Run(first.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 2})
				w.Start()
				w.OK(w.Increase("g", 1))
				w.Loop(first)
				equal(w, "fenced at first", fenced(w), true)
				for range 2 {
					w.Kill()
					w.Start()
					w.Loop(3 * time.Minute)
				}
				leftAsFound(w)
			})
		})
	}
}

func TestAFencesAgeOutlastsRestarts(t *testing.T) {
	for _, skew := range []time.Duration{0, 24 * time.Hour, -24 * time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 2})
				w.Sim.Configure(func(s *awssim.Settings) { s.ClockSkew = skew })
				w.Start()
				w.OK(w.Increase("g", 1))
				began := time.Now()
				for range 15 {
					w.Kill()
					w.Start()
					w.Loop(time.Minute)
					// AWS's clock is known to the second, and each takeover passes the time on.
					if age, want := metric(w, "group_fence_age_seconds", "g"), int(time.Since(began).Seconds()); age < want-10 || age > want+10 {
						w.Fatalf("the age is %d s after %d s", age, want)
					}
				}
			})
		})
	}
}

func TestNoFenceIsLoggedAsLiftedIfSuspendingIsDenied(t *testing.T) {
	for name, deny := range map[string]func(*world){
		"upstream's policy": upstreamsPolicy,
		"tagging allowed":   func(w *world) { simtest.Fail(w.Sim, suspend, simtest.Denied()) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 2})
				deny(w)
				w.Start()
				w.OK(w.Increase("g", 1))
				w.Loop(fenceLife)
				equal(w, "unfenced, and lifted", [2]int{w.Logged("is unfenced"), w.Logged("lifted")}, [2]int{1, 0})
				leftAsFound(w)
			})
		})
	}
}

func TestAWSsOwnTagsLeaveRoomForTheFence(t *testing.T) {
	inWorld(t, func(w *world) {
		group := spec{Desired: 2, Suspended: []string{awsapi.ProcessTerminate}, Tags: tags{"aws:a": "x", "aws:b": "x", "aws:c": "x"}}
		for i := range 47 {
			group.Tags[fmt.Sprint("t", i)] = "x"
		}
		w.Add(group)
		established(w)
		equal(w, "the age of an untagged fence", metric(w, "group_fence_age_seconds", "g"), 0)
	})
}
