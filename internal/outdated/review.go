package outdated

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/cache"
)

const (
	// newcomerFor outlasts the time for which templates keeps what a version's alias stands for.
	newcomerFor = 90 * time.Second
	// switchTakes is how long after a change an instance of the old kind can still first be listed.
	switchTakes = time.Minute
)

// memory is what a group's reviews pass on to the next.
type memory struct {
	// firstListed is by instance id, and zero for those that were there from the start.
	// It is kept only for groups that need it.
	firstListed map[string]time.Time
	generation  string
	changedAt   time.Time
	// fromPool is an instance that the warm pool supplied, and that was due at once.
	fromPool string
}

func (f *Finder) review(ctx context.Context, group *awsapi.Group, m *memory) Report {
	now := time.Now()
	settings, unreadable := ReadSettings(group)
	_, managed := f.templates.NodegroupStatus(group)
	replaces := settings.Replace && !managed

	sources, imageErr := f.sourcesOf(ctx, group, replaces)
	instances, originErr := f.instancesOf(ctx, group, replaces || settings.MaxAge > 0)
	report := Report{Wanted: settings.OptsIn() || unreadable != nil, Generation: generationOf(sources)}
	if m.generation != "" && slices.ContainsFunc(sources, func(s source) bool { return s.Alias != "" && s.Template.Version == "" }) {
		report.Generation = m.generation // A failed look-up is no change.
	}
	m.follow(group, sources, report, now)
	slices.SortStableFunc(instances, func(a, b instance) int { return a.Launched.Compare(b.Launched) })
	for _, in := range instances {
		in.newcomer = now.Sub(m.firstListed[in.ID]) < newcomerFor
		node := Node{ID: in.ID, Why: whyOutdated(in, sources)}
		if node.Why != "" {
			report.Outdated = append(report.Outdated, node)
		}
		dueOnArrival := true
		switch {
		case replaces && node.Why != "":
		case settings.MaxAge > 0 && !in.Launched.IsZero() && now.Sub(in.Launched) > settings.MaxAge:
			node.Why = "an age over " + formatAge(settings.MaxAge)
			dueOnArrival = in.newcomer
		default:
			if report.Wanted {
				report.Newest = append(report.Newest, in.ID)
			}
			continue
		}
		report.Due = append(report.Due, node)
		if group.WarmPool && dueOnArrival && m.firstListed[in.ID].Sub(m.changedAt) > switchTakes {
			m.fromPool = in.ID + ", which has " + node.Why
		}
	}
	slices.Reverse(report.Newest)

	needsOrigins := settings.MaxAge > 0 || slices.ContainsFunc(sources, func(s source) bool { return s.image.id != "" })
	switch {
	case unreadable != nil:
		report.Hold = Hold{Reason: unreadable.Error(), Lasting: true}
	case m.fromPool != "":
		report.Hold = Hold{Reason: "the warm pool supplied " + m.fromPool + "; empty or refresh the pool, and then remove the tags and add them again", Lasting: true}
	case len(report.Due) > 0 && group.WarmPool && now.Sub(m.changedAt) < switchTakes:
		// An outdated instance that came now could not be blamed on the pool.
		report.Hold = Hold{Reason: "a group with a warm pool waits a minute after each change"}
	case len(report.Due) > 0:
		report.Hold = f.holdByEKS(group, len(report.Outdated) > 0)
	case imageErr != nil:
		report.Hold = cannotTell("which image the launch template's alias stands for", imageErr)
	case originErr != nil && needsOrigins:
		report.Hold = cannotTell("when and from which image instances were launched", originErr)
	}
	return report
}

// sourcesOf resolves the images' aliases if asked to.
func (f *Finder) sourcesOf(ctx context.Context, group *awsapi.Group, resolve bool) (sources []source, err error) {
	for _, launch := range f.templates.Sources(group) {
		s := source{Source: launch}
		// EC2 resolves only a launch template's own alias.
		if resolve && strings.HasPrefix(s.Image, awsapi.ImageAliasPrefix) && !s.OverridesImage && s.LaunchConfiguration == "" {
			result := f.images.Get(ctx, s.Template)
			s.image = result.Value
			if !result.Found {
				err = result.Err
			}
		}
		sources = append(sources, s)
	}
	return sources, err
}

// instancesOf asks EC2 for their origins if told to.
func (f *Finder) instancesOf(ctx context.Context, group *awsapi.Group, describe bool) (instances []instance, err error) {
	var ids []string
	for _, in := range group.Instances {
		if capacity.Fills(in) {
			instances = append(instances, instance{Instance: in})
			ids = append(ids, in.ID)
		}
	}
	if !describe {
		return instances, nil
	}
	f.origins.Prefetch(ctx, ids...)
	for i, id := range ids {
		result := f.origins.Get(ctx, id)
		instances[i].Origin = result.Value
		// EC2 may not list a new instance yet.
		if !result.Found && !errors.Is(result.Err, cache.ErrNotFound) {
			err = result.Err
		}
	}
	return instances, err
}

func generationOf(sources []source) string {
	var parts []string
	for _, s := range sources {
		parts = append(parts, strings.Join([]string{cmp.Or(s.Template.ID, s.Template.Name, s.LaunchConfiguration), s.Template.Version, s.InstanceType, cmp.Or(s.image.id, s.Image)}, " "))
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

// follow notes which instances are new, and starts afresh after a change.
func (m *memory) follow(group *awsapi.Group, sources []source, report Report, now time.Time) {
	if report.Generation != m.generation || !report.Wanted {
		m.generation = report.Generation
		m.changedAt = now
		m.fromPool = ""
	}
	if !group.WarmPool && !slices.ContainsFunc(sources, func(s source) bool { return s.Alias != "" }) {
		m.firstListed = nil
		return
	}
	listed := make(map[string]time.Time, len(group.Instances))
	for _, in := range group.Instances {
		at, known := m.firstListed[in.ID]
		if !known && m.firstListed != nil {
			at = now
		}
		listed[in.ID] = at
	}
	m.firstListed = listed
}

// holdByEKS keeps out of the way of a managed group's update.
func (f *Finder) holdByEKS(group *awsapi.Group, hasOutdated bool) Hold {
	switch status, managed := f.templates.NodegroupStatus(group); {
	case !managed:
	case status == "":
		return Hold{Reason: "cannot tell whether EKS is updating the node group, since eks:DescribeNodegroup fails", Lasting: true}
	case status != "ACTIVE" && status != "DEGRADED":
		return Hold{Reason: "the EKS node group is " + strings.ToLower(status)}
	case hasOutdated:
		return Hold{Reason: "EKS has yet to bring every node to the group's launch template; finish or repeat its update", Lasting: true}
	}
	return Hold{}
}

// HoldByRefresh asks AWS whether an instance refresh is under way. It takes a call for
// each group, so ask only about one whose turn it is to replace nodes.
func (f *Finder) HoldByRefresh(ctx context.Context, group string) Hold {
	switch refreshing := f.refreshes.Get(ctx, group); {
	case refreshing.Err != nil:
		return cannotTell("whether an instance refresh is under way", refreshing.Err)
	case refreshing.Value:
		return Hold{Reason: "an instance refresh is under way"}
	}
	return Hold{}
}

func cannotTell(what string, err error) Hold {
	if awsapi.KindOf(err) == awsapi.Denied {
		return Hold{Reason: fmt.Sprintf("cannot tell %s: allow %s", what, awsapi.Action(err)), Lasting: true, Denied: true}
	}
	return Hold{Reason: fmt.Sprintf("cannot tell %s: %s", what, awsapi.Describe(err)), Lasting: awsapi.Refused(err)}
}
