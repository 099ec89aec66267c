package scale

import (
	"slices"
	"time"
)

// desiredCapacity is our belief about a group's desired capacity, in AWS's units.
// A read can be older than our writes and older than the read before it, so a
// value that held lately is not believed when a read shows it again.
type desiredCapacity struct {
	value int
	// atMost is higher while AWS may not have applied all that we take it to have.
	atMost int
	// former are the values that a read may still show.
	former []formerValue
	// shown says that a read has shown value, and disputed that the last did not.
	shown, disputed bool
	// obscuredUntil is how long reads may show a value that AWS held without our knowing.
	obscuredUntil time.Time
}

type formerValue struct {
	value int
	until time.Time
}

// set records a value that we write outright.
func (d *desiredCapacity) set(to int, now time.Time) {
	d.mayShow(d.value, now)
	d.value = to
	d.atMost = max(d.atMost, to)
	d.shown = false
}

// change records a value that we only infer, from a decrement, a launch or a read.
func (d *desiredCapacity) change(to int, now time.Time) {
	d.set(to, now)
	d.obscure(now)
}

// obscure notes that AWS may hold some other value. That can stay unseen for twice the
// longest lag, and go on showing for one more after a write has replaced it.
func (d *desiredCapacity) obscure(now time.Time) { d.obscuredUntil = now.Add(3 * MaxReadLag) }

// mayShow notes a value that reads may show for a while, and that is not to be believed.
func (d *desiredCapacity) mayShow(value int, now time.Time) {
	d.former, d.atMost = append(d.former, formerValue{value, now}), max(d.atMost, value)
}

// observe takes in a read, and reports whether someone else has changed the value.
// shared says that another process may be writing too.
func (d *desiredCapacity) observe(read int, began, now time.Time, shared bool) (changed bool) {
	// A write is remembered until a read shows it. If none does for twice the
	// longest lag, someone has undone it.
	memory := 2 * MaxReadLag
	if d.shown = d.shown || read == d.value; d.shown {
		memory = MaxReadLag
	}
	d.former = slices.DeleteFunc(d.former, func(f formerValue) bool { return began.Sub(f.until) > memory })
	// Believing a lower value that is stale could cost nodes, and doubting it costs only time.
	mayBeStale := read < d.value && (shared || began.Before(d.obscuredUntil))
	d.disputed = read != d.value && slices.ContainsFunc(d.former, func(f formerValue) bool {
		return read == f.value || mayBeStale && began.Sub(f.until) <= MaxReadLag
	})
	if read == d.value && !slices.ContainsFunc(d.former, func(f formerValue) bool { return f.value == read }) {
		d.atMost = read
	}
	if read == d.value || d.disputed {
		return false
	}
	d.change(read, now)
	d.shown = true
	if !shared {
		d.atMost = read
	}
	return true
}
