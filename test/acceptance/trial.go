package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// pollInterval is modest, because the account's other users share its rate.
	pollInterval = 2 * time.Second
	// patience is how long any one thing is waited for.
	patience = 5 * time.Minute
	// markTag counts up, to show how fresh a read is.
	markTag = prefix + "/mark"
)

// trial is an experiment in progress. As in a Go test, a method that cannot go
// on ends the experiment's goroutine.
type trial struct {
	*suite
	ctx               context.Context
	experiment, group string
	results           []result
	marks             int
	servers           []*server
}

// try creates the experiment's group, runs it, and stops its servers.
func (s *suite) try(ctx context.Context, e experiment, group string) []result {
	t := &trial{suite: s, ctx: ctx, experiment: e.name, group: group}
	var running sync.WaitGroup
	running.Go(func() {
		// Abandoning a creation half way would let it take effect after the removal.
		creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		profile := ""
		if e.name == passRoleName {
			profile = s.profile
		}
		t.must(s.create(creating, group, e.maximum, profile))
		// Rebalancing would launch above the maximum, and end nodes for its own reasons.
		t.must(t.Suspend(ctx, group, awsapi.ProcessAZRebalance))
		t.untilGroup("the new group to be listed", func(*awsapi.Group) bool { return true })
		e.run(t)
	})
	running.Wait()
	for _, p := range t.servers {
		p.kill()
		if last := len(t.results) - 1; ctx.Err() == nil && last >= 0 && t.results[last].outcome != held {
			t.results[last].saw += p.logTail()
		}
	}
	return t.results
}

// expect records whether an assumption held.
func (t *trial) expect(holds bool, assumed, atStake, saw string, args ...any) {
	r := result{broken, t.experiment, assumed, fmt.Sprintf(saw, args...), atStake}
	if holds {
		r.outcome = held
	}
	t.results = append(t.results, r)
}

// note records the answer to a question that the provider leaves open.
func (t *trial) note(assumed, saw string, args ...any) {
	t.results = append(t.results, result{outcome: noted, experiment: t.experiment, assumed: assumed, saw: fmt.Sprintf(saw, args...)})
}

func (t *trial) abandon(saw string, args ...any) {
	t.results = append(t.results, result{outcome: unfinished, experiment: t.experiment, saw: fmt.Sprintf(saw, args...)})
	runtime.Goexit()
}

func (t *trial) must(err error) {
	if t.ctx.Err() != nil {
		t.abandon("the run ended first")
	} else if err != nil {
		t.abandon("%s", awsapi.Describe(err))
	}
}

// within polls until the condition holds, or says that it did not in time.
func (t *trial) within(limit time.Duration, condition func() bool) bool {
	for start := time.Now(); !condition(); t.must(sleep(t.ctx, pollInterval)) {
		if time.Since(start) > limit {
			return false
		}
	}
	return true
}

func (t *trial) until(what string, condition func() bool) {
	if t.within(patience, condition) {
		return
	}
	saw := fmt.Sprintf("waited %s for %s", patience, what)
	if failures := t.failures(); len(failures) > 0 {
		saw += "; a launch failed: " + failures[0].Message
	}
	t.abandon("%s", saw)
}

// read is the group, or nil while AWS does not list it yet.
func (t *trial) read() *awsapi.Group {
	group, err := t.GroupNow(t.ctx, t.group)
	t.must(err)
	return group
}

func (t *trial) untilGroup(what string, condition func(*awsapi.Group) bool) (group *awsapi.Group) {
	t.until(what, func() bool {
		group = t.read()
		return group != nil && condition(group)
	})
	return group
}

// fresh reads the group as it is after every write so far, however reads lag.
func (t *trial) fresh() *awsapi.Group {
	t.marks++
	mark := strconv.Itoa(t.marks)
	t.must(t.PutTags(t.ctx, t.group, map[string]string{markTag: mark}))
	return t.untilGroup("a read to show a new tag", func(g *awsapi.Group) bool { return g.Tags[markTag] == mark })
}

func (t *trial) resize(desired int) { t.must(t.SetDesired(t.ctx, t.group, desired)) }

// fill raises desired capacity, and returns the instances once they are in service.
func (t *trial) fill(desired int) []string {
	t.resize(desired)
	return inService(t.untilGroup("instances to enter service", func(g *awsapi.Group) bool { return len(inService(g)) == desired }))
}

// breakLaunches makes every launch from now on fail, for want of a key pair.
func (t *trial) breakLaunches() {
	t.must(t.breakTemplate(t.ctx, t.group))
	t.until("the new launch template version to be the latest", func() bool {
		latest, err := t.LaunchTemplate(t.ctx, awsapi.TemplateRef{Name: t.group, Version: awsapi.VersionLatest})
		t.must(err)
		return latest.Ref.Version != "1"
	})
}

// failures lists the group's failed activities, newest first.
func (t *trial) failures() []awsapi.Activity {
	activities, err := t.Activities(t.ctx, t.group, time.Time{})
	t.must(err)
	return slices.DeleteFunc(activities, func(a awsapi.Activity) bool { return !a.Failed() })
}

func inService(group *awsapi.Group) (ids []string) {
	for _, instance := range group.Instances {
		if instance.State == "InService" {
			ids = append(ids, instance.ID)
		}
	}
	return ids
}

// stateOf is an instance's lifecycle state, or "gone".
func stateOf(group *awsapi.Group, id string) string {
	for _, instance := range group.Instances {
		if instance.ID == id {
			return instance.State
		}
	}
	return "gone"
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.0f s", max(0, d).Seconds()) }
