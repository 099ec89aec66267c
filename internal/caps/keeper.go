package caps

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/failure"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/panics"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// Keeper keeps the groups' caps up to date. It is safe for concurrent use.
type Keeper struct {
	// Disregards, if set before Update, names node groups whose failures cap nobody,
	// themselves included.
	Disregards func(id string) bool

	manager   *asg.Manager
	templates *templates.Store
	log       *zap.Logger
	// decided is by group name. The map never changes.
	decided atomic.Pointer[map[string][]nodegroup.Cap]

	// reading guards lookups, and is held across calls to AWS.
	reading sync.Mutex
	lookups lookups

	// mu guards the rest, and never is.
	mu   sync.Mutex
	room room
	// history stands in for the failures that a command has not watched happen.
	history map[string]failure.Outcomes
	guesses guesses
	logged  map[capKey]bool
	// settledUntil is how long the caps stand, as long as no launch fails.
	settledUntil time.Time
}

type capKey struct{ nodeGroup, reason string }

// NewKeeper returns a keeper that has read nothing yet.
func NewKeeper(config asg.Config, cloud Cloud, manager *asg.Manager, store *templates.Store, log *zap.Logger) *Keeper {
	k := &Keeper{manager: manager, templates: store, log: log, guesses: guesses{}, lookups: lookups{cloud: cloud, config: config, log: log}}
	k.decided.Store(new(map[string][]nodegroup.Cap))
	return k
}

// Capped is the node group with its maximum lowered by the caps in force. It never waits.
func (k *Keeper) Capped(n *nodegroup.NodeGroup) *nodegroup.NodeGroup {
	caps := k.inForce(n.Group.Name)
	if len(n.PartialLaunches) > 0 && !k.disregards(n.ID) {
		caps = append(caps, n.PartialLaunches...)
	}
	// The maximum of a zero-or-max group is its size.
	if len(caps) == 0 || k.templates.ZeroOrMax(n.Group.Name) {
		return n
	}
	return n.WithCaps(caps)
}

// CappedZones names the zones that a group's synchronous launches should keep out of.
func (k *Keeper) CappedZones(group string) (zones []string) {
	for _, limit := range k.inForce(group) {
		zones = append(zones, limit.Zone)
	}
	return zones
}

func (k *Keeper) inForce(group string) []nodegroup.Cap {
	decided := (*k.decided.Load())[group]
	return slices.DeleteFunc(slices.Clone(decided), func(limit nodegroup.Cap) bool { return !time.Now().Before(limit.Until) })
}

func (k *Keeper) disregards(id string) bool { return k.Disregards != nil && k.Disregards(id) }

// Update makes the look-ups that are due, and applies the caps. Call it after each poll.
func (k *Keeper) Update(ctx context.Context) {
	if !k.reading.TryLock() {
		return
	}
	defer k.reading.Unlock()
	read := k.lookups.read(ctx, k.describe(k.manager.NodeGroups()))
	k.mu.Lock()
	k.room, k.settledUntil = read, time.Time{}
	k.mu.Unlock()
	k.Apply()
}

// UseHistory gives the groups' recent launches to a process that has not watched them.
func (k *Keeper) UseHistory(history map[string]failure.Outcomes) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.history = history
}

// Apply brings the caps in line with the latest failures, from memory alone. Call
// it as each of the autoscaler's loops begins, which may be just after a failure.
func (k *Keeper) Apply() {
	k.mu.Lock()
	defer k.mu.Unlock()
	now, nodeGroups := time.Now(), k.manager.NodeGroups()
	for i, n := range nodeGroups {
		// Only a command has a history, and only a server disregards any.
		if outcomes, given := k.history[n.Group.Name]; given || k.disregards(n.ID) {
			informed := *n
			informed.Outcomes, nodeGroups[i] = outcomes, &informed
		}
	}
	failing := slices.ContainsFunc(nodeGroups, func(n *nodegroup.NodeGroup) bool { return len(failuresSince(n, now.Add(-shortageMemory))) > 0 })
	if !failing && now.Before(k.settledUntil) {
		return
	}
	if k.settledUntil = now; !failing {
		k.settledUntil = now.Add(asg.PollInterval)
	}

	var caps map[string][]nodegroup.Cap
	if err := panics.Catch(func() { caps = decide(k.describe(nodeGroups), k.room, k.guesses, now) }); err != nil {
		k.log.Error("internal error; no group is capped", zap.Error(err))
	}
	k.decided.Store(&caps)
	k.logChanges()
}

func (k *Keeper) describe(nodeGroups []*nodegroup.NodeGroup) []group {
	groups := make([]group, len(nodeGroups))
	for i, n := range nodeGroups {
		groups[i] = group{n, k.templates.Machines(n.Group.Name)}
	}
	return groups
}

// logChanges tells of each cap when it starts to lower a maximum, and when it stops.
func (k *Keeper) logChanges() {
	current := map[capKey]bool{}
	for _, n := range k.manager.NodeGroups() {
		n = k.Capped(n)
		for _, limit := range n.Caps {
			key := capKey{n.ID, limit.Reason}
			if current[key] = true; !k.logged[key] {
				k.log.Info("capped group", zap.String("group", n.ID), zap.String("reason", limit.Reason), zap.String("message", limit.Message),
					zap.Int("max", n.Max), zap.String("until", timestamp(limit.Until)))
			}
		}
	}
	for key := range k.logged {
		if !current[key] {
			k.log.Info("cap ended", zap.String("group", key.nodeGroup), zap.String("reason", key.reason))
		}
	}
	k.logged = current
}
