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
	var mu sync.Mutex
	var running sync.WaitGroup
	for _, name := range o.subjects() {
		running.Go(func() {
			s := o.start(name, mainShape)
			defer s.stop()
			s.awaitTemplates()
			time.Sleep(scanInterval)
			before := s.sim.Calls()
			for more := during(o.period); more(); time.Sleep(scanInterval) {
				s.loop(false)
			}
			mu.Lock()
			defer mu.Unlock()
			total := 0.0
			for action, calls := range s.sim.Calls() {
				if perHour := float64(calls-before[action]) / o.period.Hours(); perHour > 0 {
					r.add(action, name, perHour)
					total += perHour
				}
			}
			r.add("AWS calls per hour at rest", name, total)
		})
	}
	running.Wait()
	r.print()
}

// soak keeps resizing groups and replacing them, and samples what could leak.
func soak(o options) {
	const samples, passing = 10, 10
	s := o.start(ours, mainShape)
	defer s.stop()
	s.awaitTemplates()
	var r results
	random, next, failures := rand.New(rand.NewPCG(1, 1)), mainShape.groups, 0.0
	for sample := 1; sample <= samples; sample++ {
		for more := during(o.period / samples); more(); next++ {
			// The last few groups come and go, each with a launch template of its own.
			if mainShape.addGroup(s.sim, next, 5); next-passing >= mainShape.groups {
				s.sim.RemoveGroup(groupName(next - passing))
				s.sim.RemoveLaunchTemplate(groupName(next - passing))
			}
			s.loop(false)
			for range 5 {
				if s.churn(groupName(random.IntN(mainShape.groups)), random.IntN(4) == 0) != nil {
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
