package main

import (
	"sync"
	"time"
)

// moves runs whole loops while 95 of the 200 groups want their pods moved, and one its
// nodes replaced. The peer gets the same loops, and moves nothing.
func moves(o options) {
	account := mainShape
	account.movers = 95
	account.replacers = 1
	var r results
	var running sync.WaitGroup
	for _, how := range o.available(sidecar, peer) {
		running.Go(func() {
			s := o.start(how, account)
			defer s.stop()
			s.awaitTemplates()
			for i := range account.groups {
				s.register(groupName(i))
			}
			var calls []int
			var replaced float64
			var times []time.Time
			moved, cpu, began := 0.0, s.cpuTime(), time.Now()
			for loops := time.Tick(scanInterval); time.Since(began) < o.period; <-loops {
				calls = append(calls, s.cluster.Calls())
				times = append(times, time.Now())
				s.loop(false)
				for i := range account.groups {
					for _, n := range s.register(groupName(i)) {
						s.groupOf(n.ExternalGrpcNode)
						s.options(groupName(i))
						s.options(groupName(i))
					}
				}
				if how != peer {
					moved += s.drainMovers()
					replaced += s.drainReplacers()
				}
			}
			r.add("Peak memory (MiB)", how.name, s.peakMiB())
			r.add("CPU (millicores)", how.name, ms(s.cpuTime()-cpu)/time.Since(began).Seconds())
			if how == peer {
				return
			}
			const loopsAMinute = int(time.Minute / scanInterval)
			busiest := 0.0
			for i := loopsAMinute; i < len(calls); i++ {
				busiest = max(busiest, float64(calls[i]-calls[i-loopsAMinute])/times[i].Sub(times[i-loopsAMinute]).Seconds())
			}
			r.add("API server calls a second", how.name, float64(s.cluster.Calls())/time.Since(began).Seconds())
			r.add("The same, in the busiest minute", how.name, busiest)
			r.add("Nodes moved", how.name, moved)
			r.add("Nodes replaced", how.name, replaced)
		})
	}
	running.Wait()
	r.print()
}
