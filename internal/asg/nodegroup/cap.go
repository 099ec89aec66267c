package nodegroup

import (
	"slices"
	"time"
)

// Cap is one reason to advertise a lower maximum for a while. It changes only
// what is advertised: an increase within the real maximum is still tried.
type Cap struct {
	// Zone is that of the node group which it caps, so "" for a whole group.
	// On a whole group, a cap with a zone only keeps synchronous launches out of it.
	Zone string
	// Reason is one of a few stable words, and Message a sentence for people.
	Reason, Message string
	// Max is the size to advertise, in nodes. The target and the minimum outrank it.
	Max   int
	Until time.Time
}

// PartialLaunch is the reason for the cap that follows a launch that AWS only partly filled.
const PartialLaunch = "partial-launch"

func (c Cap) String() string {
	return "capped until " + c.Until.UTC().Format(time.RFC3339) + " because " + c.Message
}

// WithCaps is the node group with the maximum that the caps leave it. It is a copy
// if any of them lowers that.
func (n *NodeGroup) WithCaps(caps []Cap) *NodeGroup {
	capped := *n
	for _, limit := range caps {
		if size := max(limit.Max, n.Min, n.Target); limit.Zone == n.Zone && size < n.Max {
			capped.Max = min(capped.Max, size)
			capped.Caps = append(capped.Caps, limit)
		}
	}
	if capped.Max == n.Max {
		return n
	}
	return &capped
}

// OpenZones leaves out the zones to avoid, unless that is all of them.
func OpenZones(zones, avoid []string) []string {
	open := slices.DeleteFunc(slices.Clone(zones), func(zone string) bool { return slices.Contains(avoid, zone) })
	if len(open) == 0 {
		return slices.Clone(zones)
	}
	return open
}
