// Package caps lowers the advertised maximum of a node group that is known to be
// unable to launch, so that the autoscaler goes straight to one that can. The
// rules do no I/O; a Keeper feeds them and applies the result.
//
// A wrong cap keeps pods waiting, while a missing one costs only a failed launch.
// So every rule stays silent when in doubt.
package caps

import (
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// The reasons for a cap. They are values of a metric's label.
const (
	SiblingCapacity = "sibling-capacity"
	SiblingQuota    = "sibling-quota"
	SubnetFull      = "subnet-full"
	Reservation     = "reservation"
	ZonalShift      = "zonal-shift"
)

// group is a node group with what it may launch.
type group struct {
	*nodegroup.NodeGroup
	machines []templates.Machine
}

// decide gives the caps of each Auto Scaling group that has any.
func decide(groups []group, known room, standing guesses, now time.Time) map[string][]nodegroup.Cap {
	caps := map[string][]nodegroup.Cap{}
	short := recentShortages(groups, now)
	inferred, hasAlternative := map[string][]nodegroup.Cap{}, false
	for _, g := range groups {
		certain, guessed := known.caps(g, now), standing.bound(g.ID, short.caps(g), now)
		if name := g.Group.Name; len(certain)+len(guessed) > 0 {
			caps[name], inferred[name] = append(caps[name], certain...), append(inferred[name], guessed...)
		}
		hasAlternative = hasAlternative || len(guessed) == 0 && g.canGrow(certain, now)
	}
	// With nowhere else to go, a launch that will probably fail is still worth trying.
	if hasAlternative {
		for name, guessed := range inferred {
			caps[name] = append(caps[name], guessed...)
		}
	}
	return caps
}

// canGrow reports whether the autoscaler could turn to the group now.
func (g group) canGrow(caps []nodegroup.Cap, now time.Time) bool {
	full := slices.ContainsFunc(caps, func(limit nodegroup.Cap) bool { return limit.Zone == g.Zone && limit.Max <= g.Target })
	hasTemplate := len(g.machines) > 0 || g.Target > g.Shortfall()
	return !full && hasTemplate && !g.Held && g.Target < g.Max && len(failuresSince(g.NodeGroup, now.Add(-Backoff))) == 0
}
