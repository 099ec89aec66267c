// Package scale holds the rules by which one group is resized, as a state
// machine with no locks, goroutines, clock or network. Events go in through
// Step, and the caller carries out the effects that come back.
//
// The rules keep one promise: AWS never chooses an instance in service to end
// because of a write of ours. A write that might leave more instances than
// desired capacity is doubtful, and goes behind the fence.
package scale

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/failure"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// Config is what stays the same for the life of a Group.
type Config struct {
	// Epoch is random. It keeps this state's ids and nonces apart from all others.
	Epoch string
	// ReadOnly makes no write, and NoWatch no read beyond those it is given.
	ReadOnly, NoWatch bool
	// Limits are those of --nodes, or nil. SyncLimits writes them to AWS.
	Limits     *capacity.Limits
	SyncLimits bool
	Mode       nodegroup.LaunchMode
	// StuckAfter is when a pending instance becomes worth an operator's attention.
	StuckAfter time.Duration
	// Disowns says why a group is not ours to change, or "" if it is.
	Disowns func(*awsapi.Group) string
}

// Group is all that is known and intended about one Auto Scaling group.
type Group struct {
	config Config
	log    *zap.Logger
	born   time.Time
	serial int

	// These belong to the step in progress.
	now     time.Time
	facts   Facts
	effects Effects

	// read is the latest answer from AWS, to a request sent at readAt. current is
	// the same with what we know better, and size is its measure.
	read, current *awsapi.Group
	readAt        time.Time
	size          capacity.Size
	desired       desiredCapacity
	instances     roster
	// retired says why the group is no longer managed, or is "".
	retired string

	// AWS has yet to be told of increase, and of the nodes in pendingDecrease.
	increase        increase
	pendingDecrease int
	placeholders    placeholders
	// requests wait to be served. accepted ones show already, and are answered when
	// AWS has caught up with them or cannot for now.
	requests, accepted []*Request

	work     progress
	writes   writeHistory
	launches launchState
	limits   limitsState
	watch    watchState
	// fence is nil unless this process has one up.
	fence  *fence
	fences fenceHistory
}

// Event is something that has happened to a group.
type Event func(*Group)

// Tick is the passing of time.
func Tick(*Group) {}

// Facts is what the autoscaler has shown this process, as of one step.
type Facts struct {
	Contact
	// PendingNodes are the instances that have a Node though AWS lists them as pending.
	PendingNodes []string
}

// Effects is what the caller of Step must do.
type Effects struct {
	// Calls are to be made at once, and each answered.
	Calls []Call
	// Notify holds news for those who wait, to be given once readers can see the step.
	Notify []func()
	// Turn asks for leave to do background work, and Reread for a read of the group.
	Turn, Reread bool
	// WakeAt, unless zero, asks for a Tick. It replaces the one before.
	WakeAt time.Time
}

// New returns the state of a group that has not been read. Its first event must be Listed.
func New(config Config, log *zap.Logger, now time.Time) *Group {
	return &Group{
		config: config, log: log, born: now, instances: newRoster(), writes: writeHistory{unanswered: map[string]time.Time{}},
		// The commonest reason starts at zero, so that rate() sees its first rise.
		watch: watchState{attempts: failure.Launches{}, failures: map[failure.Reason]int{failure.Capacity: 0}},
	}
}

// Step applies one event and says what to do next.
func (g *Group) Step(event Event, now time.Time, facts Facts) Effects {
	g.now = now
	g.facts = facts
	g.effects = Effects{}
	event(g)
	g.settleDisplacement()
	g.recount()
	if g.fence != nil {
		g.fence.age(now)
	}
	g.advance()
	g.answerAccepted()
	g.planWatch()
	g.planWake()
	return g.effects
}

// isPendingNode reports whether the instance has a Node that AWS does not yet count as in service.
func (g *Group) isPendingNode(instance awsapi.Instance) bool {
	return capacity.PhaseOf(instance.State) == capacity.Starting && slices.Contains(g.facts.PendingNodes, instance.ID)
}

func (g *Group) isGrowing() bool { return g.increase.nodes > 0 || len(g.launches.active) > 0 }

// newID is unique among all states of all processes.
func (g *Group) newID() string {
	g.serial++
	return g.config.Epoch + "-" + strconv.Itoa(g.serial)
}

// Status is what the caller of Step may want to know beyond the node groups.
type Status struct {
	// Busy is set while a write is under way or due, and Fenced while this process
	// has a fence to finish.
	Busy, Fenced bool
	Obstacle     nodegroup.FenceObstacle
	// These are running totals.
	Failures       map[failure.Reason]int
	UnfencedWrites int
}

// Status is as of the last step.
func (g *Group) Status() Status {
	return Status{
		Busy:   g.work.underWay() || g.writes.mustResend || g.isGrowing(),
		Fenced: g.fence != nil, Obstacle: g.fenceStatus().Obstacle,
		Failures: maps.Clone(g.watch.failures), UnfencedWrites: g.writes.unfenced,
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func cause(err error) zap.Field { return zap.String("error", awsapi.Describe(err)) }
