// Package asg runs the managed Auto Scaling groups. It does all of their I/O, and
// leaves the rules to its subpackages: a poller feeds each group's state machine,
// a thin loop carries out the effects, and readers get immutable snapshots.
package asg

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/asgprovider/asg-provider/internal/asg/discovery"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/asg/scale"
)

// Cloud is the part of AWS that the package uses. See awsapi.Client.
type Cloud interface {
	discovery.Lister
	scale.Cloud
	GroupsOfInstances(ctx context.Context, ids []string) (map[string]string, error)
}

// DefaultStuckLaunchTimeout matches the autoscaler's own provisioning timeout.
const DefaultStuckLaunchTimeout = 15 * time.Minute

// All calls queue for one budget in awsapi. These keep background work from
// filling that queue, so that requests and polls never wait long.
const (
	turnsAtOnce           = 8
	maxRereads            = 1000
	watchRate, watchBurst = 15, 30
)

// Config is what the operator chose.
type Config struct {
	Selector discovery.Selector
	// ReadOnly refuses writes and makes none in the background.
	ReadOnly bool
	// NoWatch reads nothing between polls, for callers that only Sync and look.
	NoWatch bool
	// SyncSizeLimits writes the limits of named groups to AWS.
	SyncSizeLimits bool
	// StuckLaunchTimeout is how long an instance may stay pending before it is
	// reported as failed. Zero means DefaultStuckLaunchTimeout.
	StuckLaunchTimeout time.Duration
	// Mode is the default that a group's tags override.
	Mode nodegroup.LaunchMode
	// CappedZones, if set, names the zones in which a group is known to be unable to launch.
	CappedZones func(group string) []string
	// OnWrite, if set, hears of each call that changes a group.
	OnWrite func(group, what string, err error)
}

// Manager holds every managed group. It is safe for concurrent use.
type Manager struct {
	config Config
	cloud  Cloud
	log    *zap.Logger

	groups   sync.Map                 // Name -> *group, retired ones included.
	listed   atomic.Pointer[[]*group] // Sorted by name.
	syncedAt atomic.Pointer[time.Time]
	told     map[string]bool // What the last poll warned of.
	charge   charge
	members  members

	turns       chan struct{}
	watchBudget *rate.Limiter
	rereads     chan string // The names of groups that want a read before the next poll.

	// life bounds all background work.
	life context.Context
	kill context.CancelFunc
}

// New returns a manager that knows no groups until Sync or Run.
func New(config Config, cloud Cloud, log *zap.Logger) *Manager {
	if config.StuckLaunchTimeout == 0 {
		config.StuckLaunchTimeout = DefaultStuckLaunchTimeout
	}
	m := &Manager{
		config: config, cloud: cloud, log: log, members: members{byID: map[string]member{}},
		turns: make(chan struct{}, turnsAtOnce), watchBudget: rate.NewLimiter(watchRate, watchBurst), rereads: make(chan string, maxRereads),
	}
	m.life, m.kill = context.WithCancel(context.Background())
	m.listed.Store(new([]*group))
	return m
}

// Close lets the writes that are under way finish, until ctx ends. A fence that is
// still needed stays for the next process. Call it after Run has returned.
func (m *Manager) Close(ctx context.Context) {
	defer m.kill()
	for _, g := range *m.listed.Load() {
		for g.status().Busy && ctx.Err() == nil {
			sleep(ctx, 50*time.Millisecond)
		}
	}
}

func (m *Manager) group(name string) *group {
	if g, found := m.groups.Load(name); found {
		return g.(*group)
	}
	return nil
}

// sleep reports whether ctx has outlasted the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	// Under synctest and the race detector, a timer that is due when made can crash the runtime.
	if pause > 0 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
