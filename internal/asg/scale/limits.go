package scale

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// limitsRetry is the pause after AWS has refused the limits.
const limitsRetry = 10 * time.Minute

// limitsState follows the writing of --nodes to the group.
type limitsState struct {
	written              capacity.Limits
	writtenAt, notBefore time.Time
	refused              bool
}

// wantedLimits is the asked-for range in AWS's units. AWS would terminate what
// lies above a lower maximum, and no fence could take that in. So the maximum
// stops short of what the group has, and falls only when that is certain.
func (g *Group) wantedLimits() capacity.Limits {
	wanted := capacity.Limits{Min: g.size.Units(g.config.Limits.Min), Max: g.size.Units(g.config.Limits.Max)}
	if wanted.Max >= g.current.Max {
		return wanted
	}
	if g.fence != nil || g.fences.foreign != nil || g.unsettled() || g.writes.inFlight > 0 || !g.reached(g.born.Add(unseenWrite)) {
		return capacity.Limits{Min: wanted.Min, Max: g.current.Max}
	}
	wanted.Max = min(g.current.Max, max(wanted.Max, g.desired.atMost, g.size.Units(g.size.Filled)))
	return wanted
}

func (g *Group) limitsAreDue() bool {
	return g.config.SyncLimits && g.config.Limits != nil && g.retired == "" && g.size.Held == "" &&
		g.wantedLimits() != capacity.Limits{Min: g.current.Min, Max: g.current.Max} && g.reached(g.limits.notBefore)
}

func (g *Group) writeLimits() {
	from, to := []int{g.current.Min, g.current.Max}, g.wantedLimits()
	g.work.fresh = false
	g.call(fmt.Sprint("set limits to ", to.Min, ":", to.Max), func(ctx context.Context, cloud Cloud, name string) error {
		return cloud.SetLimits(ctx, name, to.Min, to.Max)
	}, func(err error) {
		if g.limits.refused = awsapi.Refused(err); g.limits.refused {
			g.limits.notBefore = g.now.Add(limitsRetry)
		}
		if err != nil {
			g.pause("write size limits", err, nil)
			return
		}
		g.log.Info("set size limits", zap.Ints("from", from), zap.Ints("to", []int{to.Min, to.Max}))
		g.limits.written = to
		g.limits.writtenAt = g.now
		if g.desired.value < to.Min {
			g.desired.change(to.Min, g.now)
		}
	})
}
