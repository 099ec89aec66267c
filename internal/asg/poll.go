package asg

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/discovery"
	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// PollInterval leaves room for the poll itself within a promised 30 s.
	PollInterval = 25 * time.Second
	// StaleAfter is how long the autoscaler may act on an unrefreshed snapshot.
	StaleAfter = 5 * time.Minute

	pollTimeout     = 2 * time.Minute
	rereadPause     = 500 * time.Millisecond
	firstPollRetry  = 500 * time.Millisecond
	latestPollRetry = 10 * time.Second
	// retirement is how long a vanished node group still answers reads, since
	// the autoscaler may hold its id for a while.
	retirement = 10 * time.Minute
)

// Run polls until ctx ends, passing the managed groups to synced after each
// success. It outlasts any outage, at start-up too.
func (m *Manager) Run(ctx context.Context, synced func([]*awsapi.Group)) {
	go m.reread(ctx)
	for retry := firstPollRetry; ; {
		next := time.Now().Add(PollInterval)
		found, err := m.Sync(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			m.log.Warn("cannot list groups; will retry", zap.String("error", awsapi.Describe(err)))
			next = time.Now().Add(retry/2 + rand.N(retry/2))
			retry = min(2*retry, latestPollRetry)
		default:
			retry = firstPollRetry
			synced(found.Groups)
		}
		if !sleep(ctx, time.Until(next)) {
			return
		}
	}
}

// Sync is one poll. It must not overlap Run or another Sync.
func (m *Manager) Sync(ctx context.Context) (discovery.Discovery, error) {
	var found discovery.Discovery
	began := time.Now()
	err := callAWS(ctx, pollTimeout, func(ctx context.Context) (err error) {
		found, err = m.config.Selector.Discover(ctx, m.cloud)
		// A listing can come back short, so only a second says that a group is gone.
		missing := func(g *group) bool { return !found.Mentions(g.name) }
		if err == nil && (slices.ContainsFunc(*m.listed.Load(), missing) || m.syncedAt.Load() == nil && len(found.Groups) == 0) {
			found, err = m.config.Selector.Discover(ctx, m.cloud)
		}
		return err
	})
	if err != nil {
		return found, err
	}

	listed := make([]*group, len(found.Groups))
	current := make(map[*group]bool, len(listed))
	for i, read := range found.Groups {
		g := m.group(read.Name)
		if g == nil {
			g = newGroup(m, read.Name)
		}
		g.list(read, began)
		m.groups.Store(read.Name, g)
		listed[i], current[g] = g, true
	}
	m.listed.Store(&listed)
	for _, value := range m.groups.Range {
		if g := value.(*group); !current[g] {
			m.send(g.name, scale.Unlisted(found.Excluded[g.name]))
			if len(g.views.Load().unlisted) == 0 && !g.status().Fenced {
				m.groups.Delete(g.name)
				g.machine.Load().discard()
			}
		}
	}
	m.warnOf(found)
	m.syncedAt.Store(&began)
	return found, nil
}

// warnOf logs each oddity of discovery when it first appears.
func (m *Manager) warnOf(found discovery.Discovery) {
	current := map[string]bool{}
	warn := func(message, group, reason string) {
		key := group + "\n" + reason
		current[key] = true
		if !m.told[key] {
			m.log.Warn(message, zap.String("group", group), zap.String("reason", reason))
		}
	}
	for name, reason := range found.Excluded {
		warn("not managing a selected group", name, reason)
	}
	for _, name := range found.Missing {
		warn("a named group does not exist", name, "check its spelling in --nodes, letter case too, and the region")
	}
	if len(found.Groups)+len(found.Excluded)+len(found.Missing) == 0 {
		warn("discovery matches no group", "", "check the tags in --node-group-auto-discovery, letter case too, and the region")
	}
	m.told = current
}

// Age is the time since the last successful poll began.
func (m *Manager) Age() (age time.Duration, synced bool) {
	at := m.syncedAt.Load()
	if at == nil {
		return 0, false
	}
	return time.Since(*at), true
}

// reread reads together the groups that ask for it. One that is missed asks again.
func (m *Manager) reread(ctx context.Context) {
	for ; ; sleep(ctx, rereadPause) {
		var names []string
		select {
		case name := <-m.rereads:
			names = append(names, name)
		case <-ctx.Done():
			return
		}
		for range len(m.rereads) {
			names = append(names, <-m.rereads)
		}
		slices.Sort(names)
		_ = callAWS(ctx, callTimeout, func(ctx context.Context) error {
			began := time.Now()
			reads, err := m.cloud.GroupsNamed(ctx, slices.Compact(names))
			for _, read := range reads {
				m.send(read.Name, scale.Reread(read, began))
			}
			return err
		})
	}
}
