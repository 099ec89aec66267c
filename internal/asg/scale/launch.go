package scale

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/failure"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// partialLaunchMemory is how long a node group stops offering growth after a launch
	// was only partly filled. Failed placeholders would earn it a backoff, and the
	// autoscaler orders a backed-off group's booting nodes a second time.
	partialLaunchMemory = 5 * time.Minute
	// refusalMemory is long because a split group changes ids with each retry.
	refusalMemory = time.Hour
	// launchesToTrust must be seen to raise desired capacity before others go
	// unfenced. AWS does not document what LaunchInstances does to it.
	launchesToTrust = 5
)

var errStillLaunching = errors.New("AWS has not finished launching")

// launchState is a group's use of LaunchInstances.
type launchState struct {
	active []*launch
	caps   []nodegroup.Cap
	// refusal is AWS's answer when it last ruled the call out.
	refusal   string
	refusedAt time.Time
	// sample is an instance of the last launch, if that is the only reason to
	// resend desired capacity. A read that lists it shows what the launch did.
	sample         string
	seenToRaise    int
	seenNotToRaise bool
}

// launch is one increase, which may take several calls. It runs beside other writes, and
// its nodes show as placeholders meanwhile.
type launch struct {
	id      string
	request *Request
	// zone is the node group's, and zones those that have not failed.
	zone  string
	zones []string
	// launching counts the nodes of a call in flight, and launched those that have come.
	launching, launched int
	failingSince        time.Time
}

func (l *launch) owns(open placeholder) bool { return open.Outside == l.id }

func (g *Group) launchMode() nodegroup.LaunchMode {
	if g.now.Sub(g.launches.refusedAt) > refusalMemory {
		return g.config.Mode.For(g.current, "")
	}
	return g.config.Mode.For(g.current, g.launches.refusal)
}

// One sighting to the contrary outweighs all others, since someone else's resize
// can look like a launch's effect.
func (g *Group) launchesAreTrusted() bool {
	return g.launches.seenToRaise >= launchesToTrust && !g.launches.seenNotToRaise
}

func (g *Group) launchIsDoubtful() bool { return !g.launchesAreTrusted() || g.inDoubt() }

func (g *Group) acceptLaunch(r *Request, n *nodegroup.NodeGroup) {
	l := &launch{id: g.newID(), request: r, zone: n.Zone, zones: nodegroup.OpenZones(n.Zones(), r.AvoidZones)}
	g.addPlaceholders(r.Delta, l.zones, placeholder{Asked: g.now, Outside: l.id})
	g.launches.active = append(g.launches.active, l)
	g.effects.Notify = append(g.effects.Notify, r.Accepted)
	r.Withdrawn(g)
}

// nextLaunch is one whose next call can be made now, or nil.
func (g *Group) nextLaunch() *launch {
	i := slices.IndexFunc(g.launches.active, func(l *launch) bool { return l.launching == 0 })
	if i < 0 || g.launchIsDoubtful() && !g.mayFence() {
		return nil
	}
	return g.launches.active[i]
}

func (g *Group) startLaunch() {
	l, room := g.nextLaunch(), g.size.Max-g.size.Desired
	for _, other := range g.launches.active {
		room -= other.launching
	}
	failed := func(err error) {
		if g.isHopeless(&l.failingSince, err) {
			g.endLaunch(l, failure.New(awsapi.Describe(err), "", g.now), err)
		}
	}
	switch missing := g.placeholders.count(l.owns); {
	case missing == 0:
		g.endLaunch(l, nil, nil)
	case room <= 0: // The group has filled up meanwhile, unless the read is stale.
		g.growInstead(l)
	case g.launchIsDoubtful() && g.mustFence():
		g.raiseFence(false, failed)
	default:
		g.launchInOneZone(l, missing, room)
	}
}

// growInstead takes the ordinary path, where AWS chooses the zone.
func (g *Group) growInstead(l *launch) {
	missing := g.placeholders.count(l.owns)
	g.endLaunch(l, nil, nil)
	g.grow(l.request, missing)
}

// launchInOneZone asks the emptiest zone for its share of what is missing.
func (g *Group) launchInOneZone(l *launch, missing, room int) {
	load := capacity.FilledByZone(g.current)
	zone := load.Add(l.zones)
	l.launching = 1
	for range missing - 1 {
		if load.Add(l.zones) == zone && l.launching < min(room, awsapi.MaxLaunchBatch) {
			l.launching++
		}
	}
	request := awsapi.LaunchRequest{Group: g.current.Name, Zone: zone, Capacity: g.size.Units(l.launching), Token: g.newID()}
	g.callLaunch(l, request, g.now, g.beginWrite(1), 0)
}

// callLaunch repeats the request, token and all, until its outcome is known. A slow
// call may be answered with its token alone.
func (g *Group) callLaunch(l *launch, request awsapi.LaunchRequest, began time.Time, doubtful bool, after time.Duration) {
	var result awsapi.LaunchResult
	send := func(ctx context.Context, cloud Cloud, _ string) (err error) {
		if result, err = cloud.Launch(ctx, request); err == nil && len(result.Instances)+len(result.Errors) == 0 {
			return errStillLaunching
		}
		return err
	}
	g.effects.Calls = append(g.effects.Calls, Call{Write: fmt.Sprint("launch ", request.Capacity, " in ", request.Zone), Send: send, After: after, then: func(err error) {
		if err != nil && !awsapi.Refused(err) && g.now.Sub(began) <= increaseTimeout {
			g.callLaunch(l, request, began, doubtful, time.Second)
			return
		}
		outcome := err
		if err != nil && after > 0 {
			outcome = errStillLaunching // That a repeat has failed says nothing of the first call.
		}
		g.endWrite(doubtful && (err != nil || len(result.Instances) > 0), outcome)
		g.observeLaunch(l, request, result, err)
	}})
}

func (g *Group) observeLaunch(l *launch, request awsapi.LaunchRequest, result awsapi.LaunchResult, err error) {
	asked, reasons := l.launching, strings.Join(result.Errors, "; ")
	if err != nil {
		reasons = awsapi.Describe(err)
	}
	l.launching = 0
	if len(result.Instances) > 0 {
		g.applyLaunch(l, request, result.Instances)
	} else if rulesOutLaunch(err, reasons) && l.launched == 0 {
		g.launches.refusal = reasons
		g.launches.refusedAt = g.now
		if l.zone == "" {
			g.growInstead(l)
		} else {
			g.endLaunch(l, nil, Errorf(ErrUnknownGroup, "%s is no longer listed", l.request.NodeGroup))
		}
		return
	}
	var shortage *failure.Failure
	if len(result.Instances) < asked {
		shortage = failure.New(reasons, request.Zone, g.now)
		g.noteFailure(shortage)
		l.zones = slices.DeleteFunc(l.zones, func(zone string) bool { return zone == request.Zone || err != nil || !shortage.Zonal() })
	}
	g.watch.outcomes = g.watch.outcomes.With(failure.Attempt{Zone: request.Zone, Failure: shortage, Time: g.now})
	missing := g.placeholders.count(l.owns)
	if missing > 0 && len(l.zones) > 0 {
		return
	}
	if missing > 0 && l.launched > 0 {
		shortage, g.launches.caps = nil, append(g.launches.caps, nodegroup.Cap{
			Zone: l.zone, Reason: nodegroup.PartialLaunch, Message: "its last launch was only partly filled", Until: g.now.Add(partialLaunchMemory),
		})
	}
	// Success with failed placeholders earns the autoscaler's next loop at once, which an error would not.
	g.endLaunch(l, shortage, nil)
}

// endLaunch removes the remaining placeholders unless they are to show a failure, and answers.
func (g *Group) endLaunch(l *launch, shown *failure.Failure, answer error) {
	g.launches.active = slices.DeleteFunc(slices.Clone(g.launches.active), func(other *launch) bool { return other == l })
	if shown == nil {
		g.placeholders.remove(len(g.placeholders.open), l.owns)
	}
	for i, open := range g.placeholders.open {
		if l.owns(open) {
			g.placeholders.open[i].Failure = shown
		}
	}
	if answer == nil {
		g.accept(l.request)
	} else {
		g.reply(answer, l.request)
	}
}

// applyLaunch believes that desired capacity has risen by what launched, and
// arranges to make it so unless that is certain.
func (g *Group) applyLaunch(l *launch, request awsapi.LaunchRequest, instances []awsapi.Instance) {
	from := g.size.Desired
	g.placeholders.remove(len(instances), l.owns)
	l.launched += len(instances)
	g.watch.askedAt = g.now
	if f := g.fence; f != nil {
		f.allowance.noteSize(g.desired.value, g.desired.atMost, g.size.Units(g.size.Filled))
		f.allowance.asked += g.size.Units(len(instances))
		f.allowance.mayFall += request.Capacity
	}
	g.instances.add(instances, g.now)
	g.desired.mayShow(g.desired.value+request.Capacity, g.now)
	g.desired.change(g.desired.value+g.size.Units(len(instances)), g.now)
	whole := g.size.Units(len(instances)) == request.Capacity
	g.launches.sample = ""
	if whole && !g.writes.mustResend {
		g.launches.sample = instances[0].ID
	}
	if !whole || !g.launchesAreTrusted() {
		g.writes.mustResend = true
		g.work.fresh = false
	}
	g.recount()
	g.log.Info("launched instances", zap.Int("from", from), zap.Int("to", g.size.Desired), zap.String("zone", request.Zone))
}

// judgeLaunch learns from a fresh read that shows the last launch what that did to desired
// capacity. If it rose as we believe, there is nothing to resend.
func (g *Group) judgeLaunch() {
	l := &g.launches
	listed := slices.ContainsFunc(g.read.Instances, func(in awsapi.Instance) bool { return in.ID == l.sample })
	l.sample = ""
	switch {
	case !listed || g.increase.nodes > 0:
	case g.read.Desired < g.desired.value:
		l.seenNotToRaise = true
	case g.read.Desired == g.desired.value:
		l.seenToRaise++
		g.confirmDesired()
	}
}

// rulesOutLaunch reports whether AWS does not let this role or group use
// LaunchInstances. It reports denied EC2 and IAM actions among the launch errors.
func rulesOutLaunch(err error, reasons string) bool {
	code, lower := awsapi.Code(err), strings.ToLower(reasons)
	return awsapi.KindOf(err) == awsapi.Denied || code == "UnsupportedOperation" || code == "InvalidAction" ||
		strings.Contains(lower, "not authorized") || strings.Contains(lower, "unauthorizedoperation") || strings.Contains(lower, "accessdenied")
}
