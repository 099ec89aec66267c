package grouptags

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/outdated"
	"github.com/asgprovider/asg-provider/internal/pricing"
	"github.com/asgprovider/asg-provider/internal/window"
)

// settingKeys are the provider's own tags that a group's owner may set.
var settingKeys = []string{
	nodegroup.SynchronousLaunchTag,
	nodegroup.SplitZonesTag,
	outdated.ReplaceTag,
	outdated.MaxAgeTag,
	window.Tag,
	pricing.Tag,
	move.Tag,
	move.ExtraNodesTag,
	move.TimeoutTag,
}

// slipDistance is the most letters by which a slip in the prefix is recognised.
const slipDistance = 3

// Mistaken reports whether a key was meant for this provider but is none that it
// reads, and gives the nearest that is.
func Mistaken(key string) (nearest string, mistaken bool) {
	key = strings.ToLower(strings.TrimSpace(key))
	if slices.Contains(settingKeys, key) || key == move.RecordTag || strings.HasPrefix(key, awsapi.OwnTagPrefix+"fence") {
		return "", false
	}
	distance := func(known string) int { return levenshtein.ComputeDistance(key, known) }
	nearest = slices.MinFunc(settingKeys, func(a, b string) int { return distance(a) - distance(b) })
	return nearest, strings.HasPrefix(key, awsapi.OwnTagPrefix) || distance(nearest) <= slipDistance
}
