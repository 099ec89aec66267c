package scale_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// pollStep is shorter than the real one, so that histories show when a rule first allows something.
const pollStep = 5 * time.Second

// script drives one group by hand. It starts with the instances i-1 and i-2, a maximum of
// 10, and an autoscaler that has been calling for an hour and goes on doing so.
type script struct {
	cloud
	t      *testing.T
	config scale.Config
	group  *scale.Group
	facts  scale.Facts
	silent bool
	// crowded says that other groups are taking every turn at background work.
	crowded bool

	began, wakeAt time.Time
	// answers have been given by AWS, and are kept from the group.
	answers []scale.Event
	// repeats are calls to be sent once some time has passed.
	repeats []scale.Call
	steps   int
}

func newScript(t *testing.T) *script {
	s := &script{cloud: newCloud(), t: t}
	s.config = scale.Config{Epoch: "e", NoWatch: true, Disowns: func(g *awsapi.Group) string { return g.Tags["disowned"] }}
	s.began = s.now
	return s
}

func (s *script) start() {
	s.now = s.began.Add(-time.Hour)
	s.facts.Since = s.now
	s.group = scale.New(s.config, zap.NewNop(), s.now)
	s.poll()
	s.now = s.began
	s.poll()
}

func (s *script) poll() { s.step(scale.Listed(s.read(), s.now)) }

// step applies the event and answers the calls that follow.
func (s *script) step(event scale.Event) {
	if s.steps++; s.steps > 5000 {
		s.t.Fatal("the group never comes to rest")
	}
	if !s.silent {
		s.facts.Last = s.now
	}
	effects := s.group.Step(event, s.now, s.facts)
	s.wakeAt = effects.WakeAt
	for _, notify := range effects.Notify {
		notify()
	}
	for _, call := range effects.Calls {
		if call.After > 0 {
			s.repeats = append(s.repeats, call)
		} else {
			s.send(call)
		}
	}
	if effects.Turn && !s.crowded {
		s.step(scale.Turn(func() {}))
	}
}

func (s *script) send(call scale.Call) {
	s.slow = false
	if answer := call.Answered(call.Send(context.Background(), s, "g")); s.slow {
		s.answers = append(s.answers, answer)
	} else {
		s.step(answer)
	}
}

func (s *script) wait(d time.Duration) {
	for end := s.now.Add(d); s.now.Before(end); {
		pollAt := s.began.Add(s.now.Sub(s.began).Truncate(pollStep) + pollStep)
		next := []time.Time{end, pollAt}
		if !s.wakeAt.IsZero() {
			next = append(next, s.wakeAt)
		}
		if s.now = slices.MinFunc(next, time.Time.Compare); s.now.Equal(pollAt) {
			s.poll()
		} else {
			s.step(scale.Tick)
		}
		due := s.repeats
		s.repeats = nil
		for _, call := range due {
			s.send(call)
		}
	}
}

func (s *script) request(r *scale.Request) {
	r.NodeGroup, r.Accepted = "g", func() {}
	r.Done = func(err error) {
		if err != nil {
			kind, _, _ := strings.Cut(err.Error(), ":")
			s.note("fails as " + kind)
		}
	}
	s.step(r.Made)
}

// do carries out what the autoscaler does and how time passes. The rest is the cloud's.
func (s *script) do(command string) {
	verb, object, _ := strings.Cut(command, " ")
	number, _ := strconv.Atoi(object)
	switch verb {
	case "increase":
		s.request(&scale.Request{Delta: number})
	case "decrease":
		s.request(&scale.Request{Delta: -number})
	case "delete":
		s.request(&scale.Request{Instances: map[string]scale.DeleteReason{object: scale.Unneeded}})
	case "registers":
		s.facts.PendingNodes = []string{object}
	case "new-leader":
		s.facts.Since, s.silent = s.now, false
	case "silence":
		s.silent = true
	case "calls":
		s.silent = false
	case "hang-up":
		s.facts.Contact, s.silent = scale.Contact{}, true
	case "wait":
		s.wait(time.Duration(number) * time.Second)
	case "restart":
		s.config.Epoch = "restarted"
		s.group = scale.New(s.config, zap.NewNop(), s.now)
		s.poll()
	case "poll":
		s.poll()
	case "answer":
		answer := s.answers[0]
		s.answers = s.answers[1:]
		s.step(answer)
	case "crowded":
		s.crowded = true
	case "synchronous":
		s.config.Mode.Synchronous = true
	case "read-only":
		s.config.ReadOnly = true
	case "status":
		s.noteStatus()
	default:
		if !s.change(verb, object, number) {
			s.t.Fatalf("no such command: %q", command)
		}
	}
}

func (s *script) noteStatus() {
	n := s.group.NodeGroups()[0]
	s.note(fmt.Sprint("target ", n.Target))
	if n.Fence.State != "" {
		s.note(fmt.Sprint("fence ", n.Fence.State, " for ", s.now.Sub(n.Fence.Since).Seconds()))
	}
	if n.Fence.Obstacle != "" {
		s.note(string(n.Fence.Obstacle))
	}
}

// takeOutcomes gives a line for each second in which something has happened.
func (s *script) takeOutcomes() (lines []string) {
	for i, o := range s.outcomes {
		if i > 0 && o.at.Equal(s.outcomes[i-1].at) {
			lines[len(lines)-1] += ", " + o.what
		} else {
			lines = append(lines, fmt.Sprint("> ", o.at.Sub(s.began).Seconds(), ": ", o.what))
		}
	}
	s.outcomes = nil
	return lines
}
