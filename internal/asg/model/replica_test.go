package model_test

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
)

// replica is one process.
type replica struct {
	*asg.Manager
	name string
	// connection changes each time that the autoscaler comes to this replica.
	connection atomic.Pointer[asg.Connection]
	// cutOffUntil is the Unix time until which the replica's reads of the group fail.
	cutOffUntil atomic.Int64
	// life ends with the process, and with it the RPCs that it is serving.
	life context.Context
	stop func(grace time.Duration)
}

// observed is a replica's way to AWS, with the oracle looking on.
type observed struct {
	asg.Cloud
	h *history
	r *replica
}

func (h *history) start(name string) *replica {
	r := &replica{name: name}
	var cloud asg.Cloud = h.sim.API()
	if h.throughSDK {
		cloud = awsapi.New(simtest.Config(h.sim), zap.NewNop(), prometheus.NewRegistry())
	}
	if h.defect.cloud != nil {
		cloud = h.defect.cloud(cloud)
	}
	r.Manager = asg.New(h.config, observed{cloud, h, r}, h.log.Named(name))
	polling, stopPolling := context.WithCancel(context.Background())
	life, die := context.WithCancel(context.Background())
	synced := make(chan struct{})
	ready := sync.OnceFunc(func() { close(synced) })
	go r.Run(polling, func([]*awsapi.Group) { ready() })
	<-synced
	r.life, r.stop = life, func(grace time.Duration) {
		stopPolling()
		closing, cancel := context.WithCancel(life)
		if grace > 0 {
			defer time.AfterFunc(grace, cancel).Stop()
		} else {
			cancel()
		}
		defer cancel()
		r.Close(closing)
		die()
	}
	return r
}

func (h *history) activate(r *replica) {
	r.connection.Store(&asg.Connection{})
	r.TakeCharge(r.connection.Load())
	h.active.Store(r)
}

func (h *history) writer(r *replica) writer {
	if h.defect.manager != nil {
		return h.defect.manager(r.Manager)
	}
	return r.Manager
}

func (o observed) cutOff() bool { return time.Now().Unix() < o.r.cutOffUntil.Load() }

func (o observed) GroupsTagged(ctx context.Context, filters []awsapi.TagFilter) ([]*awsapi.Group, error) {
	if o.cutOff() {
		return nil, awssim.Unavailable()
	}
	return o.Cloud.GroupsTagged(ctx, filters)
}

func (o observed) GroupsNamed(ctx context.Context, names []string) ([]*awsapi.Group, error) {
	if o.cutOff() {
		return nil, awssim.Unavailable()
	}
	return o.Cloud.GroupsNamed(ctx, names)
}

func (o observed) GroupNow(ctx context.Context, name string) (*awsapi.Group, error) {
	if o.cutOff() {
		return nil, awssim.Unavailable()
	}
	read, err := o.Cloud.GroupNow(ctx, name)
	if read != nil {
		o.h.noteIfEmpty(read) // It is the truth of a moment that may have gone unsampled.
	}
	return read, err
}

func (o observed) SetDesired(ctx context.Context, group string, desired int) error {
	o.h.beforeWrite()
	err := o.Cloud.SetDesired(ctx, group, desired)
	if o.h.sample(); err == nil {
		o.h.sawWrite(desired)
	}
	return err
}

func (o observed) Resume(ctx context.Context, group, process string) error {
	defer o.h.sample()
	return o.Cloud.Resume(ctx, group, process)
}

func (o observed) Launch(ctx context.Context, request awsapi.LaunchRequest) (awsapi.LaunchResult, error) {
	o.h.beforeWrite()
	o.h.sawWrite(math.MaxInt)
	defer o.h.sample()
	return o.Cloud.Launch(ctx, request)
}

func (o observed) Terminate(ctx context.Context, group string, ids []string, decrement bool) error {
	o.h.beforeWrite()
	o.h.terminations.Add(1)
	defer o.h.terminations.Add(-1)
	defer o.h.sample()
	return o.Cloud.Terminate(ctx, group, ids, decrement)
}
