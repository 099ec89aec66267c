package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/asgprovider/asg-provider/internal/awssim"
)

const loopsPerRun = 3

// The rows that are also shown as ratios.
const (
	startRow  = "Start until every template is served (ms)"
	wallRow   = "Loop, wall time (ms)"
	cpuRow    = "Loop, server CPU (ms)"
	memoryRow = "Peak resident memory (MiB)"
)

// newComparison fixes the order of the columns.
func newComparison(o options) *results {
	r := &results{}
	for _, how := range o.available(sidecar, oursTCP, peer, oursTLS, peerTLS, baseline, floor) {
		r.columns = append(r.columns, how.name)
	}
	return r
}

// compare is the main suite.
func compare(o options) {
	r := newComparison(o)
	for run := range o.runs {
		progress("run %d of %d", run+1, o.runs)
		compareOnce(o, r, run == 0)
		r.add(wallRow, "In process", ms(loopInProcess(mainShape)))
	}
	progress("ten times the size")
	s := o.start(setup{tenfoldShape.name, ourServer, socket}, tenfoldShape)
	defer s.stop()
	s.measureStart(r)
	measureLoops(r, 1, s)
	s.settle() // This takes in a second poll.
	s.measureMemory(r)
	r.print()
	printRatios(r)
}

// compareLoops is the main suite's start and loops alone, for a quick look at a change.
func compareLoops(o options) {
	r := newComparison(o)
	subjects := o.startAll(r)
	defer stopAll(subjects)
	measureLoops(r, o.runs*loopsPerRun, subjects...)
	for _, s := range subjects {
		s.measureMemory(r)
	}
	r.print()
	printRatios(r)
}

func compareOnce(o options, r *results, withBackgroundWork bool) {
	o.measureFencedWrites(r)
	subjects := o.startAll(r)
	defer stopAll(subjects)
	measureLoops(r, loopsPerRun, subjects...)
	var inFull []*subject
	for _, s := range subjects {
		if s.setup == sidecar || s.setup == peer || s.setup == baseline {
			s.settle()
			s.measureWrites(r)
			inFull = append(inFull, s)
		}
		if s.setup != floor {
			s.measureMemory(r)
		}
	}
	if !withBackgroundWork {
		return
	}
	stopAll(slices.DeleteFunc(slices.Clone(subjects), func(s *subject) bool { return slices.Contains(inFull, s) }))
	for _, s := range inFull {
		s.measureBackgroundWork(r)
	}
}

// compareReads is the main suite's reads during background work alone.
func compareReads(o options) {
	var r results
	defer r.print()
	s := o.start(sidecar, mainShape)
	defer s.stop()
	s.awaitTemplates()
	s.measureBackgroundWork(&r)
}

func (s *subject) measureBackgroundWork(r *results) {
	s.measureReadsDuringPoll(r)
	if s.setup == sidecar {
		s.measureReadsDuringRebuild(r, "a rebuild of every template", shape{})
		s.measureReadsDuringRebuild(r, "the same with 16 KB of shell in each", shape{largeUserData: true})
		s.measureReadsDuringRebuild(r, "the same when that shell asks for its zone", shape{largeUserData: true, asksZone: true})
	}
}

// startAll starts one server after another, except the peers, which mostly wait for AWS.
func (o options) startAll(r *results) (subjects []*subject) {
	var peers []*subject
	var starting sync.WaitGroup
	for _, how := range o.available(peer, peerTLS) {
		s := o.start(how, mainShape)
		peers = append(peers, s)
		starting.Go(func() { s.measureStart(r) })
	}
	starting.Wait()
	for _, how := range o.available(sidecar, oursTCP, oursTLS, baseline, floor) {
		s := o.start(how, mainShape)
		subjects = append(subjects, s)
		s.measureStart(r)
	}
	return append(subjects, peers...)
}

func stopAll(subjects []*subject) {
	for _, s := range subjects {
		s.stop()
	}
}

func (s *subject) measureStart(r *results) {
	if took := s.awaitTemplates(); s.setup != floor {
		r.add(startRow, s.name, ms(took))
		r.add("AWS calls until then", s.name, totalCalls(s.sim))
	}
}

func (s *subject) measureMemory(r *results) {
	r.add(memoryRow, s.name, s.peakMiB())
	r.add("Of which the binary's own pages (MiB)", s.name, s.statusMiB("RssFile:"))
}

func measureLoops(r *results, rounds int, subjects ...*subject) {
	for _, s := range subjects {
		s.loop(false) // To warm up.
	}
	for range rounds {
		for _, s := range subjects {
			cpu := s.cpuTime()
			r.add(wallRow, s.name, ms(timed(func() { s.loop(true) })))
			r.add(cpuRow, s.name, ms(s.cpuTime()-cpu))
		}
	}
}

// measureFencedWrites writes to a process that has only just met its autoscaler.
func (o options) measureFencedWrites(r *results) {
	s := o.start(sidecar, mainShape)
	defer s.stop()
	s.measureStart(r)
	s.refresh()
	s.measureResizes(r, ", in a connection's first 35 s")
}

func (s *subject) measureResizes(r *results, when string) {
	r.add("IncreaseSize"+when+" (ms)", s.name, ms(timed(func() { check(s.increase(groupName(1))) })))
	r.add("DeleteNodes, 50 nodes"+when+" (ms)", s.name, ms(timed(func() { check(s.delete(groupName(0), s.nodes[0][:bigDelete]...)) })))
}

func (s *subject) measureWrites(r *results) {
	s.measureReads(r, "rest", during(time.Second))
	s.measureResizes(r, "")

	s.intercept(func(action string) (fault awssim.Fault) {
		if action == "autoscaling:TerminateInstanceInAutoScalingGroup" {
			fault.ReplyDelay = time.Second
		}
		return fault
	})
	written := make(chan error)
	go func() { written <- s.delete(groupName(2), s.nodes[2][0]) }()
	time.Sleep(awsLatency / 2)
	s.measureReads(r, "a slow write", during(time.Second))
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

func printRatios(r *results) {
	var ratios results
	for _, pair := range [][2]string{
		{sidecar.name, peer.name}, {oursTCP.name, peer.name}, {oursTLS.name, peerTLS.name}, {sidecar.name, baseline.name}, {tenfoldShape.name, sidecar.name},
	} {
		for what, row := range []string{startRow, wallRow, cpuRow, memoryRow} {
			if over, under := r.median(row, pair[0]), r.median(row, pair[1]); over > 0 && under > 0 {
				ratios.add(fmt.Sprintf("%s over %s", pair[0], pair[1]), []string{"Start", "Loop", "Loop's CPU", "Memory"}[what], over/under)
			}
		}
	}
	ratios.print()
}
