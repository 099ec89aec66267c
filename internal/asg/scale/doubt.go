package scale

import (
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// What is assumed of AWS, which promises none of it.
const (
	// MaxReadLag is how old the state that a read shows may be.
	MaxReadLag = 30 * time.Second
	// MaxHiddenLaunch is how long a launch may be in flight with nothing to show it.
	MaxHiddenLaunch = 25 * time.Second
	// maxLateWrite is how long after we give up on a call AWS may still apply it.
	maxLateWrite = 30 * time.Second
	// callsInFlight is how long a write takes to reach AWS after the read it is based on.
	callsInFlight = 5 * time.Second
	// unseenWrite is how long another process may act without knowing of a write.
	unseenWrite = MaxReadLag + callsInFlight
)

// leaderChange is the least time in which another autoscaler takes the lease.
const leaderChange = 15 * time.Second

// Contact says since when there has been no change of leader, and when the leader last
// called. Both are zero if nobody is in charge.
type Contact struct{ Since, Last time.Time }

// writeHistory is what our earlier writes mean for the next.
type writeHistory struct {
	// inFlight counts the writes to the group's size that have had no answer yet.
	inFlight int
	// settleAt is the latest that AWS may apply a write which it did not answer.
	settleAt time.Time
	// mustResend says that AWS's desired capacity may not be what we believe, and
	// has to be written.
	mustResend bool
	// unfenced counts the doubtful writes that had no fence.
	unfenced int
	// unanswered holds the instances whose termination may have decremented.
	unanswered map[string]time.Time
	// singlyUntil is set after AWS has failed a termination of several instances.
	singlyUntil time.Time
	// lowerAt holds a pending decrease back. So does awaitsPauseUntil, while one that
	// cannot be fenced waits for the safest moment.
	lowerAt, awaitsPauseUntil time.Time
}

// readMayPredate reports whether the last read may show the group as it was before then.
func (g *Group) readMayPredate(t time.Time) bool { return g.readAt.Sub(t) <= MaxReadLag }

func (g *Group) calledWithin(d time.Duration) bool { return g.now.Sub(g.facts.Last) <= d }

// contested reports whether another process may have made writes that the last read
// does not show: the autoscaler has only just come to us, or is known to have left.
func (g *Group) contested() bool {
	unseen := unseenWrite
	if g.launchMode().Synchronous {
		unseen += MaxHiddenLaunch
	}
	return g.facts.Since.IsZero() || g.readAt.Sub(later(g.facts.Since, g.born)) < unseen
}

// leaderMayHaveLeft is true between slow loops too. It is no change of leader, but a
// connection whose client has died can stay open, so nothing may rely on the contrary.
func (g *Group) leaderMayHaveLeft() bool { return !g.calledWithin(leaderChange) }

// unsettled reports whether a write of ours that got no answer may be missing
// from the last read.
func (g *Group) unsettled() bool { return g.readMayPredate(g.writes.settleAt) }

// inDoubt reports whether desired capacity may not be what we believe, which makes
// any write doubtful. So does coming long after the autoscaler's last call, since a
// process that it has moved to allows for no later write.
func (g *Group) inDoubt() bool {
	return g.contested() || g.unsettled() || g.writes.mustResend || !g.calledWithin(callsInFlight)
}

// beginWrite uses up the fresh read and the fence for one or more writes to the
// group's size, and reports whether they are doubtful.
func (g *Group) beginWrite(count int) (doubtful bool) {
	if g.fence != nil {
		g.fence.loweredLast = false
	}
	doubtful = g.work.fenced
	g.work.fresh = false
	g.work.fenced = false
	g.writes.inFlight += count
	return doubtful
}

// endWrite notes the outcome of one of them, and reports whether AWS may have applied it.
func (g *Group) endWrite(doubtful bool, err error) (mayApply bool) {
	g.writes.inFlight--
	switch awsapi.KindOf(err) {
	case awsapi.OK:
		g.work.retryPause = 0
	case awsapi.Uncertain:
		g.writes.settleAt = g.now.Add(maxLateWrite)
	default:
		return false
	}
	f := g.fence
	if f == nil || !doubtful && !g.unsettled() {
		return true
	}
	g.extendHold()
	f.neededUntil = f.holdUntil
	if !f.protects {
		g.writes.unfenced++
		f.since = g.now // Nothing is suspended, so nothing is overdue.
		g.watch.guardUntil = f.holdUntil
		g.watch.rereadAt = time.Time{}
	}
	return true
}
