package scale_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// script drives one group by hand, and is its AWS: two instances and a desired capacity
// that only the script changes, so every read is as stale as a rule needs.
type script struct {
	scale.Cloud
	group  *scale.Group
	aws    awsapi.Group
	now    time.Time
	caller time.Time
	// lose is the kind of call whose next answer never comes.
	lose  string
	calls []string
}

func newScript(desired int) *script {
	s := &script{now: time.Unix(1e9, 0), aws: awsapi.Group{Name: "g", Max: 10, Desired: desired, Zones: []string{"a"}, Instances: []awsapi.Instance{
		{ID: "i-1", Zone: "a", State: "InService"}, {ID: "i-2", Zone: "a", State: "InService"},
	}}}
	config := scale.Config{Epoch: "e", NoWatch: true, Disowns: func(*awsapi.Group) string { return "" }}
	s.group, s.caller = scale.New(config, zap.NewNop(), s.now), s.now
	s.step(scale.Listed(new(s.aws), s.now))
	s.now = s.now.Add(time.Hour)
	return s
}

// step applies the event and answers the calls that follow.
func (s *script) step(event scale.Event) {
	effects := s.group.Step(event, s.now, scale.Facts{Contact: scale.Contact{Since: s.caller, Last: s.now}})
	for _, call := range effects.Calls {
		s.step(call.Answered(call.Send(context.Background(), s, "g")))
	}
	if effects.Turn {
		s.step(scale.Turn(func() {}))
	}
}

func (s *script) GroupNow(context.Context, string) (*awsapi.Group, error) { return new(s.aws), nil }
func (s *script) Suspend(context.Context, string, string) error           { return s.note("suspend") }
func (s *script) Resume(context.Context, string, string) error            { return s.note("resume") }
func (s *script) DeleteTags(context.Context, string, []string) error      { return s.note("untag") }

func (*script) Unprotect(context.Context, string, []string) error { return nil }

func (s *script) PutTags(_ context.Context, _ string, tags map[string]string) error {
	s.aws.Tags, s.aws.Suspended = tags, []string{awsapi.ProcessTerminate}
	return s.note("tag")
}

func (s *script) SetDesired(_ context.Context, _ string, desired int) error {
	return s.note(fmt.Sprint("set ", desired))
}

func (s *script) Terminate(_ context.Context, _ string, _ []string, decrement bool) error {
	return s.note(fmt.Sprint("terminate, decrement ", decrement))
}

func (s *script) note(call string) error {
	if s.calls = append(s.calls, call); s.lose == "" || !strings.HasPrefix(call, s.lose) {
		return nil
	}
	s.lose = ""
	return context.DeadlineExceeded
}

func (s *script) resize(delta int) { s.step((&scale.Request{NodeGroup: "g", Delta: delta}).Made) }

func (s *script) delete() {
	s.step((&scale.Request{NodeGroup: "g", Instances: map[string]scale.DeleteReason{"i-2": scale.Unneeded}}).Made)
}

// inherit brings the autoscaler from a process that has a fence up.
func (s *script) inherit() {
	s.caller, s.aws.Tags, s.aws.Suspended = s.now, map[string]string{scale.FenceTag: "other-1 provider"}, []string{awsapi.ProcessTerminate}
}

func (s *script) wait(d time.Duration) {
	s.now = s.now.Add(d)
	s.step(scale.Tick)
}

func TestWhichWritesAreFenced(t *testing.T) {
	for name, c := range map[string]struct {
		desired int
		run     func(*script)
		calls   []string
	}{
		"an increase":                     {2, func(s *script) { s.resize(1) }, []string{"set 3"}},
		"a deletion":                      {2, (*script).delete, []string{"terminate, decrement true"}},
		"a decrease":                      {3, func(s *script) { s.resize(-1) }, []string{"tag", "suspend", "set 2"}},
		"increases that no read shows":    {2, func(s *script) { s.resize(1); s.wait(45 * time.Second); s.resize(1) }, []string{"set 3", "set 4"}},
		"an increase that someone undid":  {2, func(s *script) { s.resize(2); s.wait(61 * time.Second); s.resize(3) }, []string{"set 4", "set 5"}},
		"an increase after a takeover":    {2, func(s *script) { s.caller = s.now; s.resize(1) }, []string{"tag", "suspend", "set 3"}},
		"a deletion after a takeover":     {2, func(s *script) { s.caller = s.now; s.delete() }, []string{"tag", "suspend", "terminate, decrement true"}},
		"an increase after a lost answer": {2, func(s *script) { s.lose = "set"; s.resize(1); s.wait(time.Second) }, []string{"set 3", "tag", "suspend", "set 3"}},
		"a deletion after a lost answer": {
			2, func(s *script) { s.lose = "terminate"; s.delete() },
			[]string{"terminate, decrement true", "terminate, decrement false", "tag", "suspend", "set 1"},
		},
		"a write waits until another process must have seen the takeover": {
			2, func(s *script) { s.inherit(); s.resize(1); s.wait(34 * time.Second) }, []string{"tag"},
		},
		"and then goes ahead":               {2, func(s *script) { s.inherit(); s.resize(1); s.wait(35 * time.Second) }, []string{"tag", "set 3"}},
		"no write follows a fence in doubt": {3, func(s *script) { s.lose = "suspend"; s.resize(-1) }, []string{"tag", "suspend"}},
		"the hold outlasts a launch and a read": {
			3, func(s *script) { s.resize(-1); s.aws.Desired = 2; s.wait(scale.MaxHiddenLaunch + scale.MaxReadLag) },
			[]string{"tag", "suspend", "set 2"},
		},
		"surplus is taken in before the fence is lifted": {
			3, func(s *script) {
				s.resize(-1)
				s.aws.Desired, s.aws.Instances = 2, append(s.aws.Instances, awsapi.Instance{ID: "i-late", Zone: "a", State: "InService"})
				s.wait(scale.Hold)
				s.aws.Desired = 3
				s.wait(10 * time.Second)
			},
			[]string{"tag", "suspend", "set 2", "set 3", "resume", "untag"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(c.desired)
			c.run(s)
			if diff := cmp.Diff(c.calls, s.calls); diff != "" {
				t.Error(diff)
			}
		})
	}
}
