package awssim

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// API is Auto Scaling with the signatures of awsapi.Client. The HTTP handlers
// are built on it, and tests that need very many calls use it directly.
type API struct{ sim *Sim }

// API returns the simulator's Auto Scaling operations.
func (s *Sim) API() API { return API{s} }

// describeGroups returns one page, starting after the given name, and the name
// after which the next page starts.
func (a API) describeGroups(ctx context.Context, matches func(*awsapi.Group) bool, after string, pageSize int) (page []*awsapi.Group, next string, err error) {
	s := a.sim
	err = s.call(ctx, "autoscaling:DescribeAutoScalingGroups", func() error {
		if pageSize > 0 && s.settings.PageSize > 0 {
			pageSize = s.settings.PageSize
		}
		if s.settings.HideGroups != nil && s.settings.HideGroups() {
			return nil
		}
		moment := s.readMoment()
		for _, name := range slices.Sorted(maps.Keys(s.groups)) {
			if name <= after || !matches(&s.groups[name].Group.Group) {
				continue
			}
			if len(page) == pageSize && pageSize > 0 {
				next = page[pageSize-1].Name
				break
			}
			read := *s.groups[name].asOf(moment)
			read.ClockSkew = s.settings.ClockSkew
			page = append(page, &read)
		}
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	return page, next, nil
}

// GroupsTagged lists the groups that match every filter.
func (a API) GroupsTagged(ctx context.Context, filters []awsapi.TagFilter) ([]*awsapi.Group, error) {
	groups, _, err := a.describeGroups(ctx, func(g *awsapi.Group) bool {
		return !slices.ContainsFunc(filters, func(filter awsapi.TagFilter) bool {
			value, present := g.Tags[filter.Key]
			return !present || filter.Value != "" && filter.Value != value
		})
	}, "", 0)
	return groups, err
}

// GroupsNamed lists those of the named groups that exist.
func (a API) GroupsNamed(ctx context.Context, names []string) ([]*awsapi.Group, error) {
	if len(names) == 0 {
		return nil, nil
	}
	groups, _, err := a.describeGroups(ctx, func(g *awsapi.Group) bool { return slices.Contains(names, g.Name) }, "", 0)
	return groups, err
}

// GroupNow reads one group, or nil.
func (a API) GroupNow(ctx context.Context, name string) (*awsapi.Group, error) {
	groups, err := a.GroupsNamed(ctx, []string{name})
	if len(groups) == 0 {
		return nil, err
	}
	return groups[0], nil
}

// GroupsOfInstances maps instances to the groups that hold them.
func (a API) GroupsOfInstances(ctx context.Context, ids []string) (map[string]string, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	names := map[string]string{}
	return names, a.sim.call(ctx, "autoscaling:DescribeAutoScalingInstances", func() error {
		for _, id := range ids {
			if g := a.sim.groupOf(id); g != nil {
				names[id] = g.Name
			}
		}
		return nil
	})
}

func (s *Sim) groupOf(instanceID string) *group {
	for _, g := range s.groups {
		if g.instance(instanceID) != nil {
			return g
		}
	}
	return nil
}

// onGroup is a call that names a group.
func (a API) onGroup(ctx context.Context, operation, name string, apply func(*group) error) error {
	return a.sim.call(ctx, "autoscaling:"+operation, func() error {
		g := a.sim.groups[name]
		if g == nil {
			return invalid("AutoScalingGroup name not found - AutoScalingGroup %s not found", name)
		}
		return apply(g)
	})
}

// change is a call that changes a group, which then reacts.
func (a API) change(ctx context.Context, operation, name string, apply func(*group) error) error {
	return a.onGroup(ctx, operation, name, func(g *group) error {
		a.sim.remember(g)
		defer a.sim.react(g)
		return apply(g)
	})
}

// Activities lists unfinished activities first, then the rest, newest first.
// The name "" stands for every group.
func (a API) Activities(ctx context.Context, name string, since time.Time) ([]awsapi.Activity, error) {
	var unfinished, finished []awsapi.Activity
	collect := func(g *group) {
		moment := a.sim.readMoment()
		for _, recorded := range slices.Backward(g.activities) {
			activity := *recorded
			if activity.Group = g.Name; activity.End.After(moment) {
				activity.Status, activity.Message, activity.End = "PreInService", "", time.Time{}
			}
			switch {
			case activity.Start.After(moment):
			case !activity.Finished():
				unfinished = append(unfinished, activity)
			case !activity.End.Before(since):
				finished = append(finished, activity)
			}
		}
	}
	var err error
	if name != "" {
		err = a.onGroup(ctx, "DescribeScalingActivities", name, func(g *group) error {
			collect(g)
			return nil
		})
	} else {
		err = a.sim.call(ctx, "autoscaling:DescribeScalingActivities", func() error {
			for _, g := range a.sim.groups {
				collect(g)
			}
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(finished, func(a, b awsapi.Activity) int { return b.Start.Compare(a.Start) })
	return append(unfinished, finished...), nil
}

// SetDesired sets desired capacity.
func (a API) SetDesired(ctx context.Context, name string, desired int) error {
	return a.change(ctx, "SetDesiredCapacity", name, func(g *group) error {
		switch {
		case g.Deleting:
			return invalid("AutoScalingGroup %s is pending delete.", name)
		case desired > g.Max:
			return invalid("New SetDesiredCapacity value %d is above max value %d for the AutoScalingGroup.", desired, g.Max)
		case desired < g.Min:
			return invalid("New SetDesiredCapacity value %d is below min value %d for the AutoScalingGroup.", desired, g.Min)
		}
		if desired > g.Desired {
			a.sim.noteCapacityRequest(g)
		}
		if desired > g.Desired && len(g.untriedZones()) == 0 && !a.sim.settings.RaiseKeepsRetryDelay {
			g.decidesAt = time.Time{}
		}
		lowers := desired < g.Desired
		g.Desired = desired
		if lowers && !a.sim.settings.CountsUnwantedLaunches {
			g.forgetUnwantedLaunches()
		}
		return nil
	})
}

// SetLimits sets the limits and, as AWS does, pulls desired capacity inside them.
func (a API) SetLimits(ctx context.Context, name string, minimum, maximum int) error {
	return a.change(ctx, "UpdateAutoScalingGroup", name, func(g *group) error {
		if minimum > maximum {
			return invalid("Max bound, %d, must be greater than or equal to min bound, %d", maximum, minimum)
		}
		g.Min, g.Max, g.Desired = minimum, maximum, min(max(g.Desired, minimum), maximum)
		return nil
	})
}

// Terminate ends instances, all or none. It takes the harsher reading of what
// AWS leaves open: repeating the call decrements again.
func (a API) Terminate(ctx context.Context, name string, ids []string, decrement bool) error {
	s := a.sim
	return s.call(ctx, "autoscaling:TerminateInstanceInAutoScalingGroup", func() error {
		if len(ids) == 0 || len(ids) > awsapi.MaxTerminateBatch || len(ids) > 1 && s.settings.NoBatchTerminate {
			return invalid("The request must name one InstanceId")
		}
		g := s.groups[name]
		if len(ids) == 1 {
			g = s.groupOf(ids[0])
		}
		var charged []string
		units := 0
		for _, id := range ids {
			if g == nil || g.instance(id) == nil {
				return invalid("Instance Id not found - No managed instance found for instance ID: %s", id)
			}
			// An instance that AWS is already replacing has no capacity to give back.
			if instance := g.instance(id); decrement && (instance.State != "Terminating" || g.decrements[id] > 0) {
				charged = append(charged, id)
				units += max(1, instance.Weight)
			}
		}
		suspended := g.Suspends(awsapi.ProcessTerminate)
		if suspended && s.settings.WhileSuspended == TerminationRefused {
			return invalid("The Terminate process is suspended for group %s.", g.Name)
		}
		if g.Desired-units < g.Min {
			return invalid("Currently, desiredSize equals minSize (%d). Terminating instance without replacement will violate group's min size constraint.", g.Min)
		}
		s.remember(g)
		g.Desired -= units
		for _, id := range charged {
			if g.decrements[id]++; g.decrements[id] > 1 && !suspended {
				g.repeated = append(g.repeated, id)
			}
		}
		for _, id := range ids {
			if !suspended || s.settings.WhileSuspended == TerminationWorks || g.instance(id).State != "InService" {
				s.terminate(g, id)
			} else if !slices.Contains(g.waitingToEnd, id) {
				g.waitingToEnd = append(g.waitingToEnd, id)
			}
		}
		s.react(g)
		return nil
	})
}

// Suspend suspends a process. It is no error if it was suspended already.
func (a API) Suspend(ctx context.Context, name, process string) error {
	return a.change(ctx, "SuspendProcesses", name, func(g *group) error {
		if !g.Suspends(process) {
			g.Suspended = append(g.Suspended, process)
		}
		return nil
	})
}

// Resume resumes a process, whoever suspended it.
func (a API) Resume(ctx context.Context, name, process string) error {
	return a.change(ctx, "ResumeProcesses", name, func(g *group) error {
		g.Suspended = slices.DeleteFunc(g.Suspended, func(suspended string) bool { return suspended == process })
		return nil
	})
}

// Unprotect clears scale-in protection.
func (a API) Unprotect(ctx context.Context, name string, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	return a.Protect(ctx, name, ids, false)
}

// Protect sets scale-in protection, on all of the instances or none.
func (a API) Protect(ctx context.Context, name string, ids []string, protected bool) error {
	return a.change(ctx, "SetInstanceProtection", name, func(g *group) error {
		if len(ids) == 0 || len(ids) > awsapi.MaxProtectBatch {
			return invalid("The number of instance ids must be between 1 and %d", awsapi.MaxProtectBatch)
		}
		for _, id := range ids {
			instance := g.instance(id)
			if instance == nil {
				return invalid("The instance %s is not part of Auto Scaling group %s.", id, name)
			}
			if !slices.Contains([]string{"InService", "EnteringStandby", "Standby"}, instance.State) {
				return invalid("The instance %s is not in InService or EnteringStandby or Standby.", id)
			}
		}
		for _, id := range ids {
			g.instance(id).Protected = protected
		}
		return nil
	})
}

// PutTags adds or replaces tags.
func (a API) PutTags(ctx context.Context, name string, tags map[string]string) error {
	return a.change(ctx, "CreateOrUpdateTags", name, func(g *group) error {
		merged := maps.Clone(g.Tags)
		for key, value := range tags {
			if len(key) > awsapi.MaxTagKeyLength || len(value) > awsapi.MaxTagValueLength {
				return invalid("Tag %s is too long", key)
			}
			merged[key] = value
		}
		if awsapi.TagRoom(merged) < 0 {
			return &Error{http.StatusBadRequest, "LimitExceeded", "The group would have too many tags"}
		}
		g.Tags = merged
		return nil
	})
}

// DeleteTags removes tags.
func (a API) DeleteTags(ctx context.Context, name string, keys []string) error {
	return a.change(ctx, "DeleteTags", name, func(g *group) error {
		for _, key := range keys {
			delete(g.Tags, key)
		}
		return nil
	})
}
