package scale_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
)

// cloud is an AWS that applies writes and does nothing of its own accord, so that a
// history can put each launch, fault and stale read exactly where a rule needs it.
type cloud struct {
	scale.Cloud
	now   time.Time
	truth awsapi.Group
	// Reads show saved while stale is set.
	saved *awsapi.Group
	stale bool

	history       []awsapi.Activity
	eksStatus     string
	raisesNothing bool
	launched      int
	// faults holds what goes wrong with the next call of each kind. A denial stays.
	faults map[string]string
	// slow says that the last call's answer is to be held back.
	slow     bool
	outcomes []outcome
}

type outcome struct {
	at   time.Time
	what string
}

func newCloud() cloud {
	c := cloud{now: time.Unix(1e9, 0), faults: map[string]string{}}
	c.truth = awsapi.Group{Name: "g", Max: 10, Desired: 2, Zones: []string{"a"}, Tags: map[string]string{}}
	c.land(2, "InService")
	return c
}

// change carries out a command that is AWS's, the owner's or another process's doing.
func (c *cloud) change(verb, object string, number int) (known bool) {
	g := &c.truth
	switch verb {
	case "desired":
		g.Desired = number
	case "maximum":
		g.Max = number
	case "lands":
		c.land(number, "InService")
	case "starts":
		c.land(number, "Pending")
	case "goes":
		g.Instances = slices.DeleteFunc(g.Instances, func(in awsapi.Instance) bool { return in.ID == object })
	case "ends":
		c.instance(object).State = "Terminating"
	case "serves":
		c.instance(object).State = "InService"
	case "protected":
		c.instance(object).Protected = true
	case "suspended":
		g.Suspended = append(g.Suspended, object)
	case "resumed":
		g.Suspended = nil
	case "deleting":
		g.Deleting = true
	case "tagged":
		key, value, _ := strings.Cut(object, "=")
		g.Tags[key] = value
	case "untagged":
		delete(g.Tags, scale.FenceTag)
	case "other-tags":
		for i := range number {
			g.Tags[fmt.Sprint("t", i)] = ""
		}
	case "rival": // Another process tagged and suspended so many seconds ago.
		at := c.now.Unix() - int64(number)
		g.Tags[scale.FenceTag] = fmt.Sprintf("other-1.%d.%d provider", at, at)
		g.Suspended = []string{awsapi.ProcessTerminate}
	case "eks":
		g.Tags[awsapi.TagEKSCluster], g.Tags[awsapi.TagEKSNodegroup], c.eksStatus = "c", "n", object
	case "Launching", "Terminating":
		id, cause, _ := strings.Cut(object, " ")
		start := c.now.Add(time.Duration(len(c.history)))
		c.history = slices.Insert(c.history, 0, awsapi.Activity{Description: verb + " EC2 instance: " + id, Cause: cause, Start: start})
	case "launches-raise":
		c.raisesNothing = object == "nothing"
	case "save":
		c.saved = clone(g)
	case "stale", "fresh":
		c.stale = verb == "stale"
	case "denied", "allowed", "throttled", "lost", "unanswered", "slow":
		c.faults[object] = verb
	default:
		return false
	}
	return true
}

func (c *cloud) land(count int, state string) []awsapi.Instance {
	for range count {
		c.launched++
		c.truth.Instances = append(c.truth.Instances, awsapi.Instance{ID: fmt.Sprint("i-", c.launched), Zone: "a", State: state})
	}
	return slices.Clone(c.truth.Instances[len(c.truth.Instances)-count:])
}

func (c *cloud) instance(id string) *awsapi.Instance {
	return &c.truth.Instances[slices.IndexFunc(c.truth.Instances, func(in awsapi.Instance) bool { return in.ID == id })]
}

func clone(g *awsapi.Group) *awsapi.Group {
	copied := *g
	copied.Instances, copied.Suspended, copied.Tags = slices.Clone(g.Instances), slices.Clone(g.Suspended), maps.Clone(g.Tags)
	return &copied
}

func (c *cloud) read() *awsapi.Group {
	if c.stale {
		return c.saved
	}
	return clone(&c.truth)
}

func (c *cloud) note(what string) { c.outcomes = append(c.outcomes, outcome{c.now, what}) }

// call applies a write unless its fault prevents that. A lost call has no effect, and an
// unanswered one has; the group cannot tell them apart.
func (c *cloud) call(what string, apply func()) error {
	kind, _, _ := strings.Cut(what, " ")
	fault := c.faults[kind]
	if fault != "denied" {
		delete(c.faults, kind)
	}
	if fault == "" || fault == "allowed" {
		c.note(what)
	} else {
		c.note(what + " (" + fault + ")")
	}
	switch c.slow = fault == "slow"; fault {
	case "denied":
		return &awssim.Error{Status: http.StatusForbidden, Code: "AccessDenied"}
	case "throttled":
		return awssim.Throttled()
	case "lost":
		return awssim.Unavailable()
	case "unanswered":
		apply()
		return awssim.Unavailable()
	}
	apply()
	return nil
}

func (c *cloud) GroupNow(context.Context, string) (*awsapi.Group, error) {
	if c.faults["read"] == "" {
		return c.read(), nil
	}
	return c.read(), c.call("read", func() {})
}

func (c *cloud) Activities(context.Context, string, time.Time) ([]awsapi.Activity, error) {
	return c.history, c.call("list activities", func() {})
}

func (c *cloud) Nodegroup(context.Context, string, string) (awsapi.Nodegroup, error) {
	return awsapi.Nodegroup{Status: c.eksStatus}, c.call("ask EKS", func() {})
}

func (c *cloud) SetDesired(_ context.Context, _ string, desired int) error {
	return c.call(fmt.Sprint("set ", desired), func() { c.truth.Desired = desired })
}

func (c *cloud) Terminate(_ context.Context, _ string, ids []string, decrement bool) error {
	what := "terminate " + strings.Join(ids, " ")
	if !decrement {
		what += " with no decrement"
	}
	return c.call(what, func() {
		for _, id := range ids {
			c.instance(id).State = "Terminating"
		}
		if decrement {
			c.truth.Desired -= len(ids)
		}
	})
}

func (c *cloud) Launch(_ context.Context, request awsapi.LaunchRequest) (result awsapi.LaunchResult, err error) {
	err = c.call(fmt.Sprint("launch ", request.Capacity), func() {
		if result.Instances = c.land(request.Capacity, "InService"); !c.raisesNothing {
			c.truth.Desired += request.Capacity
		}
	})
	return result, err
}

func (c *cloud) Suspend(_ context.Context, _, process string) error {
	return c.call("suspend", func() { c.truth.Suspended = append(c.truth.Suspended, process) })
}

func (c *cloud) Resume(context.Context, string, string) error {
	return c.call("resume", func() { c.truth.Suspended = nil })
}

func (c *cloud) Unprotect(_ context.Context, _ string, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	return c.call("unprotect "+strings.Join(ids, " "), func() {})
}

func (c *cloud) PutTags(_ context.Context, _ string, tags map[string]string) error {
	what := "tag"
	if strings.HasSuffix(tags[scale.FenceTag], " owner") {
		what = "tag as the owner's"
	}
	return c.call(what, func() { maps.Copy(c.truth.Tags, tags) })
}

func (c *cloud) DeleteTags(_ context.Context, _ string, keys []string) error {
	return c.call("untag", func() {
		maps.DeleteFunc(c.truth.Tags, func(key, _ string) bool { return slices.Contains(keys, key) })
	})
}
