package main

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/asgprovider/asg-provider/internal/awssim"
)

const readEvery = 2 * time.Millisecond

// measureReads times reads for as long as busy says so. Each counts from when it was
// due: a stall must weigh as much as all the reads that it held up, not as one.
func (s *subject) measureReads(r *results, while string, busy func() bool) {
	var samples []time.Duration
	for due := time.Now(); len(samples) == 0 || busy() || time.Since(due) > readEvery; due = due.Add(readEvery) {
		from := due
		if early := time.Until(due); early > 0 {
			time.Sleep(early)
			from = time.Now() // Oversleeping is not the server's doing.
		}
		s.groupOf(s.nodes[100][0])
		samples = append(samples, time.Since(from))
		if len(samples) > int(3*time.Minute/readEvery) {
			panic(s.name + " is still busy with " + while)
		}
	}
	r.add("Read p99 during "+while+" (ms)", s.name, ms(quantile(samples, 0.99)))
}

func during(d time.Duration) func() bool {
	end := time.Now().Add(d)
	return func() bool { return time.Now().Before(end) }
}

func (s *subject) intercept(f func(string) awssim.Fault) {
	s.sim.Configure(func(settings *awssim.Settings) { settings.Intercept = f })
}

// awaitCall returns once the server makes a call to AWS. It calls Refresh meanwhile,
// since the peer polls nowhere else. The result waits for the last Refresh to end.
func (s *subject) awaitCall(action string, lastCall *atomic.Int64) (finish func()) {
	s.intercept(func(called string) awssim.Fault {
		if called == action {
			lastCall.Store(time.Now().UnixNano())
		}
		return awssim.Fault{}
	})
	refreshed := make(chan struct{})
	go func() {
		defer close(refreshed)
		for ; lastCall.Load() == 0; time.Sleep(time.Second) {
			s.refresh()
		}
	}()
	for lastCall.Load() == 0 {
		time.Sleep(time.Millisecond)
	}
	return func() { <-refreshed }
}

// measureReadsDuringPoll waits for the server's next listing of every group.
func (s *subject) measureReadsDuringPoll(r *results) {
	// Groups that were written to are read more often for a while.
	for calls := -1.0; calls != totalCalls(s.sim); time.Sleep(6 * time.Second) {
		calls = totalCalls(s.sim)
	}
	var lastCall atomic.Int64
	defer s.awaitCall("autoscaling:DescribeAutoScalingGroups", &lastCall)()
	s.measureReads(r, "a poll", func() bool { return time.Since(time.Unix(0, lastCall.Load())) < 3*awsLatency })
}

// measureReadsDuringRebuild gives every group new user data of the given shape, and
// reads from the server's first look at it until every template shows it.
func (s *subject) measureReadsDuringRebuild(r *results, while string, userData shape) {
	team := fmt.Sprint("team-", time.Now().Unix())
	var stale []string
	for i := range s.shape.groups {
		version := s.sim.AddVersion(groupName(i), userData.launchTemplate(i, fmt.Sprint(team, "-", i)))
		s.sim.Edit(groupName(i), func(g *awssim.Group) { g.Template = version })
		stale = append(stale, groupName(i))
	}
	defer s.awaitCall("ec2:DescribeLaunchTemplateVersions", new(atomic.Int64))()
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		for ; len(stale) > 0; time.Sleep(20 * time.Millisecond) {
			for len(stale) > 0 && bytes.Contains(s.template(stale[0]), []byte(team)) {
				stale = stale[1:]
			}
		}
	}()
	s.measureReads(r, while, func() bool { return !done.Load() })
}
