package inspect_test

import (
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/inspect"
	"github.com/asgprovider/asg-provider/internal/outdated"
	"github.com/asgprovider/asg-provider/internal/window"
)

func TestCommandsShowWhatIsOutdatedAndWhatStopsItsReplacement(t *testing.T) {
	optIn := func(more func(*setUp)) func(*setUp) {
		return func(s *setUp) {
			s.Tags[outdated.ReplaceTag] = "true"
			more(s)
		}
	}
	deny := func(action string) func(*setUp) {
		return func(s *setUp) { simtest.Fail(s.sim, action, simtest.Denied()) }
	}
	for want, spoil := range map[string]func(*setUp){
		`\ng .* 2 InService +2 `: func(*setUp) {},
		`Launch template: +g, version 2 \(\$Latest\)\nImage: +ami-\w+ \(amazon-eks-node.*, resolve:ssm:/image\)\n`: func(*setUp) {},
		`g would no longer launch 2 of its nodes \(i-\w+ has launch template version 1, not 2\); tag it`:           func(*setUp) {},
		`AWS denied ec2:DescribeInstances`:                 optIn(deny("ec2:DescribeInstances")),
		`AWS denied autoscaling:DescribeInstanceRefreshes`: optIn(deny("autoscaling:DescribeInstanceRefreshes")),
		`is at its maximum of 2`:                           optIn(func(s *setUp) { s.Max = 2 }),
		`EKS replaces the outdated nodes of its own`:       optIn((*setUp).managedByEKS),
		`max-node-age must be a duration`:                  func(s *setUp) { s.Tags[outdated.MaxAgeTag] = "monthly" },
		`move-window ends in "9-17"`:                       func(s *setUp) { s.Tags[window.Tag] = "Mon-Fri 9-17" },
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSetUp()
				s.Desired = 2
				spoil(s)
				simtest.Add(s.sim, s.Group, s.template)
				s.template.InstanceType = "m5.large"
				s.template.ImageID = awsapi.ImageAliasPrefix + "/image"
				s.sim.SetImageAlias(s.template.ImageID, awssim.ImageAL2023)
				s.sim.AddVersion("g", s.template)
				s.sim.Edit("g", func(g *awssim.Group) { g.Template.Version = awsapi.VersionLatest })

				var text strings.Builder
				s.resurvey(t, "").ListGroups(t.Context()).WriteText(&text)
				s.resurvey(t, "").Explain().WriteText(&text)
				s.resurvey(t, "").Check(t.Context(), inspect.CheckOptions{}).WriteText(&text)
				if !regexp.MustCompile(want).MatchString(text.String()) {
					t.Errorf("not in:\n%s", &text)
				}
			})
		})
	}
}
