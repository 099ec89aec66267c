package asg

import (
	"context"
	"slices"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// terminationRounds bounds the attempts at one set of deletions: together, one
// by one, and once more after a lost reply.
const terminationRounds = 3

// deletion is one DeleteNodes request.
type deletion struct {
	*request
	nodeGroup string
	// instances says of each whether it is named because we reported it failed.
	instances map[string]bool
	slots     map[string]bool
}

// Delete ends the named instances and gives up the named slots, lowering the
// target to match. Those that are gone already are passed over. Requests that
// arrive together share one read and one call to AWS.
func (m *Manager) Delete(ctx context.Context, id string, nodes []NodeRef) error {
	n, err := m.writable(id)
	if err != nil {
		return err
	}
	d, err := m.newDeletion(ctx, n, nodes)
	if err != nil {
		return err
	}
	g := n.owner
	g.locked(func() { g.deletions = append(g.deletions, d) })
	m.spawn(g.serveDeletions)
	return d.wait()
}

// newDeletion checks that no node belongs to another group.
func (m *Manager) newDeletion(ctx context.Context, n *NodeGroup, nodes []NodeRef) (*deletion, error) {
	if len(nodes) == 0 {
		return nil, errorf(ErrInvalid, "the request names no nodes")
	}
	d := &deletion{request: newRequest(ctx), nodeGroup: n.ID, instances: map[string]bool{}, slots: map[string]bool{}}
	var unknown []string
	for _, node := range nodes {
		owner, zone, isSlot := parseSlotID(node.ProviderID)
		if id := instanceID(node.ProviderID); isSlot {
			d.slots[node.ProviderID] = true
		} else if id == "" {
			return nil, errorf(ErrInvalid, "%.300q is not the provider id of an EC2 instance or a slot", node.ProviderID)
		} else {
			d.instances[id] = node.CreateError
			found := m.member(id)
			if found == nil {
				unknown = append(unknown, id)
				continue
			}
			owner, zone = found.group.name, found.zone
		}
		if owner != n.Group.Name || !n.covers(zone) {
			return nil, errorf(ErrInvalid, "%.300s belongs to %.300s in %.100s, not to %s", node.ProviderID, owner, zone, n.ID)
		}
	}
	if len(unknown) == 0 {
		return d, nil
	}
	// If AWS will not say, the fresh read still limits us to the group's own.
	owners, err := m.cloud.GroupsOfInstances(ctx, unknown)
	if err != nil && !awsapi.Refused(err) {
		return nil, err
	}
	for id, owner := range owners {
		if owner != n.Group.Name {
			return nil, errorf(ErrInvalid, "%s belongs to %s, not to %s", id, owner, n.ID)
		}
	}
	return d, nil
}

// serveDeletions answers every deletion that is waiting, unless an earlier
// turn has taken them all.
func (g *group) serveDeletions() {
	var gaveUpSlots []*deletion
	// The manager's context, so that no queued request is left without an answer.
	_ = g.inTurn(g.manager.life, func() error {
		// The time starts now: the turn may serve requests that came long after ours.
		ctx, cancel := context.WithTimeout(g.manager.life, writeTimeout)
		defer cancel()
		waiting := g.takeDeletions(nil)
		for round := 1; len(waiting) > 0; round++ {
			_, err := g.readForWrite(ctx, toTerminate)
			if round == 1 {
				waiting = g.takeDeletions(waiting)
			}
			if err != nil {
				finish(waiting, err)
				break
			}
			var succeeded []*deletion
			succeeded, waiting = g.deleteInstances(ctx, waiting, round)
			for _, d := range succeeded {
				if g.giveUp(len(d.slots), func(open slot) bool { return d.slots[open.id] }) == 0 {
					d.done <- nil
					continue
				}
				d.accept()
				gaveUpSlots = append(gaveUpSlots, d)
			}
		}
		return nil
	})
	if len(gaveUpSlots) > 0 {
		g.manager.detach(writeTimeout, func(ctx context.Context) { finish(gaveUpSlots, g.tryToRepay(ctx)) })
	}
}

// takeDeletions moves the queue onto a list, less those that nobody waits for.
func (g *group) takeDeletions(list []*deletion) []*deletion {
	g.locked(func() { list, g.deletions = append(list, g.deletions...), nil })
	return slices.DeleteFunc(list, func(d *deletion) bool { return d.caller.Err() != nil })
}

func finish(deletions []*deletion, err error) {
	for _, d := range deletions {
		d.done <- err
	}
}

// deleteInstances is one round. It answers the requests that fail for good.
func (g *group) deleteInstances(ctx context.Context, waiting []*deletion, round int) (succeeded, again []*deletion) {
	var plan terminationPlan
	g.locked(func() { plan = newTerminationPlan(g.aws, g.size()) })
	waiting = slices.DeleteFunc(waiting, func(d *deletion) bool {
		err := g.admit(&plan, d)
		if err != nil {
			d.done <- err
		}
		return err != nil
	})
	failures := g.terminate(ctx, plan, round == 1 && !g.denied(actionBatchTerminate))
	for _, d := range waiting {
		var failure terminationFailure
		for id := range d.instances {
			if f, failed := failures[id]; failed && (failure.err == nil || !f.worthRetrying) {
				failure = f
			}
		}
		switch {
		case failure.err == nil:
			succeeded = append(succeeded, d)
		case failure.worthRetrying && round < terminationRounds:
			again = append(again, d)
		default:
			d.done <- failure.err
		}
	}
	return succeeded, again
}

// admit adds all of a request's instances to the plan, or none.
func (g *group) admit(plan *terminationPlan, d *deletion) error {
	if err := d.caller.Err(); err != nil {
		// The autoscaler untaints these nodes, and pods may be back on them.
		return err
	}
	n, err := g.current(d.nodeGroup)
	if err != nil {
		return err
	}
	var ids []string
	for id, reportedFailed := range d.instances {
		instance, present := plan.listed[id]
		switch phase := phaseOf(instance.State); {
		case !present || phase == Leaving || plan.includes[id]:
		case !n.covers(instance.Zone):
			return errorf(ErrInvalid, "%s is in %s, not in %s", id, instance.Zone, n.ID)
		case phase == Parked:
			return errorf(ErrRefused, "%s is in state %s, where its owner put it", id, instance.State)
		case reportedFailed && (phase == Running || g.manager.registeredAs(id) != ""):
			return errorf(ErrRefused, "%s has come up since it was reported as failed", id)
		default:
			ids = append(ids, id)
		}
	}
	if len(ids) > plan.room() {
		return errorf(ErrRefused, "deleting %d would take %s below its minimum of %d nodes", len(ids), g.name, plan.size.Min)
	}
	slices.Sort(ids)
	plan.add(ids)
	return nil
}
