// Package model_test runs random histories of two replicas against an AWS that
// misbehaves in every way that the guarantees allow for.
package model_test

import (
	"context"
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/asgprovider/asg-provider/internal/asg"
)

var (
	histories = flag.Uint64("histories", 1000, "how many random histories to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
	tolerated = flag.Int("failures", 3, "how many failing histories end the run")
)

func TestRandomHistoriesKeepThePromises(t *testing.T) {
	failures := 0
	for seed := *firstSeed; seed < *firstSeed+*histories && failures < *tolerated; seed++ {
		if h := runHistory(t, seed, defect{}); len(h.violations) > 0 {
			failures++
			t.Errorf("-seed=%d -histories=1: %s\n%s", seed, strings.Join(h.violations, "; "), h.transcript())
		}
	}
}

// defect breaks the provider in one way.
type defect struct {
	cloud   func(asg.Cloud) asg.Cloud
	manager func(writer) writer
}

// writer is the writes of asg.Manager.
type writer interface {
	Increase(ctx context.Context, id string, delta int) error
	Decrease(ctx context.Context, id string, delta int) error
	Delete(ctx context.Context, id string, nodes []asg.NodeRef) error
}

type (
	noFence         struct{ asg.Cloud }
	neverLifted     struct{ asg.Cloud }
	doubleDecrement struct{ asg.Cloud }
	noIncrease      struct{ writer }
	noDecrease      struct{ writer }
	noDelete        struct{ writer }
)

func (noFence) Suspend(context.Context, string, string) error        { return nil }
func (neverLifted) Resume(context.Context, string, string) error     { return nil }
func (noIncrease) Increase(context.Context, string, int) error       { return nil }
func (noDecrease) Decrease(context.Context, string, int) error       { return nil }
func (noDelete) Delete(context.Context, string, []asg.NodeRef) error { return nil }

func (d doubleDecrement) Terminate(ctx context.Context, group string, ids []string, decrement bool) error {
	_ = d.Cloud.Terminate(ctx, group, ids, decrement)
	return d.Cloud.Terminate(ctx, group, ids, decrement)
}

func TestTheModelCatchesEachDefect(t *testing.T) {
	for name, c := range map[string]struct {
		defect
		violation string
	}{
		"no fence":             {defect{cloud: func(c asg.Cloud) asg.Cloud { return noFence{c} }}, "AWS ended"},
		"a fence never lifted": {defect{cloud: func(c asg.Cloud) asg.Cloud { return neverLifted{c} }}, "suspended processes"},
		"a double decrement":   {defect{cloud: func(c asg.Cloud) asg.Cloud { return doubleDecrement{c} }}, "decremented again"},
		"a no-op increase":     {defect{manager: func(w writer) writer { return noIncrease{w} }}, "an increase"},
		"a no-op decrease":     {defect{manager: func(w writer) writer { return noDecrease{w} }}, "a decrease"},
		"a no-op delete":       {defect{manager: func(w writer) writer { return noDelete{w} }}, "was deleted"},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := uint64(1); seed <= 100; seed++ {
				h := runHistory(t, seed, c.defect)
				if i := slices.IndexFunc(h.violations, func(v string) bool { return strings.Contains(v, c.violation) }); i >= 0 {
					t.Logf("history %d: %s", seed, h.violations[i])
					return
				}
			}
			t.Error("no history showed it")
		})
	}
}
