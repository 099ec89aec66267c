package main

import (
	"sync/atomic"
	"time"

	"github.com/asgprovider/asg-provider/internal/awssim"
)

const loopsPerRun = 3

// compare is the main suite.
func compare(o options) {
	var r results
	for run := range o.runs {
		progress("run %d of %d", run+1, o.runs)
		compareOnce(o, &r, run == 0)
		r.add("Loop, wall time (ms)", "in process", ms(loopInProcess(mainShape)))
	}
	r.print()
}

func compareOnce(o options, r *results, awaitPoll bool) {
	var subjects []*subject
	// The peer goes first, so that our server is not left idle while it starts.
	for _, name := range append(o.subjects()[1:], ours, floor) {
		s := o.start(name, mainShape)
		defer s.stop()
		subjects = append(subjects, s)
		if took := s.awaitTemplates(); name != floor {
			r.add("Start until every template is served (ms)", name, ms(took))
			r.add("AWS calls until then", name, totalCalls(s.sim))
		}
		s.loop(true)
	}
	for range loopsPerRun {
		for _, s := range subjects {
			cpu := s.cpuTime()
			r.add("Loop, wall time (ms)", s.name, ms(timed(func() { s.loop(true) })))
			r.add("Loop, server CPU (ms)", s.name, ms(s.cpuTime()-cpu))
		}
	}
	for _, s := range subjects[:len(subjects)-1] {
		s.measureWrites(r)
		if awaitPoll {
			s.measureReadsDuringPoll(r)
		}
		r.add("Peak resident memory (MiB)", s.name, s.peakMiB())
	}
}

// p99 times one kind of read, again and again while busy says so.
func (s *subject) p99(busy func() bool) float64 {
	var samples []time.Duration
	for len(samples) == 0 || busy() {
		samples = append(samples, timed(func() { s.groupOf(s.nodes[100][0]) }))
	}
	return us(quantile(samples, 0.99))
}

func during(d time.Duration) func() bool {
	end := time.Now().Add(d)
	return func() bool { return time.Now().Before(end) }
}

func (s *subject) intercept(f func(string) awssim.Fault) {
	s.sim.Configure(func(settings *awssim.Settings) { settings.Intercept = f })
}

func (s *subject) measureWrites(r *results) {
	r.add("Read p99, idle (µs)", s.name, s.p99(during(time.Second)))
	r.add("IncreaseSize (ms)", s.name, ms(timed(func() { check(s.increase(groupName(1))) })))
	r.add("DeleteNodes, 50 nodes (ms)", s.name, ms(timed(func() { check(s.delete(groupName(0), s.nodes[0][:bigDelete]...)) })))

	s.intercept(func(action string) (fault awssim.Fault) {
		if action == "autoscaling:TerminateInstanceInAutoScalingGroup" {
			fault.ReplyDelay = time.Second
		}
		return fault
	})
	written := make(chan error)
	go func() { written <- s.delete(groupName(2), s.nodes[2][0]) }()
	time.Sleep(awsLatency / 2)
	r.add("Read p99 during a slow write (µs)", s.name, s.p99(during(time.Second)))
	check(<-written)
	s.intercept(nil)

	for i := range 20 {
		s.sim.Edit(groupName(10+i), func(g *awssim.Group) { g.FailWith, g.Desired = awssim.NoSpotCapacity, g.Desired+1 })
	}
	check(s.delete(groupName(3), s.nodes[3][0]))
	r.add("Refresh after a delete, 20 groups short (ms)", s.name, ms(timed(s.refresh)))
	for i := range 20 {
		s.sim.Edit(groupName(10+i), func(g *awssim.Group) { g.Desired-- })
	}
}

// measureReadsDuringPoll waits for the server's next listing of every group,
// which the peer makes only inside a Refresh.
func (s *subject) measureReadsDuringPoll(r *results) {
	time.Sleep(10 * time.Second) // Groups that were written to are watched for a while.
	var lastRead atomic.Int64
	s.intercept(func(action string) awssim.Fault {
		if action == "autoscaling:DescribeAutoScalingGroups" {
			lastRead.Store(time.Now().UnixNano())
		}
		return awssim.Fault{}
	})
	refreshed := make(chan struct{})
	go func() {
		defer close(refreshed)
		for ; lastRead.Load() == 0; time.Sleep(time.Second) {
			s.refresh()
		}
	}()
	for lastRead.Load() == 0 {
		time.Sleep(time.Millisecond)
	}
	r.add("Read p99 during a poll (µs)", s.name, s.p99(func() bool { return time.Since(time.Unix(0, lastRead.Load())) < 3*awsLatency }))
	<-refreshed
}
