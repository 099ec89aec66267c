package asg

import (
	"context"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// syncLimits writes the limits given with --nodes to the groups that differ.
func (m *Manager) syncLimits(ctx context.Context, groups []*group) {
	if !m.config.SyncSizeLimits || m.config.ReadOnly {
		return
	}
	var tasks errgroup.Group
	tasks.SetLimit(parallelCalls)
	for _, g := range groups {
		asked, named := m.config.Selector.Named[g.name]
		if !named {
			continue
		}
		if _, differ := limitsToWrite(g.latest(), asked); !differ || g.denied(actionUpdateGroup) {
			continue
		}
		tasks.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, writeTimeout)
			defer cancel()
			if err := g.inTurn(ctx, func() error { return g.writeLimits(ctx, asked) }); err != nil {
				g.log.Warn("cannot write size limits", zap.String("error", awsapi.Describe(err)))
			}
			return nil
		})
	}
	_ = tasks.Wait() // Each task logs its own failure.
}

// limitsToWrite is the asked-for range in AWS's units. The maximum stops short
// of what the group has, since AWS would terminate the excess.
func limitsToWrite(g *awsapi.Group, asked Limits) (limits Limits, differ bool) {
	s := measure(g)
	limits = Limits{s.units(asked.Min), s.units(asked.Max)}
	if limits.Max < g.Max {
		limits.Max = min(g.Max, max(limits.Max, s.units(s.target), s.units(s.filled)))
	}
	return limits, s.held == "" && limits != Limits{g.Min, g.Max}
}

func (g *group) writeLimits(ctx context.Context, asked Limits) error {
	current, err := g.readForWrite(ctx, toSetSize)
	if err != nil {
		return err
	}
	limits, differ := limitsToWrite(current, asked)
	if !differ {
		return nil
	}
	err = g.cloud.SetLimits(ctx, g.name, limits.Min, limits.Max)
	if g.noteDenial(actionUpdateGroup, err); err != nil {
		return err
	}
	g.log.Info("set size limits", zap.Ints("from", []int{current.Min, current.Max}), zap.Ints("to", []int{limits.Min, limits.Max}))
	g.update(func() {
		changed := *g.aws
		changed.Min, changed.Max = limits.Min, limits.Max
		g.aws = &changed
		if changed.Desired < limits.Min {
			g.apply(write{from: changed.Desired, to: limits.Min})
		}
	})
	return nil
}
