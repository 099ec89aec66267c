package asg_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

// inEverySuspension runs a test under each reading of termination by id while
// Terminate is suspended.
func inEverySuspension(t *testing.T, test func(w *world, refused bool)) {
	for name, reading := range map[string]awssim.SuspendedTermination{"works": awssim.TerminationWorks, "waits": awssim.TerminationWaits, "refused": awssim.TerminationRefused} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Sim.Configure(func(s *awssim.Settings) { s.WhileSuspended = reading })
				test(w, reading == awssim.TerminationRefused)
			})
		})
	}
}

func TestALaunchThatNothingShowedCostsNoNode(t *testing.T) {
	for _, lag := range []time.Duration{0, 30 * time.Second} {
		for _, skew := range []time.Duration{0, 5 * time.Second, -24 * time.Hour} {
			for _, hidden := range []time.Duration{10 * time.Second, 25 * time.Second} {
				t.Run(fmt.Sprint(lag, skew, hidden), func(t *testing.T) {
					inWorld(t, func(w *world) {
						w.AddLive(awssim.Group{Group: spec{Desired: 2}, Timing: awssim.Timing{Decision: time.Second, Launch: hidden, ScaleIn: time.Millisecond, Boot: awssim.AtOnce}})
						w.Sim.Configure(func(s *awssim.Settings) { s.ClockSkew = skew })
						w.ReadLag(lag)
						established(w)
						w.OK(w.Increase("g", 2))
						time.Sleep(1100 * time.Millisecond)
						w.OK(w.Delete("g", w.Slots()...))
						w.Sized(2, 2)
						w.Loop(fenceLife)
						w.Sized(4, 4)
						leftAsFound(w)
					})
				})
			}
		}
	}
}

func TestIncreasesAddUpOverStaleReads(t *testing.T) {
	for name, lag := range map[string]func(asked time.Time) time.Duration{
		"every read": func(time.Time) time.Duration { return 6 * time.Second },
		"a single read": func(asked time.Time) time.Duration {
			if time.Since(asked) == 5500*time.Millisecond {
				return 11 * time.Second
			}
			return 0
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddLive(awssim.Group{Group: spec{Desired: 4}, Timing: awssim.Brisk()})
				established(w)
				asked := time.Now()
				w.Sim.Configure(func(s *awssim.Settings) { s.ReadLag = func() time.Duration { return lag(asked) } })
				w.OK(w.Increase("g", 3))
				time.Sleep(5500 * time.Millisecond)
				w.OK(w.Increase("g", 1))
				w.Loop(fenceLife)
				w.Sized(8, 8)
				equal(w, "fences", w.Sim.Calls()[suspend], 0)
				leftAsFound(w)
			})
		})
	}
}

func TestAFailoverCostsNoNode(t *testing.T) {
	for _, dies := range []bool{true, false} {
		t.Run(fmt.Sprint("first dies=", dies), func(t *testing.T) {
			inWorld(t, func(first *world) {
				first.AddLive(awssim.Group{Group: spec{Desired: 5}, Timing: awssim.Timing{Decision: awssim.AtOnce, Launch: awssim.AtOnce, Boot: awssim.AtOnce, ScaleIn: awssim.AtOnce}})
				first.ReadLag(2 * time.Second)
				second := first.Replica()
				second.Start()
				established(first)
				first.OK(first.Increase("g", 5))
				time.Sleep(time.Second)
				if dies {
					first.Kill()
				}
				second.OK(second.Increase("g", 1))
				second.Loop(2 * fenceLife)
				second.Sized(10, 10)
				leftAsFound(second)
			})
		})
	}
}

func TestALostTerminationDecrementsOnce(t *testing.T) {
	for name, fault := range map[string]awssim.Fault{"reply lost": {After: awssim.Unavailable()}, "request lost": {Before: awssim.Unavailable()}} {
		for _, lag := range []time.Duration{0, 4 * time.Second} {
			t.Run(fmt.Sprint(name, lag), func(t *testing.T) {
				inEverySuspension(t, func(w *world, _ bool) {
					w.AddLive(awssim.Group{Group: spec{Desired: 4}, Timing: awssim.Timing{Shutdown: time.Minute}})
					w.ReadLag(lag)
					established(w)
					w.Before(terminate, func() awssim.Fault { return fault })
					w.OK(w.Delete("g", w.Instances("g")[0]))
					w.Sized(3, 3)
					w.Loop(fenceLife)
					w.Sized(3, 3)
					for id, times := range w.Sim.Decrements("g") {
						equal(w, "decrements for "+id, times, 1)
					}
					equal(w, "instances", len(w.Instances("g")), 3)
					leftAsFound(w)
				})
			})
		}
	}
}

func TestANewProcessMayRepeatItsPredecessorsTermination(t *testing.T) {
	inEverySuspension(t, func(w *world, refused bool) {
		w.AddLive(awssim.Group{Group: spec{Desired: 4}, Timing: awssim.Timing{Shutdown: time.Minute}})
		w.ReadLag(2 * time.Second)
		established(w)
		node := w.Instances("g")[3]
		w.OK(w.Delete("g", node))
		w.Start()
		equal(w, "the repeat fails", w.Delete("g", node) != nil, refused)
		w.Loop(fenceLife)
		w.Sized(3, 3)
		leftAsFound(w)
	})
}

func TestDeletingBehindAFence(t *testing.T) {
	inEverySuspension(t, func(w *world, refused bool) {
		w.AddLive(short(5, 4))
		established(w)
		w.OK(w.Decrease(-1))
		node := w.Instances("g")[3]
		if err := w.Delete("g", node); refused {
			w.Fails(err, codes.FailedPrecondition, "suspended")
			w.Loop(fenceLife)
			w.OK(w.Delete("g", node))
		}
		w.Loop(fenceLife)
		w.Sized(3, 3)
		equal(w, "instances", len(w.Sim.Group("g").Instances), 3)
		leftAsFound(w)
	})
}

func TestALoweringThatAWSAppliesLateCostsNoNode(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(4, 2))
		established(w)
		w.Before(setDesired, func() awssim.Fault { return awssim.Fault{AppliedAfter: 15*time.Second + 25*time.Second} })
		w.OK(w.Decrease(-2))
		w.Loop(12 * time.Second)
		w.Sim.Edit("g", func(g *awssim.Group) { g.FailWith = "" })
		w.OK(w.Increase("g", 3))
		w.Loop(2 * fenceLife)
		w.Sized(5, 5)
		leftAsFound(w)
	})
}

// AWS takes nothing off for an instance that it is already replacing.
func TestAnIncreaseAfterARacedTerminationCostsNoNode(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(awssim.Group{Group: spec{Desired: 5}, Timing: awssim.Timing{Decision: awssim.AtOnce, Shutdown: time.Minute, Boot: awssim.AtOnce, ScaleIn: time.Millisecond}})
		w.ReadLag(2 * time.Second)
		established(w)
		nodes := w.Instances("g")[3:]
		for _, instance := range w.Sim.Group("g").Instances[3:] {
			w.Sim.Reclaim("g", instance.ID)
		}
		time.Sleep(time.Second)
		w.OK(w.Delete("g", nodes...))
		w.OK(w.Increase("g", 1))
		w.Loop(fenceLife)
		w.Sized(5, 5)
		leftAsFound(w)
	})
}

func TestAPendingInstanceDelaysNoDecrease(t *testing.T) {
	for _, registered := range []bool{false, true} {
		t.Run(fmt.Sprint("registered=", registered), func(t *testing.T) {
			inWorld(t, func(w *world) {
				group := short(5, 2)
				group.Instances[1].State = "Pending:Wait"
				w.AddLive(group)
				w.Start()
				if registered {
					w.OK(w.BeginLoop())
					w.GroupOf(w.Instances("g")[1].GetId())
				}
				w.OK(w.Decrease(-3))
				if registered {
					// The fence would not keep AWS from ending it.
					w.Loop(time.Minute)
					w.Sized(2, 5)
					w.Sim.Edit("g", func(g *awssim.Group) { g.Instances[1].State = "InService" })
					w.Loop(nextPoll)
				}
				w.Sized(2, 2)
			})
		})
	}
}

func TestTenDeletesAtOnceMeetTheDeadlineWhenAWSIsSlow(t *testing.T) {
	for name, rejectBatches := range map[string]bool{"batched": false, "batches rejected": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 12})
				w.Sim.Configure(func(s *awssim.Settings) { s.NoBatchTerminate = rejectBatches })
				established(w)
				w.Latency(time.Second)
				nodes := w.Instances("g")
				w.OK(errors.Join(servertest.Together(10, func(i int) error {
					time.Sleep(time.Duration(i) * time.Millisecond)
					return w.Delete("g", nodes[i])
				})...))
				w.Sized(2, 2)
			})
		})
	}
}

func TestADeniedTerminationSaysSo(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 3})
		w.Start()
		simtest.Fail(w.Sim, terminate, simtest.Denied())
		w.Fails(w.Delete("g", w.Instances("g")[:2]...), codes.PermissionDenied, terminate)
		w.Sized(3, 3)
	})
}

// The autoscaler untaints the node when its call fails, and pods may return to it.
func TestADeletionThatTimedOutIsNotMadeLater(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 3})
		established(w)
		w.Before(describeGroups, func() awssim.Fault { return awssim.Fault{ReplyDelay: 6 * time.Second} })
		w.Fails(w.Delete("g", w.Instances("g")[0]), codes.DeadlineExceeded, "")
		w.Loop(time.Minute)
		equal(w, "terminations", w.Sim.Calls()[terminate], 0)
	})
}

func TestWithoutTheFenceALoweringWaitsForAWSToPause(t *testing.T) {
	inWorld(t, func(w *world) {
		group := short(3, 2)
		group.Timing.ScaleIn = time.Second
		w.AddLive(group)
		w.AllowPolicy("minimal", activities)
		w.Latency(100 * time.Millisecond)
		w.Start()
		w.Loop(45 * time.Second) // AWS fails at 8 s and at 68 s.
		landAtNextWrite(w)
		w.OK(w.Delete("g", w.Slots()[0]))
		w.Loop(20 * time.Second)
		w.Sized(2, 3)
		equal(w, "unfenced writes so far", metric(w, "group_unfenced_writes_total", "g"), 0)
		w.Loop(10 * time.Second)
		w.Sized(3, 3)
		equal(w, "counted, and logged", [2]bool{metric(w, "group_unfenced_writes_total", "g") == 1, w.Logged("unfenced") > 0}, [2]bool{true, true})
		w.Loop(fenceLife)
		leftAsFound(w)
	})
}

func TestADenialIsNotRemembered(t *testing.T) {
	for _, action := range []string{putTags, suspend} {
		for _, later := range []time.Duration{time.Second, 8 * time.Minute} {
			t.Run(fmt.Sprint(action, later), func(t *testing.T) {
				inWorld(t, func(w *world) {
					group := short(4, 2)
					group.Timing.ScaleIn = awssim.AtOnce
					w.AddLive(group)
					established(w)
					w.Before(action, func() awssim.Fault { return awssim.Fault{Before: simtest.Denied()} })
					w.OK(w.Decrease(-1))
					w.Loop(later)
					var fencedAtTheWrite atomic.Bool
					w.Before(setDesired, func() awssim.Fault {
						w.Sim.Land("g")
						fencedAtTheWrite.Store(fenced(w))
						return awssim.Fault{}
					})
					w.OK(w.Decrease(-1))
					w.Loop(fenceLife)
					equal(w, "fenced", fencedAtTheWrite.Load(), true)
					leftAsFound(w)
				})
			})
		}
	}
}

func TestTheOwnersSettingsOutlastTheFence(t *testing.T) {
	for _, crash := range []bool{false, true} {
		t.Run(fmt.Sprint("crash=", crash), func(t *testing.T) {
			inWorld(t, func(w *world) {
				group := short(4, 3)
				group.Instances[1], group.Suspended = awsapi.Instance{ID: "i-mine", Protected: true}, []string{awsapi.ProcessTerminate}
				w.AddLive(group)
				w.Start()
				w.OK(w.Decrease(-1))
				if crash {
					w.Kill()
					w.Start()
				}
				w.Loop(2 * fenceLife)
				equal(w, "still suspended", fenced(w), true)
				w.Sim.Edit("g", func(g *awssim.Group) { g.Suspended = nil })
				leftAsFound(w, "i-mine")
			})
		})
	}
}

func TestANewProcessDoesNotTakeAnUnlistedInstanceForGone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(awssim.Group{Group: spec{Desired: 1}, Timing: awssim.Brisk()})
		w.ReadLag(20 * time.Second)
		established(w)
		w.OK(w.Increase("g", 1))
		w.Loop(10 * time.Second)
		node := &pb.Instance{Id: "aws:///us-east-1a/" + w.Sim.Group("g").Instances[1].ID}
		w.Start()
		w.Fails(w.Delete("g", node), codes.Unavailable, "too new")
		w.Loop(time.Minute)
		w.OK(w.Delete("g", node))
		w.Sized(1, 1)
	})
}

func TestAFenceOnAGroupThatLooksEmptyStillCoversEachWrite(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(4, 1))
		established(w)
		w.OK(w.Decrease(-1))
		w.OK(w.Delete("g", w.Instances("g")...))
		w.Loop(time.Minute)
		w.ReadLag(20 * time.Second)
		landAtNextWrite(w)
		w.OK(w.Decrease(-2))
		w.Loop(fenceLife)
		w.Sized(1, 1)
		leftAsFound(w)
	})
}

func TestALostBatchOfTerminationsDecrementsOnce(t *testing.T) {
	for _, count := range []int{1, 2} {
		for _, policy := range []string{"minimal", "full"} {
			t.Run(fmt.Sprint(policy, count), func(t *testing.T) {
				inWorld(t, func(w *world) {
					w.AddLive(awssim.Group{Group: spec{Desired: 6}, Timing: awssim.Timing{Shutdown: time.Minute}})
					w.AllowPolicy(policy)
					w.ReadLag(4 * time.Second)
					established(w)
					w.Before(terminate, func() awssim.Fault { return awssim.Fault{After: awssim.Unavailable()} })
					w.OK(w.Delete("g", w.Instances("g")[:count]...))
					w.Loop(2 * fenceLife)
					for id, times := range w.Sim.Decrements("g") {
						equal(w, "decrements for "+id, times, 1)
					}
					w.Sized(6-count, 6-count)
					equal(w, "victims", w.Sim.Victims(), nil)
				})
			})
		}
	}
}

// Each process is too new to see that the one before it has ended the node.
func TestRepeatedDecrementsToZeroAreNotTakenForTheOwners(t *testing.T) {
	inEverySuspension(t, func(w *world, _ bool) {
		w.AddLive(awssim.Group{Group: spec{Desired: 2}, Timing: awssim.Timing{Shutdown: 5 * time.Second}})
		w.ReadLag(10 * time.Second)
		established(w)
		node := w.Instances("g")[1]
		for range 3 {
			w.Start()
			_ = w.Delete("g", node) // AWS may refuse a repeat.
		}
		equal(w, "fenced at first", fenced(w), true)
		w.Loop(2 * fenceLife)
		equal(w, "instances that AWS chose to end", w.Sim.Victims(), nil)
	})
}

func TestAnUnfencedLoweringDoesNotWaitForAPauseThatItCannotSee(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(3, 2))
		w.AllowPolicy("minimal")
		established(w)
		w.OK(w.Decrease(-1))
		w.Sized(2, 2)
	})
}
