package scale

import (
	"cmp"
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/failure"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// increaseTimeout is how long an increase is tried while AWS fails its calls.
const increaseTimeout = time.Minute

// increase is one that we have accepted and AWS has not. Its nodes show as
// placeholders, so the request can succeed before its deadline however long that takes.
type increase struct {
	id      string
	request *Request
	// missing counts its placeholders.
	missing      int
	failingSince time.Time
	// accepted is the size that it was checked for, and written what its first write
	// asked for, which a retry must not add to.
	accepted, written int

	// A synchronous one has launching nodes in flight. zone is the node group's, and
	// zones are those that have not failed.
	synchronous bool
	launching   int
	zone        string
	zones       []string
}

func (in *increase) owns(open placeholder) bool { return open.Increase == in.id }

// base is the size that an increase adds to. Surplus that AWS is made to keep would swallow it.
func (g *Group) base() int { return max(g.size.Desired-g.pendingDecrease, g.size.Kept) }

// acceptIncrease serves the request at the head of the queue.
func (g *Group) acceptIncrease() {
	r := g.requests[0]
	n, err := g.resizable(r.NodeGroup)
	total := g.base() + g.placeholders.unasked() + r.Delta
	// A launch adds to desired capacity as it stands, before any pending decrease.
	synchronous := g.launchMode().Synchronous && g.size.Units(total+g.pendingDecrease) <= g.current.Max
	switch {
	case err != nil:
	case g.current.Suspends(awsapi.ProcessLaunch):
		err = Errorf(ErrRefused, "%s cannot grow while its Launch process is suspended", n.ID)
	case total > g.size.Max:
		err = Errorf(ErrRefused, "adding %d would take %s to %d nodes, past its maximum of %d", r.Delta, g.current.Name, total, g.size.Max)
	case total-g.size.Filled > capacity.MaxUnfilled:
		err = Errorf(ErrRefused, "adding %d would leave %s waiting for over %d nodes", r.Delta, g.current.Name, capacity.MaxUnfilled)
	case n.Zone != "" && !slices.Contains(g.current.Zones, n.Zone):
		err = Errorf(ErrRefused, "%s no longer launches in %s", g.current.Name, n.Zone)
	case n.Zone != "" && !synchronous:
		err = Errorf(ErrUnavailable, "%s is still giving up capacity, and has no room until then", g.current.Name)
	}
	if err != nil {
		g.reply(err, r)
		return
	}
	in := &increase{id: g.newID(), request: r, missing: r.Delta, accepted: total, synchronous: synchronous, zone: n.Zone, zones: nodegroup.OpenZones(n.Zones(), g.caps)}
	g.addPlaceholders(r.Delta, in.zones, placeholder{Asked: g.now, Increase: in.id})
	g.increases, g.effects.Notify, g.work.retryAt = append(g.increases, in), append(g.effects.Notify, r.Accepted), time.Time{}
	r.Withdrawn(g)
}

// nextIncrease is one whose next call can be made now, or nil. Setting desired
// capacity would undo the effect of a launch in flight.
func (g *Group) nextIncrease() *increase {
	for _, in := range g.increases {
		if in.launching == 0 && (in.synchronous || g.writes.inFlight == 0) && (g.mayFence() || !g.increaseIsDoubtful(in)) {
			return in
		}
	}
	return nil
}

func (g *Group) sizeAfter(in *increase) int { return cmp.Or(in.written, g.base()+in.missing) }

// An ordinary increase is absolute, so it is a decrease if desired capacity is higher than we believe.
func (g *Group) increaseIsDoubtful(in *increase) bool {
	if in.synchronous {
		return g.inDoubt() || !g.launchesAreTrusted()
	}
	return g.inDoubt() || max(g.desired.value, g.size.Units(g.sizeAfter(in))) < g.desired.highest()
}

func (g *Group) makeIncrease() {
	in := g.nextIncrease()
	failed := func(err error) {
		in.failingSince = cmp.Or(in.failingSince, g.now)
		if awsapi.Refused(err) {
			g.endIncrease(in, nil, err)
		} else if g.now.Sub(in.failingSince) >= increaseTimeout {
			g.endIncrease(in, failure.New(awsapi.Describe(err), "", g.now), err)
		}
	}
	size, room := min(g.sizeAfter(in), g.size.Max), g.size.Max-g.size.Desired
	for _, other := range g.increases {
		room -= other.launching
	}
	switch {
	case in.accepted > g.size.Max:
		err := Errorf(ErrRefused, "the maximum of %s fell to %d while the increase was waiting", g.current.Name, g.size.Max)
		g.endIncrease(in, failure.New(err.Error(), "", g.now), err)
	case in.synchronous && room <= 0:
		in.synchronous = false // The group has filled up meanwhile, unless the read is stale.
	case !in.synchronous && size <= g.size.Desired && g.pendingDecrease > 0 && !g.unsettled():
		g.log.Info("increased size with capacity that AWS was still launching")
		g.pendingDecrease, g.placeholders.asked = g.size.Desired-size, g.now
		g.endIncrease(in, nil, nil)
	case g.increaseIsDoubtful(in) && g.mustFenceFirst(false, failed):
	case in.synchronous:
		g.launch(in, room)
	default:
		in.written = size
		settles := max(0, g.pendingDecrease-max(0, g.size.Desired-size))
		g.setDesired(max(g.desired.value, g.size.Units(size)), settles, "increased size", failed, func() { g.endIncrease(in, nil, nil) })
	}
}

// endIncrease answers the request. It removes the remaining placeholders, unless they are to
// show a failure: the autoscaler may have been told of success long ago.
func (g *Group) endIncrease(in *increase, shown *failure.Failure, answer error) {
	g.increases = slices.DeleteFunc(slices.Clone(g.increases), func(other *increase) bool { return other == in })
	if shown == nil {
		g.placeholders.remove(in.missing, in.owns)
	}
	for i, open := range g.placeholders.open {
		if in.owns(open) {
			g.placeholders.open[i].Failure = shown
		}
	}
	if answer != nil {
		g.log.Warn("gave up an increase", cause(answer))
	}
	if answer == nil && in.synchronous {
		g.accept(in.request)
	} else {
		g.reply(answer, in.request)
	}
}
