package caps

import (
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
)

// lapse is long enough for a loop of the autoscaler's to find the group uncapped.
const lapse = 70 * time.Second

// guesses holds since when each node group has been capped for others' failures.
//
// Such a cap is only a guess: an open reservation, for one, launches in spite of
// a shortage or a quota. A group at its minimum can fail for ever, so without a
// lapse nothing would ever put the guess to the test.
type guesses map[string]time.Time

// bound ends a node group's guessed caps once they have stood for shortageMemory,
// and lets them begin again after a lapse.
func (g guesses) bound(id string, caps []nodegroup.Cap, now time.Time) []nodegroup.Cap {
	if len(caps) == 0 {
		delete(g, id)
		return nil
	}
	if now.Sub(g[id]) >= shortageMemory+lapse {
		g[id] = now
	}
	end := g[id].Add(shortageMemory)
	if !now.Before(end) {
		return nil
	}
	for i := range caps {
		if caps[i].Until.After(end) {
			caps[i].Until = end
		}
	}
	return caps
}
