package awssim

import (
	"cmp"
	"time"
)

// AtOnce is the delay for a step that takes no time. Zero means AWS's own pace.
const AtOnce = time.Nanosecond

// Timing is how long each of Auto Scaling's steps takes. A zero field has the
// value that published activity records show.
type Timing struct {
	// Decision passes between a change to the group and AWS acting on it.
	Decision time.Duration
	// Launch is how long an attempt is in flight. Nothing shows it meanwhile,
	// and it lands even if desired capacity has fallen.
	Launch time.Duration
	// NextZone runs from a failure in one zone to the outcome in the next, and
	// Retry from a failure in the last zone to the next outcome.
	NextZone, Retry time.Duration
	// Boot is the time in Pending, and Shutdown the time in Terminating.
	Boot, Shutdown time.Duration
	// ScaleIn passes before AWS itself ends surplus instances.
	ScaleIn time.Duration
	// Rebalance passes before each launch that evens out zones. No record shows it, so
	// its minute is a guess.
	Rebalance time.Duration
}

// doomedFor is how long an instance that dies while pending is listed.
const doomedFor = 4 * time.Second

// Brisk is a pace for people who are watching, not for tests.
func Brisk() Timing {
	return Timing{Decision: AtOnce, Launch: time.Second, NextZone: time.Second, Retry: 10 * time.Second, Boot: 3 * time.Second, Shutdown: 2 * time.Second}
}

func (t Timing) orRecorded() Timing {
	return Timing{
		Decision: cmp.Or(t.Decision, 5*time.Second), Launch: cmp.Or(t.Launch, 3*time.Second),
		NextZone: cmp.Or(t.NextZone, 9*time.Second), Retry: cmp.Or(t.Retry, time.Minute),
		Boot: cmp.Or(t.Boot, 6*time.Second), Shutdown: cmp.Or(t.Shutdown, 10*time.Second),
		ScaleIn: cmp.Or(t.ScaleIn, 3*time.Second), Rebalance: cmp.Or(t.Rebalance, time.Minute),
	}
}
