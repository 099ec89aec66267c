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
}

type formerValue struct {
	value int
	until time.Time
}

// change records a new value, be it our write or someone else's.
func (d *desiredCapacity) change(to int, now time.Time) {
	d.mayShow(d.value, now)
	d.value = to
	d.atMost = max(d.atMost, to)
	d.shown = false
}

// mayShow notes a value that reads may show for a while, and that is not to be believed.
func (d *desiredCapacity) mayShow(value int, now time.Time) {
	d.former = append(d.former, formerValue{value, now})
	d.atMost = max(d.atMost, value)
}

// observe takes in a read, and reports whether someone else has changed the value.
// isNewer says that the read is known to be newer than our last write.
func (d *desiredCapacity) observe(read int, began, now time.Time, isNewer bool) (changed bool) {
	// A write is remembered until a read shows it. If none does for twice the
	// longest lag, someone has undone it.
	memory := 2 * MaxReadLag
	if d.shown = d.shown || read == d.value; d.shown {
		memory = MaxReadLag
	}
	d.former = slices.DeleteFunc(d.former, func(f formerValue) bool { return began.Sub(f.until) > memory })
	// A lower value may be one that held without our knowing. Believing it could
	// cost nodes, and doubting it costs only time.
	mayBeStale := read < d.value && !isNewer
	d.disputed = read != d.value && slices.ContainsFunc(d.former, func(f formerValue) bool {
		return read == f.value || mayBeStale && began.Sub(f.until) <= MaxReadLag
	})
	d.atMost = max(d.atMost, read)
	if read == d.value && !slices.ContainsFunc(d.former, func(f formerValue) bool { return f.value == read }) {
		d.atMost = read
	}
	if read == d.value || d.disputed {
		return false
	}
	d.change(read, now)
	d.atMost = read
	d.shown = true
	return true
}
