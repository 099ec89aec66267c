package asg

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// patience is the longest that an accepted request waits for AWS, and
	// replyMargin what it leaves of its deadline for the reply to travel.
	patience    = 4 * time.Second
	replyMargin = 750 * time.Millisecond
)

// Increase adds delta nodes to a node group.
func (m *Manager) Increase(ctx context.Context, id string, delta int) error {
	if delta <= 0 {
		return scale.Errorf(scale.ErrInvalid, "an increase must be positive, not %d", delta)
	}
	return m.request(ctx, &scale.Request{NodeGroup: id, Delta: delta})
}

// IncreaseIn is Increase in one of the node group's zones. Only a synchronous launch can keep to it.
func (m *Manager) IncreaseIn(ctx context.Context, id, zone string, delta int) error {
	n, err := m.NodeGroup(id)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(n.Zones()), func(other string) bool { return other == zone })
	return m.request(ctx, &scale.Request{NodeGroup: id, Delta: delta, AvoidZones: others})
}

// Decrease gives up -delta of a node group's placeholders, or as many as it has
// above its minimum.
func (m *Manager) Decrease(ctx context.Context, id string, delta int) error {
	if delta >= 0 {
		return scale.Errorf(scale.ErrInvalid, "a decrease must be negative, not %d", delta)
	}
	return m.request(ctx, &scale.Request{NodeGroup: id, Delta: delta})
}

// Delete ends the named instances and gives up the named placeholders, lowering
// the target to match. It does nothing if any belongs to another node group.
func (m *Manager) Delete(ctx context.Context, id string, nodes []NodeRef) error {
	n, err := m.NodeGroup(id)
	if err != nil {
		return err
	}
	if len(nodes) == 0 {
		return scale.Errorf(scale.ErrInvalid, "the request names no nodes")
	}
	r := &scale.Request{NodeGroup: id, Instances: map[string]scale.DeleteReason{}, Placeholders: map[string]bool{}}
	var unknown []string
	for _, node := range nodes {
		owner, zone, isPlaceholder := nodegroup.ParsePlaceholderID(node.ProviderID)
		instance := nodegroup.InstanceID(node.ProviderID)
		switch found := m.members.get(instance); {
		case isPlaceholder:
			r.Placeholders[node.ProviderID] = true
		case instance == "":
			return scale.Errorf(scale.ErrInvalid, "%.300q is not the provider id of an EC2 instance or a slot", node.ProviderID)
		case found.group == nil:
			r.Instances[instance], unknown = node.Reason, append(unknown, instance)
			continue
		default:
			r.Instances[instance], owner, zone = node.Reason, found.group.name, found.zone
		}
		if owner != n.Group.Name || !n.Covers(zone) {
			return scale.Errorf(scale.ErrInvalid, "%.300s belongs to %.300s in %.100s, not to %s", node.ProviderID, owner, zone, id)
		}
	}
	// If AWS will not say whose they are, the fresh read still limits us to the group's own.
	owners, err := m.cloud.GroupsOfInstances(ctx, unknown)
	if err != nil && !awsapi.Refused(err) {
		return err
	}
	for instance, owner := range owners {
		if owner != n.Group.Name {
			return scale.Errorf(scale.ErrInvalid, "%s belongs to %s, not to %s", instance, owner, id)
		}
	}
	return m.request(ctx, r)
}

// Tag sets one of a group's tags, or removes it for "".
func (m *Manager) Tag(name, key, value string) error {
	g := m.group(name)
	switch {
	case g == nil || m.config.ReadOnly:
		return scale.Errorf(scale.ErrRefused, "%s is not ours to tag", name)
	case value == "":
		return g.execute(scale.Call{Write: "untag " + key, Send: func(ctx context.Context, cloud scale.Cloud, name string) error {
			return cloud.DeleteTags(ctx, name, []string{key})
		}})
	}
	return g.execute(scale.Call{Write: "tag " + key + "=" + value, Send: func(ctx context.Context, cloud scale.Cloud, name string) error {
		return cloud.PutTags(ctx, name, map[string]string{key: value})
	}})
}

func (m *Manager) request(ctx context.Context, r *scale.Request) error {
	g, _, err := m.find(r.NodeGroup)
	if err != nil {
		return err
	}
	if m.config.ReadOnly {
		return scale.Errorf(scale.ErrRefused, "the provider runs with --read-only")
	}
	if r.Delta > 0 && len(r.AvoidZones) == 0 && m.config.CappedZones != nil {
		r.AvoidZones = m.config.CappedZones(g.name)
	}
	accepted, accept := context.WithCancel(context.Background())
	done := make(chan error, 1)
	var first sync.Once
	r.Accepted = accept
	r.Done = func(err error) { first.Do(func() { done <- err }) }
	machine := g.machine.Load()
	g.step(machine, r.Made)

	wait := patience
	if deadline, set := ctx.Deadline(); set {
		wait = min(wait, max(time.Millisecond, time.Until(deadline)-replyMargin))
	}
	var enough <-chan struct{}
	for impatient := time.After(wait); ; {
		select {
		case err := <-done:
			return err
		case <-impatient:
			enough = accepted.Done()
		case <-enough:
			g.step(machine, r.Withdrawn)
			return nil
		case <-machine.life.Done():
			return scale.Errorf(scale.ErrUnavailable, "the provider is stopping, or starting the group afresh; see its log")
		case <-ctx.Done():
			g.step(machine, r.Withdrawn)
			return ctx.Err()
		}
	}
}
