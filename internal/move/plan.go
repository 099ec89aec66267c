package move

import (
	"slices"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
)

// Kind is the use that the engine is put to.
type Kind string

// KindMove takes a group's pods to other groups.
const KindMove Kind = "move"

// plan is what is wanted of one source: which of its nodes should go, and where
// their pods should. It is made afresh from memory before each look.
type plan struct {
	kind Kind
	// source is the name of an Auto Scaling group.
	source string
	Settings
	// old are the instances that should go. Unless they are ordered, the emptiest goes first.
	old     []string
	ordered bool
	// targets may be the source's own node groups. Their instances that are not old are room.
	// A plan without targets calls its step off.
	targets []*nodegroup.NodeGroup
	// hold is a reason to buy and offer nothing now. holdBlocks says that only a person can end it.
	hold       string
	holdBlocks bool
	// generation names what the new nodes are. When it changes, setbacks are forgotten.
	generation string

	// The rest may be nil.

	// choosesZone reports whether a node group of several zones can be asked for a node in one.
	choosesZone func(*nodegroup.NodeGroup) bool
	// gate picks, of the old nodes whose room is ready, those that may be offered, best
	// first. It says why if that is none.
	gate func(candidates []*oldNode, ahead int, f *facts) (allowed []*oldNode, why string)
	// newest are the source's instances that are not old, latest first, as of the last poll.
	newest []string
	// balance is set while the source's zones must be kept even.
	balance *balance
}

// inPlace reports whether the source is its own target.
func (p *plan) inPlace() bool {
	return slices.ContainsFunc(p.targets, func(n *nodegroup.NodeGroup) bool { return n.Group.Name == p.source })
}

// groups names the Auto Scaling groups that the plan involves.
func (p *plan) groups() []string {
	names := []string{p.source}
	for _, n := range p.targets {
		names = append(names, n.Group.Name)
	}
	return names
}

func (p *plan) block(reason string) {
	p.hold = reason
	p.holdBlocks = true
}

// planOf is nil for a replacement whose nodes have not been reviewed yet.
func (m *Mover) planOf(mv *move, s snapshot) *plan {
	route, report := mv.route, m.Outdated.Report(mv.source)
	p := &plan{kind: route.kind(), source: route.Source, Settings: route.Settings}
	switch {
	case route.Blocked():
		p.block(route.Problems[0].Message)
	case route.replaces && !report.Wanted:
		return nil
	case mv.replacesNow(report):
		p.planReplacement(s.byGroup[route.Source], report)
	default:
		p.planMove(route, s)
	}
	if p.hold == "" && len(p.old) > 0 && len(p.targets) > 0 && !route.window.Open(s.now) {
		p.hold = "drains may start only in the window " + route.window.String()
	}
	return p
}

func (p *plan) planMove(route *Route, s snapshot) {
	for _, id := range route.targets {
		if n := s.byRef[ref(id)]; n != nil {
			p.targets = append(p.targets, n)
		}
	}
	for _, instance := range s.byGroup[route.Source][0].Group.Instances {
		if capacity.Fills(instance) {
			p.old = append(p.old, instance.ID)
		}
	}
}

// digest stands for the generation in a record.
func (p *plan) digest() string {
	if p.generation == "" {
		return ""
	}
	return digest(p.generation)[:8]
}
