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
	// shortageMemory is how long a node group stops offering growth after a launch
	// was only partly filled. Failed placeholders would earn it a backoff, and the
	// autoscaler orders a backed-off group's booting nodes a second time.
	shortageMemory = 5 * time.Minute
	// refusalMemory is long because a split group changes ids with each retry.
	refusalMemory = time.Hour
	// launchesToTrust must be seen to raise desired capacity before others go
	// unfenced. AWS does not document what LaunchInstances does to it.
	launchesToTrust = 5
	// launchTimeout bounds the repeats of one call.
	launchTimeout = time.Minute
)

// launchState is a group's use of LaunchInstances.
type launchState struct {
	active []*launch
	caps   []nodegroup.Cap
	// refusal is AWS's answer when it last ruled the call out.
	refusal   string
	refusedAt time.Time
	// witness is an instance of the last launch, if that is the only reason to
	// resend desired capacity. A read that lists it shows what the launch did.
	witness        string
	seenToRaise    int
	seenNotToRaise bool
}

// launch is one increase, which may take several calls. It runs beside other writes.
type launch struct {
	id      string
	request *Request
	// zone is the node group's, and zones those that have not failed.
	zone  string
	zones []string
	// A call in flight is for count of the nodes that are missing.
	missing, count int
}

func (l *launch) owns(open placeholder) bool { return open.Launch == l.id }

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

func (g *Group) acceptLaunch(r *Request, zone string) {
	l := &launch{id: g.newID(), request: r, missing: r.Delta, zone: zone, zones: nodegroup.OpenZones(g.current.Zones, g.caps)}
	if zone != "" {
		l.zones = []string{zone}
	}
	g.addPlaceholders(r.Delta, l.zones, placeholder{Asked: g.now, Launch: l.id})
	g.launches.active, g.effects.Notify = append(g.launches.active, l), append(g.effects.Notify, r.Accepted)
	r.Withdrawn(g)
}

// nextLaunch is one whose next call can be made now, or nil.
func (g *Group) nextLaunch() *launch {
	i := slices.IndexFunc(g.launches.active, func(l *launch) bool { return l.count == 0 })
	if i < 0 || g.launchIsDoubtful() && !g.mayFence() {
		return nil
	}
	return g.launches.active[i]
}

// startLaunch asks the emptiest zone for its share of what is missing.
func (g *Group) startLaunch() {
	l, room := g.nextLaunch(), g.size.Max-g.size.Desired-max(0, g.pending)
	for _, other := range g.launches.active {
		room -= other.count
	}
	if room <= 0 {
		g.endLaunch(l, failure.New("The group reached its maximum while the launch was waiting.", "", g.now))
		return
	}
	if g.launchIsDoubtful() && g.mustFenceFirst(false) {
		return
	}
	load := capacity.FilledByZone(g.current)
	zone := load.Add(l.zones)
	l.count = 1
	for range l.missing - 1 {
		if load.Add(l.zones) == zone && l.count < min(room, awsapi.MaxLaunchBatch) {
			l.count++
		}
	}
	request := awsapi.LaunchRequest{Group: g.current.Name, Zone: zone, Capacity: g.size.Units(l.count), Token: g.newID()}
	g.callLaunch(l, request, g.now, g.beginWrite(1), 0)
}

// callLaunch repeats the request, token and all, until its outcome is known. A slow
// call may be answered with its token alone.
func (g *Group) callLaunch(l *launch, request awsapi.LaunchRequest, began time.Time, doubtful bool, after time.Duration) {
	var result awsapi.LaunchResult
	send := func(ctx context.Context, cloud Cloud, _ string) (err error) {
		if result, err = cloud.Launch(ctx, request); err == nil && len(result.Instances)+len(result.Errors) == 0 {
			return errors.New("AWS has not finished launching")
		}
		return err
	}
	g.effects.Calls = append(g.effects.Calls, Call{Write: fmt.Sprint("launch ", request.Capacity, " in ", request.Zone), Send: send, After: after, then: func(err error) {
		if err != nil && !awsapi.Refused(err) && g.now.Sub(began) <= launchTimeout {
			g.callLaunch(l, request, began, doubtful, time.Second)
			return
		}
		g.endWrite(doubtful && (err != nil || len(result.Instances) > 0), err)
		g.observeLaunch(l, request, result, err)
	}})
}

func (g *Group) observeLaunch(l *launch, request awsapi.LaunchRequest, result awsapi.LaunchResult, err error) {
	asked, reasons := l.count, strings.Join(result.Errors, "; ")
	if err != nil {
		reasons = awsapi.Describe(err)
	}
	if l.count = 0; len(result.Instances) > 0 {
		g.applyLaunch(l, request, result.Instances)
	} else if rulesOutLaunch(err, reasons) && l.missing == l.request.Delta {
		// The request starts again, and finds the ordinary path.
		g.launches.refusal, g.launches.refusedAt = reasons, g.now
		g.dropLaunch(l, nil)
		g.requests = append([]*Request{l.request}, g.requests...)
		return
	}
	var shortage *failure.Failure
	if len(result.Instances) < asked {
		shortage = failure.New(reasons, request.Zone, g.now)
		g.noteFailure(shortage)
		l.zones = slices.DeleteFunc(l.zones, func(zone string) bool { return zone == request.Zone || err != nil || !shortage.Zonal() })
	}
	g.watch.outcomes = g.watch.outcomes.With(failure.Attempt{Zone: request.Zone, Failure: shortage, Time: g.now})
	if l.missing == 0 || len(l.zones) == 0 {
		g.endLaunch(l, shortage)
	}
}

// applyLaunch believes that desired capacity has risen by what launched, and
// arranges to make it so unless that is certain.
func (g *Group) applyLaunch(l *launch, request awsapi.LaunchRequest, instances []awsapi.Instance) {
	from := g.size.Desired
	g.placeholders.remove(len(instances), l.owns)
	l.missing, g.watch.askedAt = max(0, l.missing-len(instances)), g.now
	g.instances.add(instances, g.now)
	g.desired.mayShow(g.desired.value+request.Capacity, g.now)
	g.desired.change(g.desired.value+g.size.Units(len(instances)), g.now)
	whole := g.size.Units(len(instances)) == request.Capacity
	if g.launches.witness = ""; whole && !g.writes.mustResend {
		g.launches.witness = instances[0].ID
	}
	if !whole || !g.launchesAreTrusted() {
		g.writes.mustResend, g.work.fresh = true, false
	}
	g.recount()
	g.log.Info("launched instances", zap.Int("from", from), zap.Int("to", g.size.Desired), zap.String("zone", request.Zone))
}

// endLaunch answers with success even if nothing launched. Failed placeholders earn the
// autoscaler's next loop at once, which an error would not.
func (g *Group) endLaunch(l *launch, shortage *failure.Failure) {
	if l.missing > 0 && l.missing < l.request.Delta {
		shortage, g.launches.caps = nil, append(g.launches.caps, nodegroup.Cap{
			Zone: l.zone, Reason: nodegroup.PartialLaunch, Message: "its last launch was only partly filled", Until: g.now.Add(shortageMemory),
		})
	}
	g.dropLaunch(l, shortage)
	g.accept(l.request)
}

// dropLaunch marks the launch's remaining placeholders as failed, or removes them for nil.
func (g *Group) dropLaunch(l *launch, shortage *failure.Failure) {
	g.launches.active = slices.DeleteFunc(g.launches.active, func(active *launch) bool { return active == l })
	if shortage == nil {
		g.placeholders.remove(l.missing, l.owns)
	}
	for i, open := range g.placeholders.open {
		if l.owns(open) {
			g.placeholders.open[i].Failure = shortage
		}
	}
}

// launchRaisedDesired reports whether the fresh read shows the last launch and the
// desired capacity that we believe.
func (g *Group) launchRaisedDesired() bool {
	l := &g.launches
	witness := l.witness
	if l.witness = ""; g.writes.increasing || !slices.ContainsFunc(g.read.Instances, func(in awsapi.Instance) bool { return in.ID == witness }) {
		return false
	}
	l.seenNotToRaise = l.seenNotToRaise || g.read.Desired < g.desired.value
	if g.read.Desired == g.desired.value {
		l.seenToRaise++
	}
	return g.read.Desired == g.desired.value
}

// rulesOutLaunch reports whether AWS does not let this role or group use
// LaunchInstances. It reports denied EC2 and IAM actions among the launch errors.
func rulesOutLaunch(err error, reasons string) bool {
	code, lower := awsapi.Code(err), strings.ToLower(reasons)
	return awsapi.KindOf(err) == awsapi.Denied || code == "UnsupportedOperation" || code == "InvalidAction" ||
		strings.Contains(lower, "not authorized") || strings.Contains(lower, "unauthorizedoperation") || strings.Contains(lower, "accessdenied")
}
