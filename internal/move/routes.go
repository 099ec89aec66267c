package move

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/outdated"
	"github.com/asgprovider/asg-provider/internal/window"
)

const zeroOrMax = "scales only to zero or to its maximum"

// Templates says what each group's nodes are like. See templates.Store.
type Templates interface {
	Node(group, zone string) ([]byte, error)
	ZeroOrMax(group string) bool
}

// Route is where one group's pods may be moved.
type Route struct {
	// Source is the name of an Auto Scaling group.
	Source string
	Settings
	Problems []Problem

	// targets are the ids of the matched node groups that can be used.
	targets []string
	matched []*nodegroup.NodeGroup
	// replaces is set if the source asks for its nodes to be replaced in place.
	replaces bool
	// window is nil if drains may start at any time.
	window *window.Window
}

// Problem keeps a move from starting, or from using one of its targets.
type Problem struct {
	// Code is stable, for scripts.
	Code, Message, Fix string
}

// Blocked reports whether the problems leave the pods nowhere to go.
func (r *Route) Blocked() bool { return len(r.Problems) > 0 && len(r.targets) == 0 }

func (r *Route) wanted() bool { return r.Pattern != nil || r.replaces }

func (r *Route) kind() Kind {
	if r.replaces && r.Pattern == nil {
		return KindReplace
	}
	return KindMove
}

func (r *Route) report(code, message, fix string) {
	r.Problems = append(r.Problems, Problem{code, message, fix})
}

// Routes has an entry for each group that asks for a move or a replacement, or has the record of one.
func Routes(groups []*nodegroup.NodeGroup, store Templates, now time.Time) (routes []*Route) {
	bySource := map[string]*Route{}
	for _, n := range groups {
		if bySource[n.Group.Name] != nil {
			continue
		}
		if r := readRoute(n.Group, groups, now); r != nil {
			routes = append(routes, r)
			bySource[r.Source] = r
		}
	}
	for _, r := range routes {
		switch cycle := r.pathTo(r.Source, bySource, map[string]bool{}); {
		case len(r.Problems) > 0 || !r.wanted():
		case store.ZeroOrMax(r.Source):
			r.report("move-source-unfit", "cannot be emptied step by step, since it "+zeroOrMax, "put that right, or delete the tag that asks for it")
		case r.Pattern == nil:
			if _, err := store.Node(r.Source, ""); err != nil {
				r.report("replace-unfit", "its pods cannot be checked against a new node, since it has no template: "+err.Error(), "put that right")
			}
		case len(r.matched) == 0:
			r.report("move-unmatched", fmt.Sprintf("pattern %q of tag %s matches no group", r.Pattern, Tag), "match the ids that `provider-server groups` prints, letter case too")
		case slices.ContainsFunc(r.matched, func(n *nodegroup.NodeGroup) bool { return n.Group.Name == r.Source }):
			r.report("move-to-itself", fmt.Sprintf("pattern %q of tag %s matches the group itself", r.Pattern, Tag), "a pattern matches anywhere in an id, so narrow it or anchor it with ^ and $")
		case cycle != nil:
			r.report("move-cycle", "its pods would move in a circle: "+strings.Join(cycle, " to "), "delete tag "+Tag+" from the group where they should stay")
		default:
			r.findTargets(store)
		}
	}
	return routes
}

func readRoute(source *awsapi.Group, groups []*nodegroup.NodeGroup, now time.Time) *Route {
	settings, err := ReadSettings(source.EffectiveTags())
	r := &Route{Source: source.Name, Settings: settings}
	if err != nil {
		r.report("move-tag", err.Error(), "correct the tag")
	}
	if r.window, err = window.Of(source); err != nil {
		r.report("move-window", err.Error(), "correct the tag, or remove it")
	}
	replacement, err := outdated.ReadSettings(source)
	if r.replaces = err != nil || replacement.OptsIn(); err != nil {
		r.report("replace-tag", err.Error(), "correct the tag, or remove it")
	}
	if _, recorded := source.Tags[RecordTag]; !r.wanted() && len(r.Problems) == 0 && !recorded {
		return nil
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

// findTargets leaves out the groups that cannot be resized node by node, or whose
// nodes cannot be predicted. Whether pods fit is asked of each pod, when its turn comes.
func (r *Route) findTargets(store Templates) {
	for _, n := range r.matched {
		why := zeroOrMax
		if _, err := store.Node(n.Group.Name, n.Zone); err != nil {
			why = "has no template: " + err.Error()
		} else if !store.ZeroOrMax(n.Group.Name) {
			r.targets = append(r.targets, n.ID)
			continue
		}
		r.report("move-target-unfit", "its move target "+n.Group.Name+" "+why, "put that right, or narrow the pattern")
	}
	r.Problems = slices.Compact(r.Problems) // The zones of a split group all say the same.
}
