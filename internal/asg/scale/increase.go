package scale

import (
	"cmp"
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/failure"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// increaseTimeout is how long an increase is tried while AWS fails its writes.
const increaseTimeout = time.Minute

// increase is what the autoscaler has added to the target and AWS has yet to take. It
// is part of our belief at once, so that a request can succeed before its deadline
// however long the write has to wait, and a repeat of the write adds nothing.
type increase struct {
	// Of its nodes, raised are more desired capacity. The rest were still to be given up.
	nodes, raised int
	// failingSince starts afresh when the autoscaler adds more.
	failingSince time.Time
}

// base is the size that an increase adds to. Surplus that the owner makes AWS keep would
// swallow it. A fence's surplus is left out: it is either new nodes or about to go.
func (g *Group) base() int {
	kept := g.size.Protected
	if g.ownerSuspendedFirst() {
		kept = g.size.Filled
	}
	return max(g.size.Desired-g.pendingDecrease, kept)
}

func (g *Group) acceptIncrease(r *Request) {
	n, err := g.resizable(r.NodeGroup)
	total := g.base() + g.placeholders.outside() + r.Delta
	// A launch comes on top of any surplus, and of desired capacity before any pending decrease.
	afterLaunch := max(g.size.Desired, g.size.Kept) + g.placeholders.outside() + r.Delta
	synchronous := g.launchMode().Synchronous && g.size.Units(afterLaunch) <= g.current.Max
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
	case synchronous:
		g.acceptLaunch(r, n)
	default:
		g.grow(r, r.Delta)
	}
	if err != nil {
		g.reply(err, r)
	}
	g.work.retryAt = time.Time{}
}

// grow adds to the target by way of desired capacity.
func (g *Group) grow(r *Request, nodes int) {
	size := min(g.base()+nodes, g.size.Max)
	raised := max(0, size-g.size.Desired)
	// A pending decrease may cover it, unless a lowering that got no answer has settled that.
	covered := raised == 0 && nodes <= g.pendingDecrease && !g.unsettled()
	g.pendingDecrease = max(0, g.size.Desired-size)
	g.placeholders.asked = g.now
	if !covered {
		g.desired.change(max(g.desired.value, g.size.Units(size)), g.now)
		g.increase = increase{nodes: g.increase.nodes + nodes, raised: g.increase.raised + raised}
	}
	g.accept(r)
}

// The write is absolute, so it is a decrease if desired capacity is higher than we believe.
func (g *Group) raiseIsDoubtful() bool { return g.inDoubt() || g.desired.value < g.desired.atMost }

// raiseIsDue waits for launches in flight, whose effect the write would undo.
func (g *Group) raiseIsDue() bool {
	return (g.increase.nodes > 0 || g.writes.mustResend) && g.writes.inFlight == 0 && (!g.raiseIsDoubtful() || g.mayFence())
}

// raise writes what we believe: after an increase, or a call whose effect is unknown.
func (g *Group) raise() {
	switch {
	case g.increase.nodes > 0 && (g.desired.value > g.current.Max || g.size.Held != ""):
		g.undoIncrease(Errorf(ErrRefused, "%s can no longer grow that far", g.current.Name))
	case g.launches.sample != "":
		g.judgeLaunch()
	case g.raiseIsDoubtful() && g.mustFence():
		g.raiseFence(false, g.raiseFailed)
	case g.increase.nodes > 0:
		g.setDesired(g.desired.value, 0, "increased size", g.raiseFailed)
	default:
		g.setDesired(g.desired.value, 0, "confirmed desired capacity", g.dropRefused)
	}
}

func (g *Group) raiseFailed(err error) {
	if in := &g.increase; err != nil && in.nodes > 0 && g.isHopeless(&in.failingSince, err) {
		g.undoIncrease(err)
	}
}

// isHopeless notes a failure, and reports whether it is time to give up.
func (g *Group) isHopeless(failingSince *time.Time, err error) bool {
	*failingSince = cmp.Or(*failingSince, g.now)
	return awsapi.Refused(err) || g.now.Sub(*failingSince) >= increaseTimeout
}

// undoIncrease takes back what AWS lacks. If the autoscaler has been told of success
// already, it learns of the failure from placeholders.
func (g *Group) undoIncrease(err error) {
	in := g.increase
	g.increase = increase{}
	if g.read.Desired == g.desired.value {
		return // Only the answer was lost.
	}
	g.log.Warn("gave up an increase", cause(err))
	g.desired.change(max(0, g.desired.value-g.size.Units(in.raised)), g.now)
	g.pendingDecrease += in.nodes - in.raised
	if len(g.accepted) == 0 {
		g.addPlaceholders(in.nodes, g.current.Zones, placeholder{Outside: g.newID(), Failure: failure.New(awsapi.Describe(err), "", g.now)})
	}
	g.reply(err, g.accepted...)
}
