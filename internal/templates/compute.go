package templates

import (
	"sync"
	"sync/atomic"
	"time"
)

// workFor is how much work earns a break, in which the autoscaler's calls are answered.
const workFor = 4 * time.Millisecond

var computing struct {
	sync.Mutex
	sinceBreak time.Duration
	// serving is set once a template has been asked for. Until then a break would help nobody.
	serving atomic.Bool
}

// compute runs work that never waits, one piece at a time and with breaks. Following
// the user data of hundreds of groups can take seconds. Calls must not nest.
func compute(work func()) {
	computing.Lock()
	defer computing.Unlock()
	began := time.Now()
	work()
	if !computing.serving.Load() {
		return
	}
	if computing.sinceBreak += time.Since(began); computing.sinceBreak > workFor {
		time.Sleep(computing.sinceBreak / 2)
		computing.sinceBreak = 0
	}
}
