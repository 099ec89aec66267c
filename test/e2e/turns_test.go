//go:build e2e

package e2e_test

import (
	"cmp"
	"flag"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/test/kube"
)

var stacksAtOnce = flag.Int("stacks", 4, "how many scenarios run at once, if -parallel allows so many")

// turns admits scenarios longest first, which -parallel cannot do.
var turns struct {
	sync.Mutex
	running int
	waiting []time.Duration
}

// awaitTurn returns when the scenario may start.
func awaitTurn(t *testing.T, takes time.Duration) {
	turns.Lock()
	turns.waiting = append(turns.waiting, takes)
	slices.SortFunc(turns.waiting, func(a, b time.Duration) int { return cmp.Compare(b, a) })
	turns.Unlock()
	for admitted := false; !admitted; {
		time.Sleep(time.Second) // The first pause lets all scenarios join the queue.
		turns.Lock()
		if admitted = turns.running < *stacksAtOnce && turns.waiting[0] == takes; admitted {
			turns.running++
			turns.waiting = turns.waiting[1:]
		}
		turns.Unlock()
	}
	began := time.Now()
	t.Cleanup(func() {
		t.Logf("ran for %s", time.Since(began).Round(time.Second))
		turns.Lock()
		defer turns.Unlock()
		turns.running--
	})
}

// booting keeps control planes, which need a core each while they start, from starving running scenarios.
var booting sync.Mutex

func startCluster(t *testing.T) *kube.Cluster {
	booting.Lock()
	defer booting.Unlock()
	return kube.Start(t, kube.Options{Scheduler: true})
}
