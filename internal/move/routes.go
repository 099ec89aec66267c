package move

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// Templates says what each group's nodes are like. See templates.Store.
type Templates interface {
	Explain(group, zone string) (*templates.Prediction, error)
	Machines(group string) []templates.Machine
	ZeroOrMax(group string) bool
}

// Route is where one group's pods may be moved.
type Route struct {
	// Source is the name of an Auto Scaling group.
	Source string
	Settings
	Problems []Problem

	// targets holds the node groups that can take the pods, by id.
	targets map[string]fit
	group   *awsapi.Group
	matched []*nodegroup.NodeGroup
}

// Problem keeps a move from starting, or from using one of its targets.
type Problem struct {
	// Code is stable, for scripts.
	Code, Message, Fix string
}

// Blocked reports whether the problems leave the pods nowhere to go.
func (r *Route) Blocked() bool { return len(r.Problems) > 0 && len(r.targets) == 0 }

func (r *Route) report(code, message, fix string) {
	r.Problems = append(r.Problems, Problem{code, message, fix})
}

// Routes has an entry for each group that asks for a move or has the record of one.
func Routes(groups []*nodegroup.NodeGroup, store Templates, now time.Time) (routes []*Route) {
	bySource := map[string]*Route{}
	for _, n := range groups {
		if bySource[n.Group.Name] != nil {
			continue
		}
		if r := readRoute(n.Group, groups, now); r != nil {
			routes, bySource[r.Source] = append(routes, r), r
		}
	}
	nodes := predictions{store, map[string]*templates.Prediction{}}
	for _, r := range routes {
		switch cycle := r.pathTo(r.Source, bySource, map[string]bool{}); {
		case len(r.Problems) > 0 || r.Pattern == nil:
		case len(r.matched) == 0:
			r.report("move-unmatched", fmt.Sprintf("pattern %q of tag %s matches no group", r.Pattern, Tag), "match the ids that `provider-server groups` prints, letter case too")
		case slices.ContainsFunc(r.matched, func(n *nodegroup.NodeGroup) bool { return n.Group.Name == r.Source }):
			r.report("move-to-itself", fmt.Sprintf("pattern %q of tag %s matches the group itself", r.Pattern, Tag), "a pattern matches anywhere in an id, so narrow it or anchor it with ^ and $")
		case cycle != nil:
			r.report("move-cycle", "its pods would move in a circle: "+strings.Join(cycle, " to "), "delete tag "+Tag+" from the group where they should stay")
		default:
			r.fitTargets(nodes)
		}
	}
	return routes
}

func readRoute(source *awsapi.Group, groups []*nodegroup.NodeGroup, now time.Time) *Route {
	settings, err := ReadSettings(source.EffectiveTags())
	if _, recorded := source.Tags[RecordTag]; err == nil && settings.Pattern == nil && !recorded {
		return nil
	}
	r := &Route{Source: source.Name, Settings: settings, group: source, targets: map[string]fit{}}
	if err != nil {
		r.report("move-tag", err.Error(), "correct the tag")
	}
	if _, err := readRecord(source.Tags, now); err != nil {
		r.report("move-state", err.Error(), "delete the tag, unless a newer release is using it")
	}
	for _, n := range groups {
		if r.Pattern != nil && r.Pattern.MatchString(n.ID) {
			r.matched = append(r.matched, n)
		}
	}
	return r
}

// pathTo follows the patterns to a group, and lists the groups on the way. It is
// nil if none leads there.
func (r *Route) pathTo(group string, bySource map[string]*Route, visited map[string]bool) []string {
	visited[r.Source] = true
	for _, n := range r.matched {
		name := n.Group.Name
		if name == group {
			return []string{r.Source, group}
		}
		if next := bySource[name]; next != nil && !visited[name] {
			if rest := next.pathTo(group, bySource, visited); rest != nil {
				return append([]string{r.Source}, rest...)
			}
		}
	}
	return nil
}

func (r *Route) fitTargets(nodes predictions) {
	const code = "move-target-unfit"
	source, why := nodes.of(r.Source)
	if source == nil {
		r.report("move-source-unfit", "cannot be emptied step by step, since it "+why, "put that right, or delete tag "+Tag)
		return
	}
	size := oversize(r.group, nodes.store.Machines(r.Source))
	for _, n := range r.matched {
		target, why := nodes.of(n.Group.Name)
		if target == nil {
			r.report(code, "its move target "+n.Group.Name+" "+why, "put that right, or narrow the pattern")
		} else if f, obstacles := compare(source, target, size, r.Ignored); len(obstacles) > 0 {
			r.report(code, "its move target "+n.Group.Name+" "+strings.Join(obstacles, " and "),
				"make the groups alike or narrow the pattern; if no pod minds, list the keys in tag "+IgnoreTag)
		} else {
			r.targets[n.ID] = f
		}
	}
	r.Problems = slices.Compact(r.Problems) // The zones of a split group all say the same.
}

// predictions asks for each group's node once, however many routes name it.
type predictions struct {
	store Templates
	known map[string]*templates.Prediction
}

// of is nil, with the reason, for a group that can take no part in a move.
func (p predictions) of(group string) (node *templates.Prediction, why string) {
	if p.store.ZeroOrMax(group) {
		return nil, "scales only to zero or to its maximum"
	}
	if p.known[group] == nil {
		node, err := p.store.Explain(group, "")
		if err != nil {
			return nil, "has no template: " + err.Error()
		}
		p.known[group] = node
	}
	return p.known[group], ""
}
