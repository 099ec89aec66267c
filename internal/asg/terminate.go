package asg

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// terminationPlan is the instances to end in one round.
type terminationPlan struct {
	size     size
	listed   map[string]awsapi.Instance
	ids      []string
	includes map[string]bool
	// surplus is how many instances AWS keeps above desired capacity. They fill
	// none of it, so ending that many takes no decrement.
	surplus int
}

func newTerminationPlan(g *awsapi.Group, s size) terminationPlan {
	return terminationPlan{size: s, listed: instancesByID(g), includes: map[string]bool{}, surplus: max(0, s.kept-s.target)}
}

func (p *terminationPlan) room() int {
	return max(0, p.size.target+p.surplus-p.size.Min-len(p.ids))
}

func (p *terminationPlan) add(ids []string) {
	p.ids = append(p.ids, ids...)
	for _, id := range ids {
		p.includes[id] = true
	}
}

type terminationCall struct {
	ids       []string
	decrement bool
	err       error
}

func (p *terminationPlan) calls(batched bool) []terminationCall {
	perCall := 1
	if batched {
		perCall = awsapi.MaxTerminateBatch
	}
	var calls []terminationCall
	free := min(p.surplus, len(p.ids))
	for ids := range slices.Chunk(p.ids[:free], perCall) {
		calls = append(calls, terminationCall{ids: ids})
	}
	for ids := range slices.Chunk(p.ids[free:], perCall) {
		calls = append(calls, terminationCall{ids: ids, decrement: true})
	}
	return calls
}

type terminationFailure struct {
	err error
	// worthRetrying is set where a fresh read may show how to go on.
	worthRetrying bool
}

// terminate makes the plan's calls, in a turn, and says which instances failed.
func (g *group) terminate(ctx context.Context, plan terminationPlan, batched bool) map[string]terminationFailure {
	calls := plan.calls(batched)
	if len(calls) == 0 {
		return nil
	}
	var tasks errgroup.Group
	tasks.SetLimit(parallelCalls)
	for i := range calls {
		tasks.Go(func() error {
			calls[i].err = g.cloud.Terminate(ctx, g.name, calls[i].ids, calls[i].decrement)
			return nil
		})
	}
	_ = tasks.Wait() // Each call keeps its own error.

	failures := map[string]terminationFailure{}
	g.update(func() {
		var ended, doubtful []string
		var decrements, doubtfulDecrements int
		for _, call := range calls {
			cost := 0
			if call.decrement {
				cost = len(call.ids)
			}
			kind, batch := awsapi.KindOf(call.err), len(call.ids) > 1
			switch {
			case kind == awsapi.OK:
				ended, decrements = append(ended, call.ids...), decrements+cost
				continue
			case !batch && awsapi.InstanceGone(call.err):
				ended = append(ended, call.ids...)
				continue
			case kind == awsapi.Uncertain:
				doubtful, doubtfulDecrements = append(doubtful, call.ids...), doubtfulDecrements+cost
			}
			if batch && kind != awsapi.Throttled && !awsapi.InstanceGone(call.err) {
				// The endpoint may not know batches at all.
				g.deniedAt[actionBatchTerminate] = time.Now()
			}
			for _, id := range call.ids {
				failures[id] = terminationFailure{call.err, kind == awsapi.Uncertain || batch && kind != awsapi.Throttled}
			}
		}
		if desired := g.aws.Desired; len(ended) > 0 {
			g.apply(write{from: desired, to: desired - plan.size.units(decrements), terminated: ended})
			g.log.Info("terminated instances", zap.Int("from", plan.size.target), zap.Int("to", plan.size.target-decrements), zap.Strings("instances", ended))
		}
		if desired := g.aws.Desired; len(doubtful) > 0 {
			g.journal.doubt = &write{at: time.Now(), from: desired, to: desired - plan.size.units(doubtfulDecrements), terminated: doubtful}
			g.log.Warn("no clear answer to a termination; reading the group to learn its outcome", zap.Strings("instances", doubtful))
		}
	})
	return failures
}
