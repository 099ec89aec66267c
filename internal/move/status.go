package move

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
)

// Status is one move, for operators.
type Status struct {
	Kind    Kind   `json:"kind"`
	State   State  `json:"state"`
	Message string `json:"message"`
	// NodesLeft counts the old nodes that are still to go.
	NodesLeft int `json:"nodesLeft"`
	// ExtraNodes counts the targets' empty nodes and open slots, during a step and after a setback.
	ExtraNodes int `json:"extraNodes"`
	// Blocked has the nodes that cannot go now, of those that have been examined.
	Blocked []Obstacle `json:"blocked,omitempty"`
	// Stuck says that the move is unlikely to end unless someone steps in.
	Stuck bool `json:"stuck,omitempty"`
}

// Notes says the same in a few lines.
func (s Status) Notes() []string {
	const shown = 5
	notes := []string{fmt.Sprintf("%s: %s", s.Kind, s.Message)}
	if s.NodesLeft > 0 {
		notes[0] = fmt.Sprintf("%s, %d to go: %s", s.Kind, s.NodesLeft, s.Message)
	}
	for _, o := range s.Blocked[:min(len(s.Blocked), shown)] {
		notes = append(notes, o.Node+" stays: "+o.String())
	}
	if more := len(s.Blocked) - shown; more > 0 {
		notes = append(notes, fmt.Sprintf("%d more nodes stay; -o yaml lists them", more))
	}
	return notes
}

// result is the outcome of a look. It holds no pod.
type result struct {
	Status
	at      time.Time
	offered []offer
	// protected gives the node group of each instance, and extra the empty nodes of each target.
	protected map[string]string
	extra     map[string]int
}

type offer struct{ instance, group string }

func (l *look) resultOf(d decision) result {
	r := result{at: l.now, protected: map[string]string{}, extra: map[string]int{}, Status: Status{
		Kind: l.plan.kind, State: d.state, Message: d.message, NodesLeft: l.left(), ExtraNodes: sum(l.mv.claim.idle),
	}}
	for _, n := range d.offered {
		r.offered = append(r.offered, offer{n.instance, n.group})
	}
	maps.Copy(r.protected, l.mv.step.used)
	for _, in := range membersOf(l.plan.targets) {
		if l.mv.step.bought[in.ID] != "" && l.mv.old[in.ID] == nil {
			r.protected[in.ID] = in.of.ID
		}
	}
	for _, n := range l.plan.targets {
		if l.mv.claim.idle[n.ID] > 0 {
			r.extra[n.ID] = l.idleOf(n)
		}
	}
	if d.state == Done {
		return r
	}
	unread, lasting := 0, 0
	for _, known := range l.mv.old {
		if known.readAt.IsZero() {
			unread++
		}
		if known.obstacle != nil {
			r.Blocked = append(r.Blocked, *known.obstacle)
			if !known.waits {
				lasting++
			}
		}
	}
	slices.SortFunc(r.Blocked, func(a, b Obstacle) int { return cmp.Compare(a.Node, b.Node) })
	switch {
	case d.message != nothingToMove:
	case unread > 0:
		r.Message = "none of the old nodes examined so far can go"
	case lasting > 0:
		r.State = Blocked
		r.Message = "no old node can go as things stand"
	}
	r.Stuck = r.State == Blocked || d.record.stalls > 0 || d.stuck
	return r
}

// conclude shows the result at once if it changes what the autoscaler is told.
func (m *Mover) conclude(mv *move, r result) {
	m.locked(func() {
		told := len(mv.result.offered)+len(mv.result.protected)+len(r.offered)+len(r.protected) > 0
		if mv.result = r; told {
			m.publish()
		}
	})
}

// statusFor is the result of the last look, unless something keeps this process from looking.
func (mv *move) statusFor(obstacle string) Status {
	status := Status{Kind: cmp.Or(mv.result.Kind, mv.route.kind()), State: Waiting}
	switch {
	case mv.route.Blocked():
		status.State = Blocked
		status.Message = mv.route.Problems[0].Message
		status.Stuck = true
	case obstacle == noAutoscaler:
		status.State = Idle
		status.Message = obstacle
	case obstacle != "":
		status.Message = obstacle
	case mv.result.State == "":
		status.Message = "its nodes have yet to be examined"
	default:
		status = mv.result.Status
	}
	return status
}

// announce logs each change of state or of reason.
func (m *Mover) announce(mv *move, s Status) {
	if s.State == mv.logged.State && (s.Message == mv.logged.Message || s.State == BackingOff) {
		return
	}
	mv.logged = Status{State: s.State, Message: s.Message}
	level := zap.InfoLevel
	if s.State == Blocked || s.State == BackingOff {
		level = zap.WarnLevel
	}
	m.log.Log(level, string(s.Kind), zap.String("group", mv.source), zap.String("state", string(s.State)), zap.String("detail", s.Message))
}
