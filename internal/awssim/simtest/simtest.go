// Package simtest joins the real SDK to a simulator without sockets, so that
// tests can run on the clock of testing/synctest.
package simtest

import (
	"cmp"
	"maps"
	"net/http"
	"net/http/httptest"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
)

// The tag that Add gives to groups, and the flag value that finds them.
const (
	EnabledTag = "k8s.io/cluster-autoscaler/enabled"
	Discovery  = "asg:tag=" + EnabledTag
)

type direct struct{ http.Handler }

func (d direct) Do(request *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	d.ServeHTTP(reply, request)
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	return reply.Result(), nil
}

// Config points the SDK at the simulator, whatever the environment says.
func Config(sim *awssim.Sim) aws.Config {
	config := (&awssim.Server{URL: "http://127.0.0.1:9"}).Config()
	config.HTTPClient = direct{sim.Handler()}
	return config
}

// Add creates a discoverable group with a launch template of the same name. The
// defaults are the name g, a maximum of 20, and m5.large on AL2023.
func Add(sim *awssim.Sim, group awssim.Group, template awsapi.LaunchTemplate) {
	group.Name, group.Max = cmp.Or(group.Name, "g"), cmp.Or(group.Max, 20)
	if template.Requirements == nil {
		template.InstanceType = cmp.Or(template.InstanceType, "m5.large")
	}
	if group.LaunchConfiguration != "" {
		sim.AddLaunchConfiguration(group.LaunchConfiguration, template)
	} else if group.Template == (awsapi.TemplateRef{}) {
		group.Template = sim.AddLaunchTemplate(group.Name, template)
	}
	tags := map[string]string{EnabledTag: "true"}
	maps.Copy(tags, group.Tags)
	group.Tags = tags
	sim.AddGroup(group)
}

// Mixed is a policy over the given on-demand types.
func Mixed(types ...string) *awsapi.MixedPolicy {
	policy := &awsapi.MixedPolicy{OnDemandPercent: 100, SpotStrategy: "price-capacity-optimized"}
	for _, name := range types {
		policy.Overrides = append(policy.Overrides, awsapi.Override{InstanceType: name})
	}
	return policy
}

// Spot is a policy over the given Spot types.
func Spot(types ...string) *awsapi.MixedPolicy {
	policy := Mixed(types...)
	policy.OnDemandPercent = 0
	return policy
}

// Zones are the simulator's three zones.
func Zones() []string { return []string{awssim.Region + "a", awssim.Region + "b", awssim.Region + "c"} }

// Fail makes every call of an IAM action, or of all for "", fail with no effect.
// A nil error ends that.
func Fail(sim *awssim.Sim, action string, err *awssim.Error) {
	sim.Configure(func(s *awssim.Settings) {
		s.Intercept = func(called string) awssim.Fault {
			if action != "" && called != action {
				return awssim.Fault{}
			}
			return awssim.Fault{Before: err}
		}
	})
}

// Denied is what AWS answers to a role that lacks a permission.
func Denied() *awssim.Error {
	return &awssim.Error{Status: http.StatusForbidden, Code: "AccessDenied", Message: "not authorized"}
}
