package asg_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/discovery"
	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
)

// panicky panics in every other listing, and in all reads of one group's activities.
type panicky struct {
	asg.Cloud
	listings *atomic.Int32
}

func (p panicky) GroupsTagged(ctx context.Context, filters []awsapi.TagFilter) ([]*awsapi.Group, error) {
	if p.listings.Add(1)%2 == 0 {
		panic("in a listing")
	}
	return p.Cloud.GroupsTagged(ctx, filters)
}

func (p panicky) Activities(ctx context.Context, group string, since time.Time) ([]awsapi.Activity, error) {
	if group == "g" {
		panic("in a reply")
	}
	return p.Cloud.Activities(ctx, group, since)
}

func TestAPanicCostsOneGroupWhatARestartWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim, other := awssim.New(), short(0, 0)
		other.Name = "other"
		simtest.Add(sim, short(3, 2), awsapi.LaunchTemplate{})
		simtest.Add(sim, other, awsapi.LaunchTemplate{})
		// The group's loop logs this line, so the panic comes with a fence up.
		core, _ := observer.New(zap.InfoLevel)
		var panicked atomic.Bool
		log := zap.New(core, zap.Hooks(func(entry zapcore.Entry) error {
			if entry.Message == "increased size" && !panicked.Swap(true) {
				panic("in the loop")
			}
			return nil
		}))
		selector, _ := discovery.ParseSelector([]string{simtest.Discovery}, nil, "")
		m := asg.New(asg.Config{Selector: selector}, panicky{sim.API(), new(atomic.Int32)}, log)
		defer m.Close(t.Context())
		go m.Run(t.Context(), func([]*awsapi.Group) {})
		synctest.Wait()

		if err := m.Increase(t.Context(), "g", 1); !errors.Is(err, scale.ErrUnavailable) {
			t.Errorf("the request that met the panic got %v", err)
		}
		if err := m.Increase(t.Context(), "other", 1); err != nil {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Second)
		if n, _ := m.NodeGroup("other"); n.LastFailure == nil {
			t.Error("the other group's failure went unseen")
		}
		time.Sleep(2 * fenceLife)
		if g := sim.Group("g"); len(g.Suspended) > 0 || g.Desired != 4 {
			t.Errorf("desired capacity is %d, and %v is suspended", g.Desired, g.Suspended)
		}
		if err := m.Increase(t.Context(), "g", 1); err != nil {
			t.Error(err)
		}
	})
}
