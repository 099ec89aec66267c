// Package asg knows the Auto Scaling groups: which are ours, how many nodes
// each has, and how to resize one without AWS choosing a running node to end.
//
// Reads are served from immutable NodeGroup values. A poller and, for groups
// that are changing, a watcher replace them. Writes to a group take turns.
package asg

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// Cloud is the part of AWS that the package uses. See awsapi.Client.
type Cloud interface {
	GroupsTagged(ctx context.Context, filters []awsapi.TagFilter) ([]*awsapi.Group, error)
	GroupsNamed(ctx context.Context, names []string) ([]*awsapi.Group, error)
	GroupNow(ctx context.Context, name string) (*awsapi.Group, error)
	GroupsOfInstances(ctx context.Context, ids []string) (map[string]string, error)
	Activities(ctx context.Context, group string, since time.Time) ([]awsapi.Activity, error)
	SetDesired(ctx context.Context, group string, desired int) error
	SetLimits(ctx context.Context, group string, minimum, maximum int) error
	Terminate(ctx context.Context, group string, ids []string, decrement bool) error
	Protect(ctx context.Context, group string, ids []string, protected bool) error
	PutTags(ctx context.Context, group string, tags map[string]string) error
	DeleteTags(ctx context.Context, group string, keys []string) error
	Launch(ctx context.Context, request awsapi.LaunchRequest) (awsapi.LaunchResult, error)
}

// DefaultStuckLaunchTimeout matches the autoscaler's own provisioning timeout.
const DefaultStuckLaunchTimeout = 15 * time.Minute

// Config is what the operator chose.
type Config struct {
	Selector Selector
	// ReadOnly refuses writes and makes none in the background.
	ReadOnly bool
	// OneLook watches no group, for callers that only Sync and read.
	OneLook bool
	// SyncSizeLimits writes the limits of named groups to AWS.
	SyncSizeLimits bool
	// StuckLaunchTimeout is how long an instance may stay pending before it is
	// reported as failed. Zero means DefaultStuckLaunchTimeout.
	StuckLaunchTimeout time.Duration
	// SynchronousLaunch and SplitZones are defaults that a group's tags override.
	SynchronousLaunch, SplitZones bool
}

// Manager holds every managed group. It is safe for concurrent use.
type Manager struct {
	config Config
	cloud  Cloud
	log    *zap.Logger

	groups   sync.Map                 // Name -> *group, retired ones included.
	members  sync.Map                 // Instance id -> *member.
	listed   atomic.Pointer[[]*group] // Sorted by name.
	syncedAt atomic.Pointer[time.Time]
	contact  contact
	told     map[string]bool // What the last poll warned of.

	// tickets orders reads and writes, more finely than a clock.
	tickets atomic.Uint64
	// epoch keeps this process's slot ids apart from its predecessors'.
	epoch       string
	started     time.Time
	watchBudget *rate.Limiter
	// What LaunchInstances has been seen to do to desired capacity.
	launchesSeenToRaise   atomic.Int64
	sawLaunchLeaveDesired atomic.Bool

	// life bounds background work. closing asks it to wind down first.
	life    context.Context
	kill    context.CancelFunc
	closing chan struct{}
	tasksMu sync.Mutex
	running int
	idle    chan struct{}
}

// New returns a manager that knows no groups until Sync or Run.
func New(config Config, cloud Cloud, log *zap.Logger) *Manager {
	if config.StuckLaunchTimeout == 0 {
		config.StuckLaunchTimeout = DefaultStuckLaunchTimeout
	}
	m := &Manager{
		config: config, cloud: cloud, log: log, started: time.Now(),
		epoch:       strings.ToLower(rand.Text()[:6]),
		watchBudget: rate.NewLimiter(watchRate, watchBurst),
		closing:     make(chan struct{}),
	}
	m.life, m.kill = context.WithCancel(context.Background())
	m.listed.Store(new([]*group))
	return m
}

// Close lets writes in flight finish and fences come down, until ctx ends.
// Call it once, after Run has returned and no more writes can arrive.
func (m *Manager) Close(ctx context.Context) {
	close(m.closing)
	idle := make(chan struct{})
	m.tasksMu.Lock()
	if m.idle = idle; m.running == 0 {
		close(idle)
		m.idle = nil
	}
	m.tasksMu.Unlock()
	select {
	case <-idle:
	case <-ctx.Done():
	}
	m.kill()
	<-idle
}

func (m *Manager) isClosing() bool {
	select {
	case <-m.closing:
		return true
	default:
		return false
	}
}

// spawn runs background work that Close waits for. Unlike with a WaitGroup,
// work may start at any time.
func (m *Manager) spawn(task func()) {
	m.tasksMu.Lock()
	m.running++
	m.tasksMu.Unlock()
	go func() {
		task()
		m.tasksMu.Lock()
		defer m.tasksMu.Unlock()
		if m.running--; m.running == 0 && m.idle != nil {
			close(m.idle)
			m.idle = nil
		}
	}()
}

func (m *Manager) group(name string) *group {
	if g, found := m.groups.Load(name); found {
		return g.(*group)
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
