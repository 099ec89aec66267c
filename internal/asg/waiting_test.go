package asg_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
)

func TestARetriedIncreaseKeepsADeletion(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 4})
		established(w)
		simtest.Fail(w.Sim, setDesired, awssim.Throttled())
		w.OK(w.Increase("g", 2))
		w.OK(w.Delete("g", w.Instances("g")[0]))
		w.Sized(5, 3)
		simtest.Fail(w.Sim, setDesired, nil)
		w.Loop(5 * time.Minute)
		w.Sized(5, 5)
	})
}

func TestAnUnansweredIncreaseKeepsADeletion(t *testing.T) {
	for name, fault := range map[string]awssim.Fault{"not applied": {Before: awssim.Unavailable()}, "applied": {After: awssim.Unavailable()}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 4})
				established(w)
				w.Before(setDesired, func() awssim.Fault { return fault })
				node := w.Instances("g")[0]
				go func() { time.Sleep(500 * time.Millisecond); _ = w.Delete("g", node) }()
				w.OK(w.Increase("g", 2))
				w.Loop(5 * time.Minute)
				w.Sized(5, 5)
			})
		})
	}
}

func TestARetriedIncreaseKeepsADecrease(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(5, 2))
		established(w)
		old := w.Slots()
		simtest.Fail(w.Sim, setDesired, awssim.Throttled())
		w.OK(w.Increase("g", 1))
		w.OK(w.Delete("g", old...))
		w.Sized(3, 5)
		simtest.Fail(w.Sim, setDesired, nil)
		w.Loop(5 * time.Minute)
		w.Sized(3, 3)
	})
}

func TestAnIncreaseWhoseRepeatsFailCountsOnce(t *testing.T) {
	for _, throttled := range []string{setDesired, putTags} {
		t.Run(throttled, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 2, Max: 5})
				established(w)
				var lost atomic.Bool
				w.Sim.Configure(func(s *awssim.Settings) {
					s.Intercept = func(action string) (f awssim.Fault) {
						if action == setDesired && !lost.Swap(true) {
							f.After = awssim.Unavailable()
						} else if action == throttled && lost.Load() {
							f.Before = awssim.Throttled()
						}
						return f
					}
				})
				w.OK(w.Increase("g", 2))
				w.Loop(10 * time.Second)
				w.Sized(4, 4)
				w.Loop(90 * time.Second)
				equal(w, "instances, failed slots", [2]int{len(w.Instances("g")), failed(w.Slots())}, [2]int{4, 0})
			})
		})
	}
}

func TestARefusalAfterTheAnswerFailsTheSlots(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2})
		established(w)
		simtest.Fail(w.Sim, setDesired, awssim.Throttled())
		w.OK(w.Increase("g", 2))
		simtest.Fail(w.Sim, setDesired, simtest.Denied())
		w.Loop(30 * time.Second)
		equal(w, "target, failed slots", [2]int{w.Target("g"), failed(w.Slots())}, [2]int{4, 2})
	})
}

func TestAWaitingIncreaseCanBeGivenUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(short(5, 3))
		w.Start()
		w.OK(w.Decrease(-2))
		w.Start()
		w.OK(w.Increase("g", 2))
		w.OK(w.Decrease(-2))
		w.Loop(10 * time.Minute)
		w.Sized(3, 3)
	})
}

func TestAReplicaThatWasLeftDropsItsWaitingIncrease(t *testing.T) {
	inWorld(t, func(first *world) {
		first.AddLive(short(5, 3))
		second := first.Replica()
		second.Start()
		established(first)
		first.OK(first.Decrease(-2))
		first.Sim.Edit("g", func(g *awssim.Group) { g.FailWith = "" })
		second.Loop(10 * time.Second)
		second.OK(second.Increase("g", 2))
		third := first.Replica()
		third.Start()
		third.Loop(15 * time.Second)
		equal(third, "target", third.Target("g"), 3)
		third.OK(third.Increase("g", 2))
		third.Loop(10 * time.Minute)
		third.Sized(5, 5)
	})
}

func TestEachIncreaseGetsItsMinuteOfRetries(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2})
		established(w)
		simtest.Fail(w.Sim, setDesired, awssim.Throttled())
		w.OK(w.Increase("g", 1))
		w.Loop(50 * time.Second)
		w.OK(w.Increase("g", 1))
		w.Loop(45 * time.Second)
		simtest.Fail(w.Sim, setDesired, nil)
		w.Loop(time.Minute)
		w.Sized(4, 4)
	})
}
