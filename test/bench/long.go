package main

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"sync"
	"time"

	"github.com/asgprovider/asg-provider/internal/awssim"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
	"github.com/asgprovider/asg-provider/test/process"
)

const scanInterval = 10 * time.Second

// rest counts AWS calls while an autoscaler loops and nothing changes.
func rest(o options) {
	var r results
	var running sync.WaitGroup
	for _, how := range o.available(sidecar, peer, baseline) {
		running.Go(func() {
			s := o.start(how, mainShape)
			defer s.stop()
			s.awaitTemplates()
			time.Sleep(scanInterval)
			before := s.sim.Calls()
			for more := during(o.period); more(); time.Sleep(scanInterval) {
				s.loop(false)
			}
			total := 0.0
			for action, calls := range s.sim.Calls() {
				if perHour := float64(calls-before[action]) / o.period.Hours(); perHour > 0 {
					r.add(action, how.name, perHour)
					total += perHour
				}
			}
			r.add("AWS calls per hour at rest", how.name, total)
		})
	}
	running.Wait()
	r.print()
}

// soak keeps resizing, replacing and moving groups, and samples what could leak.
func soak(o options) {
	const samples, passing = 10, 10
	account := mainShape
	account.movers = 15 // They take turns, and so last the whole time.
	account.replacers = 1
	s := o.start(sidecar, account)
	defer s.stop()
	s.awaitTemplates()
	var r results
	random, next, failures, moved := rand.New(rand.NewPCG(1, 1)), account.groups, 0.0, 0.0
	replaced := 0.0
	// Scale-ups hold a move back, so the groups of moves get none.
	firstFree := account.moveTarget(account.movers) + 1
	for sample := 1; sample <= samples; sample++ {
		for more := during(o.period / samples); more(); next++ {
			// The last few groups come and go, each with a launch template of its own.
			if account.addGroup(s.sim, next, 5); next-passing >= account.groups {
				s.sim.RemoveGroup(groupName(next - passing))
				s.sim.RemoveLaunchTemplate(groupName(next - passing))
			}
			s.loop(false)
			moved += s.drainMovers()
			replaced += s.drainReplacers()
			for range 5 {
				if s.churn(groupName(firstFree+random.IntN(account.groups-firstFree)), random.IntN(4) == 0) != nil {
					failures++
				}
			}
		}
		metrics := must(process.Get(s.metricsAddress, "/metrics"))
		row := fmt.Sprint(o.period / samples * time.Duration(sample))
		r.add(row, "Heap goal (MiB)", numberAfter("go_memstats_next_gc_bytes", metrics)/(1<<20))
		r.add(row, "Goroutines", numberAfter("go_goroutines", metrics))
		r.add(row, "Series", float64(len(regexp.MustCompile(`(?m)^\w`).FindAllString(metrics, -1))))
		r.add(row, "Peak memory (MiB)", s.peakMiB())
		r.add(row, "Fences", float64(s.sim.Calls()["autoscaling:SuspendProcesses"]))
		r.add(row, "Nodes moved", moved)
		r.add(row, "Nodes replaced", replaced)
		r.add(row, "Failed writes", failures)
	}
	r.print()
}

// churn adds a node and deletes the oldest, or gives up a launch that fails.
func (s *subject) churn(id string, shortage bool) error {
	s.sim.Edit(id, func(g *awssim.Group) {
		if g.FailWith = ""; shortage {
			g.FailWith = awssim.NoSpotCapacity
		}
	})
	if err := s.increase(id); err != nil {
		return err
	}
	time.Sleep(time.Second)
	members := s.members(id)
	if shortage {
		members = members[len(members)-1:]
	}
	return s.delete(id, &pb.ExternalGrpcNode{ProviderID: members[0].GetId()})
}
