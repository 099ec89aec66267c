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
)

// launchState is a group's use of LaunchInstances.
type launchState struct {
	caps []nodegroup.Cap
	// refusal is AWS's answer when it last ruled the call out.
	refusal   string
	refusedAt time.Time
	// witness is an instance of the last launch, if that is the only reason to
	// resend desired capacity. A read that lists it shows what the launch did.
	witness        string
	seenToRaise    int
	seenNotToRaise bool
}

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

// launch asks the emptiest zone for its share of what is missing.
func (g *Group) launch(in *increase, room int) {
	load := capacity.FilledByZone(g.current)
	zone := load.Add(in.zones)
	in.launching = 1
	for range in.missing - 1 {
		if load.Add(in.zones) == zone && in.launching < min(room, awsapi.MaxLaunchBatch) {
			in.launching++
		}
	}
	request := awsapi.LaunchRequest{Group: g.current.Name, Zone: zone, Capacity: g.size.Units(in.launching), Token: g.newID()}
	g.callLaunch(in, request, g.now, g.beginWrite(1), 0)
}

// callLaunch repeats the request, token and all, until its outcome is known. A slow
// call may be answered with its token alone.
func (g *Group) callLaunch(in *increase, request awsapi.LaunchRequest, began time.Time, doubtful bool, after time.Duration) {
	var result awsapi.LaunchResult
	send := func(ctx context.Context, cloud Cloud, _ string) (err error) {
		if result, err = cloud.Launch(ctx, request); err == nil && len(result.Instances)+len(result.Errors) == 0 {
			return errors.New("AWS has not finished launching")
		}
		return err
	}
	g.effects.Calls = append(g.effects.Calls, Call{Write: fmt.Sprint("launch ", request.Capacity, " in ", request.Zone), Send: send, After: after, then: func(err error) {
		if err != nil && !awsapi.Refused(err) && g.now.Sub(began) <= increaseTimeout {
			g.callLaunch(in, request, began, doubtful, time.Second)
			return
		}
		g.endWrite(doubtful && (err != nil || len(result.Instances) > 0), err)
		g.observeLaunch(in, request, result, err)
	}})
}

func (g *Group) observeLaunch(in *increase, request awsapi.LaunchRequest, result awsapi.LaunchResult, err error) {
	asked, reasons := in.launching, strings.Join(result.Errors, "; ")
	if err != nil {
		reasons = awsapi.Describe(err)
	}
	in.launching = 0
	if len(result.Instances) > 0 {
		g.applyLaunch(in, request, result.Instances)
	} else if rulesOutLaunch(err, reasons) && in.missing == in.request.Delta {
		// The increase goes on by the ordinary path, which cannot choose a zone.
		in.synchronous, g.launches.refusal, g.launches.refusedAt = false, reasons, g.now
		if in.zone != "" {
			g.endIncrease(in, nil, Errorf(ErrUnknownGroup, "%s is no longer listed", in.request.NodeGroup))
		}
		return
	}
	var shortage *failure.Failure
	if len(result.Instances) < asked {
		shortage = failure.New(reasons, request.Zone, g.now)
		g.noteFailure(shortage)
		in.zones = slices.DeleteFunc(in.zones, func(zone string) bool { return zone == request.Zone || err != nil || !shortage.Zonal() })
	}
	g.watch.outcomes = g.watch.outcomes.With(failure.Attempt{Zone: request.Zone, Failure: shortage, Time: g.now})
	if in.missing > 0 && len(in.zones) > 0 {
		return
	}
	if in.missing > 0 && in.missing < in.request.Delta {
		shortage, g.launches.caps = nil, append(g.launches.caps, nodegroup.Cap{
			Zone: in.zone, Reason: nodegroup.PartialLaunch, Message: "its last launch was only partly filled", Until: g.now.Add(shortageMemory),
		})
	}
	// Success with failed placeholders earns the autoscaler's next loop at once, which an error would not.
	g.endIncrease(in, shortage, nil)
}

// applyLaunch believes that desired capacity has risen by what launched, and
// arranges to make it so unless that is certain.
func (g *Group) applyLaunch(in *increase, request awsapi.LaunchRequest, instances []awsapi.Instance) {
	from := g.size.Desired
	g.placeholders.remove(len(instances), in.owns)
	in.missing, g.watch.askedAt = max(0, in.missing-len(instances)), g.now
	g.instances.add(instances, g.now)
	g.desired.mayShow(g.desired.value+request.Capacity, g.now)
	g.desired.change(g.desired.value+g.size.Units(len(instances)), g.now)
	if g.fence != nil {
		g.fence.ceiling += request.Capacity // It comes on top of any surplus.
	}
	whole := g.size.Units(len(instances)) == request.Capacity
	g.launches.witness = ""
	if whole && !g.writes.mustResend {
		g.launches.witness = instances[0].ID
	}
	if !whole || !g.launchesAreTrusted() {
		g.writes.mustResend, g.work.fresh = true, false
	}
	g.recount()
	g.log.Info("launched instances", zap.Int("from", from), zap.Int("to", g.size.Desired), zap.String("zone", request.Zone))
}

// launchRaisedDesired reports whether the fresh read shows the last launch and the
// desired capacity that we believe.
func (g *Group) launchRaisedDesired() bool {
	l := &g.launches
	witness := l.witness
	l.witness = ""
	if !slices.ContainsFunc(g.read.Instances, func(in awsapi.Instance) bool { return in.ID == witness }) {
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
