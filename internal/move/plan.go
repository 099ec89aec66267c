package move

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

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
	gate func(candidates []*oldNode, f *facts) (allowed []*oldNode, why string)
	// advice is added to the reason why a pod keeps its node.
	advice func(*corev1.Pod) string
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

func (m *Mover) planOf(route *Route, s snapshot) *plan {
	p := &plan{kind: KindMove, source: route.Source, Settings: route.Settings}
	if route.Blocked() {
		p.block(route.Problems[0].Message)
		return p
	}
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
	return p
}

// digest stands for the generation in a record.
func (p *plan) digest() string {
	if p.generation == "" {
		return ""
	}
	return digest(p.generation)[:8]
}
