// Package awssim is a stateful stand-in for the parts of AWS that the provider
// uses. The real SDK reaches it over HTTP in the demo, tests and benchmarks.
//
// It has no goroutines: whatever was due happens when the state is next
// touched. That lets it run under testing/synctest.
package awssim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/aws/smithy-go"
)

// Region is the only Region that is simulated.
const Region = "us-east-1"

// Sim is one AWS account. It is safe for concurrent use.
type Sim struct {
	mu       sync.Mutex
	now      time.Time // The time of the event or call in progress.
	events   []event
	serial   int
	groups   map[string]*group
	launches map[string]*launchRecord
	// AWS ended victims as surplus, and rebalanced to even out zones.
	victims, rebalanced []Victim
	inventory

	settings Settings
	calls    map[string]int
}

// Settings are the account-wide conditions. The zero value is an AWS that
// answers at once, truthfully and to everyone.
type Settings struct {
	// Latency is each call's round trip; the call takes effect half way.
	Latency time.Duration
	// Allowed lists the permitted IAM actions. Nil allows all.
	Allowed []string
	// Intercept is asked about each call, by IAM action, before it takes effect.
	// It may use the simulator's other methods.
	Intercept func(action string) Fault
	// ReadLag says how far in the past a read of groups or activities looks, up
	// to MaxReadLag.
	ReadLag func() time.Duration
	// ClockSkew is how far AWS's clock is ahead of ours.
	ClockSkew time.Duration
	// CreatedTiming is the pace of groups that are created over HTTP.
	CreatedTiming Timing
	// PageSize shortens pages of groups.
	PageSize int
	// EC2PageSize shortens EC2's pages. With TruncateTemplates, the first page of
	// launch templates claims to be the last, as it does in moto.
	EC2PageSize       int
	TruncateTemplates bool
	// NoBatchTerminate rejects the form of termination that takes several ids.
	NoBatchTerminate bool
	// LaunchRaises and LaunchIgnoresMax choose between readings of
	// LaunchInstances that AWS's documents leave open.
	LaunchRaises     LaunchEffect
	LaunchIgnoresMax bool
	// LaunchAnswersEarly makes a launch that takes over a second answer with its
	// token alone. LaunchLacks is an IAM action that it reports as denied.
	LaunchAnswersEarly bool
	LaunchLacks        string
	// LaunchNeedsPassRole asks a caller that has a policy for iam:PassRole, if the
	// launch template has an instance profile.
	LaunchNeedsPassRole bool
	// WhileSuspended is what termination by id does while Terminate is suspended.
	WhileSuspended SuspendedTermination
	// CountsUnwantedLaunches lets a launch that was in flight when desired capacity fell
	// serve a later increase. Without it, AWS launches again and both land.
	CountsUnwantedLaunches bool
	// ScaleInWaitsAfresh gives each new surplus the whole of Timing.ScaleIn. Without it, a
	// scale-in that an earlier surplus set off takes whatever it finds.
	ScaleInWaitsAfresh bool
	// RaiseKeepsRetryDelay stops a higher desired capacity from cutting short the
	// pause after a failed launch.
	RaiseKeepsRetryDelay bool
	// EndlessPages names a group whose activities, like any listing of it by name
	// alone, always come with the same token for a next page.
	EndlessPages string
	// OnCapacityRequest hears of each raise of desired capacity and each synchronous
	// launch. It must not use the simulator.
	OnCapacityRequest func(group string)
	// HideGroups is asked at each listing of groups whether it comes back empty.
	HideGroups func() bool
}

// SuspendedTermination is a reading of something that AWS does not document.
type SuspendedTermination int

// The first is the one that users report.
const (
	TerminationWorks SuspendedTermination = iota
	// TerminationWaits lowers desired capacity at once, and ends the instance
	// when the process is resumed.
	TerminationWaits
	TerminationRefused
)

// Fault is what goes wrong with one call.
type Fault struct {
	// Before fails the call with no effect; After fails it once it has had one.
	Before, After *Error
	// ReplyDelay holds the reply back.
	ReplyDelay time.Duration
	// AppliedAfter makes the call take effect that much later, and never answer.
	AppliedAfter time.Duration
}

// Error is an AWS error reply.
type Error struct {
	Status        int
	Code, Message string
}

// Throttled is Auto Scaling's answer to too many requests.
func Throttled() *Error { return &Error{http.StatusBadRequest, "Throttling", "Rate exceeded"} }

// Unavailable is a server-side failure.
func Unavailable() *Error {
	return &Error{http.StatusServiceUnavailable, "ServiceUnavailable", "The service is unavailable"}
}

func invalid(format string, args ...any) error {
	return &Error{http.StatusBadRequest, "ValidationError", fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// ErrorCode implements smithy.APIError.
func (e *Error) ErrorCode() string { return e.Code }

// ErrorMessage implements smithy.APIError.
func (e *Error) ErrorMessage() string { return e.Message }

// ErrorFault implements smithy.APIError.
func (e *Error) ErrorFault() smithy.ErrorFault { return smithy.FaultUnknown }

// HTTPStatusCode is the status that the reply carries.
func (e *Error) HTTPStatusCode() int { return e.Status }

// New returns an account with no groups, and the stock images and instance types.
func New() *Sim {
	return &Sim{groups: map[string]*group{}, launches: map[string]*launchRecord{}, calls: map[string]int{}, inventory: newInventory()}
}

// Configure changes the account-wide conditions.
func (s *Sim) Configure(change func(*Settings)) {
	defer s.enter()()
	change(&s.settings)
}

func (s *Sim) noteCapacityRequest(g *group) {
	if s.settings.OnCapacityRequest != nil {
		s.settings.OnCapacityRequest(g.Name)
	}
}

func (s *Sim) currentSettings() Settings {
	defer s.enter()()
	return s.settings
}

// Calls counts the requests so far, by IAM action.
func (s *Sim) Calls() map[string]int {
	defer s.enter()()
	return maps.Clone(s.calls)
}

// call runs one request: counted, delayed, authorised and perhaps sabotaged.
// apply runs with the state locked.
func (s *Sim) call(ctx context.Context, action string, apply func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	s.calls[action]++
	settings := s.settings
	s.mu.Unlock()

	// A request on its way arrives even if its sender gives up.
	time.Sleep(settings.Latency / 2)
	var fault Fault
	lacking := s.lacks(ctx, action)
	if settings.Allowed != nil && !slices.Contains(settings.Allowed, action) {
		lacking = action
	}
	if lacking != "" {
		fault.Before = &Error{http.StatusForbidden, "AccessDenied", "The role is not authorized to perform: " + lacking}
	} else if settings.Intercept != nil {
		fault = settings.Intercept(action)
	}
	if fault.AppliedAfter > 0 {
		leave := s.enter()
		s.schedule(fault.AppliedAfter, func() { _ = apply() })
		leave()
		<-ctx.Done()
		return ctx.Err()
	}
	var err error
	if fault.Before != nil {
		err = fault.Before
	} else {
		leave := s.enter()
		err = apply()
		leave()
	}
	if fault.After != nil {
		err = fault.After
	}
	return cmp.Or(pause(ctx, settings.Latency/2+fault.ReplyDelay), err)
}

// pause makes no timer that is already due. Under synctest and the race detector,
// one can crash the runtime.
func pause(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

type event struct {
	at  time.Time
	run func()
}

// enter locks the state and brings it up to date. Its result unlocks it.
func (s *Sim) enter() (leave func()) {
	s.mu.Lock()
	now := time.Now()
	for len(s.events) > 0 && !s.events[0].at.After(now) {
		next := s.events[0]
		s.events = s.events[1:]
		s.now = next.at
		next.run()
	}
	s.now = now
	return s.mu.Unlock
}

// later schedules a change to a group, after which the group reacts to it.
func (s *Sim) later(g *group, delay time.Duration, change func()) {
	s.schedule(delay, func() {
		s.remember(g)
		change()
		s.react(g)
	})
}

func (s *Sim) schedule(delay time.Duration, run func()) {
	at := s.now.Add(delay)
	position := sort.Search(len(s.events), func(i int) bool { return s.events[i].at.After(at) })
	s.events = slices.Insert(s.events, position, event{at, run})
}

// readMoment is the time whose state a read shows.
func (s *Sim) readMoment() time.Time {
	if s.settings.ReadLag == nil {
		return s.now
	}
	return s.now.Add(-s.settings.ReadLag())
}

// newID makes an id of 17 hex digits that looks random but is repeatable.
func (s *Sim) newID(prefix string) string {
	s.serial++
	return fmt.Sprintf("%s-0%016x", prefix, uint64(s.serial)*0x9e3779b97f4a7c15)
}
