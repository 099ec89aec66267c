package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// The experiments here measure AWS alone, with no server.

const (
	// decisionTime is longer than AWS is known to take to act on a new desired capacity.
	decisionTime = 30 * time.Second

	// healthTime is several times as long as AWS takes to act on an unhealthy instance.
	healthTime = 2 * time.Minute

	staleWrites = 8

	passRoleName = "pass-role"
)

// staleReads counts desired capacity up, in a group that cannot launch. A read
// is as stale as the time from the first write that it misses to its own start.
func staleReads(t *trial) {
	t.breakLaunches()
	t.must(t.Suspend(t.ctx, t.group, awsapi.ProcessLaunch))
	t.untilGroup("Launch to be suspended", func(g *awsapi.Group) bool { return g.Suspends(awsapi.ProcessLaunch) })
	var written []time.Time
	var worst time.Duration
	reads, stale := 0, 0
	// A read can go back in time, so reading goes on after the last write shows.
	for len(written) < staleWrites || time.Since(written[staleWrites-1]) < scale.MaxReadLag+5*time.Second {
		if len(written) < staleWrites && reads%2 == 0 {
			t.resize(len(written) + 1)
			written = append(written, time.Now())
		}
		asked, shown := time.Now(), 0
		if group := t.read(); group != nil {
			shown = group.Desired
		}
		if reads++; shown < len(written) {
			stale, worst = stale+1, max(worst, asked.Sub(written[shown]))
		}
		t.must(sleep(t.ctx, time.Second))
	}
	t.expect(worst <= scale.MaxReadLag, "a read is at most "+seconds(scale.MaxReadLag)+" stale", keepsNodes+"; "+writesAddUp,
		"%d of %d reads missed one of %d writes, by at most %s", stale, reads, staleWrites, seconds(worst))
}

var decidedAt = regexp.MustCompile(`At (\S+) an instance was started`)

// hiddenLaunch times, on AWS's clock, how long a launch that can no longer be
// stopped shows nowhere.
func hiddenLaunch(t *trial) {
	var worst time.Duration
	var seen, samples []string
	for desired := 1; desired <= 2; desired++ {
		t.resize(desired)
		asked := time.Now()
		group := t.untilGroup("an instance to be listed", func(g *awsapi.Group) bool { return len(g.Instances) >= desired })
		listed := time.Now()
		id := group.Instances[slices.IndexFunc(group.Instances, func(in awsapi.Instance) bool { return !slices.Contains(seen, in.ID) })].ID
		seen = append(seen, id)

		// The request is a safe stand-in for the decision, which cannot precede it.
		hidden, sample := listed.Sub(asked), "listed "+seconds(listed.Sub(asked))+" after the request"
		if decided, known := t.decision(id); known {
			hidden = min(hidden, listed.Sub(decided))
			sample += " and " + seconds(hidden) + " after AWS's decision"
		} else if hidden > scale.MaxHiddenLaunch {
			t.abandon("an instance was %s, and its activity does not say when AWS decided", sample)
		}
		worst, samples = max(worst, hidden), append(samples, sample)
	}
	t.expect(worst <= scale.MaxHiddenLaunch, "a launch is hidden for at most "+seconds(scale.MaxHiddenLaunch), keepsNodes, "%s", strings.Join(samples, "; "))
}

// decision is when, on our clock, AWS says that it decided to launch an instance.
func (t *trial) decision(id string) (decided time.Time, known bool) {
	known = t.within(5*pollInterval, func() bool {
		out, err := t.scaling.DescribeScalingActivities(t.ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &t.group})
		t.must(err)
		theirNow, dated := awsmiddleware.GetServerTime(out.ResultMetadata)
		for _, activity := range out.Activities {
			if match := decidedAt.FindStringSubmatch(aws.ToString(activity.Cause)); dated && match != nil && strings.Contains(aws.ToString(activity.Description), id) {
				at, err := time.Parse(time.RFC3339, match[1])
				decided = time.Now().Add(at.Sub(theirNow))
				return err == nil
			}
		}
		return false
	})
	return decided, known
}

// suspension does to AWS what a fence does when a launch lands late.
func suspension(t *trial) {
	ids := t.fill(2)
	// As in a fence, nothing waits for a read to show the suspension.
	t.must(t.Suspend(t.ctx, t.group, awsapi.ProcessTerminate))
	t.resize(1)
	t.must(sleep(t.ctx, decisionTime))
	kept := len(inService(t.fresh()))
	t.expect(kept == 2, "while Terminate is suspended, AWS ends no instance in service", keepsNodes,
		"%d of 2 were in service %s after desired capacity fell to 1", kept, seconds(decisionTime))
	if kept != 2 {
		return
	}

	t.resize(2)
	const either = "termination by id may work, wait or be refused while Terminate is suspended"
	end := func() error { return t.Terminate(t.ctx, t.group, ids[:1], true) }
	leaving := func() bool { return stateOf(t.fresh(), ids[0]) != "InService" }
	if refusal := t.refusal(end()); refusal != "" {
		t.note(either, "it was refused: %s", refusal)
		t.must(t.Resume(t.ctx, t.group, awsapi.ProcessTerminate))
		t.must(end())
	} else if t.within(decisionTime, leaving) {
		t.note(either, "it worked")
	} else {
		t.note(either, "it waited")
	}

	repeat := t.refusalOfGone(end())
	t.must(t.Resume(t.ctx, t.group, awsapi.ProcessTerminate))
	t.until("the instance to leave service", leaving)
	desired := t.fresh().Desired
	t.expect(desired < 2, "a termination lowers desired capacity at least once, and a repeat may lower it again", decrementOnce,
		"desired capacity went from 2 to %d; the repeat was %s", desired, answer(repeat))
}

// unhealthyInstance finds what a fence costs when an instance fails under it.
func unhealthyInstance(t *trial) {
	id := t.fill(1)[0]
	t.must(t.Suspend(t.ctx, t.group, awsapi.ProcessTerminate))
	t.untilGroup("Terminate to be suspended", func(g *awsapi.Group) bool { return g.Suspends(awsapi.ProcessTerminate) })
	_, err := t.scaling.SetInstanceHealth(t.ctx, &autoscaling.SetInstanceHealthInput{InstanceId: &id, HealthStatus: new("Unhealthy"), ShouldRespectGracePeriod: new(false)})
	t.must(err)
	replaced := func(g *awsapi.Group) bool {
		return g != nil && slices.ContainsFunc(g.Instances, func(in awsapi.Instance) bool { return in.ID != id })
	}
	early := t.within(healthTime, func() bool { return replaced(t.read()) })
	t.note("an unhealthy instance may or may not be replaced while Terminate is suspended",
		"within %s a replacement was launched: %t; the unhealthy instance is %s", seconds(healthTime), early, stateOf(t.fresh(), id))

	t.must(t.Resume(t.ctx, t.group, awsapi.ProcessTerminate))
	resumed := time.Now()
	done := t.within(patience, func() bool {
		group := t.read()
		return replaced(group) && stateOf(group, id) != "InService"
	})
	t.expect(done, "an instance that failed during a suspension is replaced after it", healsAfterFence,
		"%s after resuming, the unhealthy instance is %s", seconds(time.Since(resumed)), stateOf(t.fresh(), id))
}

// refusal is AWS's reason for turning a call down, or "". Any other failure,
// a denial too, says nothing about the question and ends the experiment.
func (t *trial) refusal(err error) string {
	if awsapi.KindOf(err) == awsapi.Rejected {
		return awsapi.Describe(err)
	}
	t.must(err)
	return ""
}

// refusalOfGone is for a call that may name an instance that is in no group. A policy
// that is scoped to groups may then deny it.
func (t *trial) refusalOfGone(err error) string {
	if awsapi.KindOf(err) == awsapi.Denied {
		return awsapi.Describe(err)
	}
	return t.refusal(err)
}

func answer(refusal string) string {
	if refusal == "" {
		return "accepted"
	}
	return "refused (" + refusal + ")"
}

// retryDelay raises desired capacity while AWS is pausing after failed launches.
func retryDelay(t *trial) {
	t.breakLaunches()
	t.resize(1)
	asked, zones := time.Now(), len(t.fresh().Zones)
	var failures []awsapi.Activity
	failed := func(count int) func() bool {
		return func() bool { failures = t.failures(); return len(failures) >= count }
	}
	const assumed = "a failed launch leaves an activity with a message and a zone"
	if !t.within(patience, failed(1)) {
		t.expect(false, assumed, seesFailures, "none in %s", patience)
		return
	}
	first := failures[0]
	t.expect(first.Message != "" && (first.Zone != "" || zones == 1), assumed, seesFailures,
		"after %s, %s in zone %q: %s", seconds(time.Since(asked)), first.Status, first.Zone, first.Message)

	// AWS may try each zone before it pauses.
	t.within(time.Duration(zones-1)*15*time.Second, failed(zones))
	t.resize(2)
	asked = time.Now()
	t.until("another attempt", failed(len(failures)+1))
	t.note("a higher desired capacity may or may not cut short AWS's pause of about 60 s after a failure",
		"the next attempt failed %s after the increase", seconds(time.Since(asked)))
}

// batchTermination names an id that is stale, and then ids that may be pending.
func batchTermination(t *trial) {
	const staleID = "i-0123456789abcdef0"
	t.resize(2)
	group := t.untilGroup("two instances to be listed", func(g *awsapi.Group) bool { return len(g.Instances) == 2 })
	ids := []string{group.Instances[0].ID, group.Instances[1].ID}
	ending := func(id string) bool {
		state := stateOf(group, id)
		return state == "gone" || strings.HasPrefix(state, "Terminat")
	}

	refusal := t.refusalOfGone(t.Terminate(t.ctx, t.group, []string{ids[0], staleID}, true))
	group = t.fresh()
	t.expect(refusal == "" || group.Desired == 2 && !ending(ids[0]), "a batch that is refused for a stale id ends nothing", decrementOnce,
		"it was %s; desired capacity went from 2 to %d, and the other instance is %s", answer(refusal), group.Desired, stateOf(group, ids[0]))
	if group.Desired != 2 {
		return
	}

	before := fmt.Sprint(stateOf(group, ids[0]), " and ", stateOf(group, ids[1]))
	refusal = t.refusal(t.Terminate(t.ctx, t.group, ids, true))
	group = t.fresh()
	whole := refusal == "" && group.Desired == 0 || refusal != "" && group.Desired == 2 && !slices.ContainsFunc(ids, ending)
	t.expect(whole, "a batch with pending instances is applied whole or not at all", decrementOnce,
		"for instances last seen %s it was %s; desired capacity went from 2 to %d", before, answer(refusal), group.Desired)
}

// launchInstances fills a group whose maximum is 1, and asks again.
func launchInstances(t *trial) {
	request := awsapi.LaunchRequest{Group: t.group, Zone: t.fresh().Zones[0], Token: t.name + "-1", Capacity: 1}
	first, refusal := t.launch(t.Client, request)
	if len(first) != 1 {
		t.abandon("LaunchInstances started %d instances: %s", len(first), refusal)
	}
	t.note("LaunchInstances may or may not raise desired capacity", "it went from 0 to %d", t.fresh().Desired)

	again, refusal := t.launch(t.Client, request)
	t.expect(slices.Equal(first, again), "the same token gives the same instances, and launches no more", writesAddUp,
		"the first call gave %v; the second was %s and gave %v", first, answer(refusal), again)
	if !slices.Equal(first, again) {
		return
	}

	request.Token = t.name + "-2"
	more, refusal := t.launch(t.Client, request)
	t.note("at the maximum, LaunchInstances may be refused or go above it", "it was %s and started %d; desired capacity is %d", answer(refusal), len(more), t.fresh().Desired)
}

// passRole launches from a template that has an instance profile, as every real node
// group's does, with the server's policy, which has no iam:PassRole.
func passRole(t *trial) {
	const assumed = "LaunchInstances needs no iam:PassRole for the launch template's instance profile"
	request := awsapi.LaunchRequest{Group: t.group, Zone: t.fresh().Zones[0], Token: t.name + "-limited", Capacity: 1}
	ids, refusal := t.launch(t.session, request)
	if len(ids) > 0 {
		t.expect(true, assumed, launchesAtOnce, "it started an instance under %s", t.policy)
		return
	}
	// AWS may encode its reason, so see whether the permission is all that differs.
	request.Token = t.name + "-own"
	if ids, again := t.launch(t.Client, request); len(ids) == 0 {
		t.abandon("the launch failed with your own credentials too: %s", again)
	}
	t.expect(false, assumed, launchesAtOnce, "it worked with your credentials, but under %s it was %s", t.policy, answer(refusal))
}

// launch repeats a request until AWS answers with more than its token.
func (t *trial) launch(client *awsapi.Client, request awsapi.LaunchRequest) (ids []string, refusal string) {
	t.until("LaunchInstances to answer", func() bool {
		result, err := client.Launch(t.ctx, request)
		if awsapi.Code(err) == "IdempotentCallInProgress" {
			return false
		}
		if client == t.session && awsapi.KindOf(err) == awsapi.Denied {
			refusal = awsapi.Describe(err)
			return true
		}
		for _, instance := range result.Instances {
			ids = append(ids, instance.ID)
		}
		refusal = t.refusal(err) + strings.Join(result.Errors, "; ")
		return len(ids) > 0 || refusal != ""
	})
	return ids, refusal
}
