package inspect_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// moveTo adds a group that is like g but for the edit, and tags g to move to all such.
func (s *setUp) moveTo(name string, edit func(tags map[string]string, template *awsapi.LaunchTemplate)) {
	tags, template := map[string]string{}, s.template
	if edit != nil {
		edit(tags, &template)
	}
	simtest.Add(s.sim, awssim.Group{Group: awsapi.Group{Name: name, Tags: tags}}, template)
	s.Tags[move.Tag] = "^new"
}

func moveSpoilers() map[string]func(s *setUp, raise bool) {
	onSource := func(key, bad, good string) func(*setUp, bool) {
		return func(s *setUp, raise bool) {
			s.moveTo("new", nil)
			s.Tags[key] = either(raise, bad, good)
		}
	}
	const record = "v1 failed since=2000-01-01T00:00:00Z failures=1 stalls=0 source=3 goal=0 extra=0 target=new"
	return map[string]func(*setUp, bool){
		"error move-tag (pattern)":     onSource(move.Tag, "*new*", " .*new.*\r\n"),
		"error move-tag (empty)":       onSource(move.Tag, " ", "new"),
		"error move-tag (twice)":       onSource(strings.ToUpper(move.Tag), "other", "^new"),
		"error move-tag (extra nodes)": onSource(move.ExtraNodesTag, "0", "5%"),
		"error move-tag (timeout)":     onSource(move.TimeoutTag, "30", "30 M"),
		"error move-unmatched":         onSource(move.Tag, "New", "new"),
		"error move-to-itself":         onSource(move.Tag, ".*", "e"),
		"error move-state (version)":   onSource(move.RecordTag, strings.Replace(record, "v1", "v3", 1), record),
		"error move-state (date)":      onSource(move.RecordTag, strings.Replace(record, "2000", "2100", 1), record),
		"error move-state (count)":     onSource(move.RecordTag, strings.Replace(record, "=1", "=-1", 1), record),
	}
}

func TestGroupsThatCannotBeResizedNodeByNodeTakeNoPartInAMove(t *testing.T) {
	const zeroOrMax = templates.TagPrefix + "autoscaling-options/zeroormaxnodescaling"
	spoil := func(tags map[string]string, _ *awsapi.LaunchTemplate) { tags[zeroOrMax] = "true" }
	for want, prepare := range map[string]func(*setUp){
		"error move-target-unfit":   func(s *setUp) { s.moveTo("new", spoil) },
		"warning move-target-unfit": func(s *setUp) { s.moveTo("new", spoil); s.moveTo("newer", nil) },
		"error move-source-unfit":   func(s *setUp) { s.moveTo("new", nil); spoil(s.Tags, nil) },
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newSetUp()
			prepare(s)
			if got := s.findings(t); !slices.ContainsFunc(got, func(finding string) bool { return strings.HasPrefix(finding, want) }) {
				t.Errorf("no %s in %q", want, got)
			}
		})
	}
}

func TestEveryGroupOfACycleIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSetUp()
		for name, to := range map[string]string{"new": "^old$", "old": "^g$", "outside": "^g$"} {
			s.moveTo(name, func(tags map[string]string, _ *awsapi.LaunchTemplate) { tags[move.Tag] = to })
		}
		const circle = "error move-cycle: its pods would move in a circle: "
		want := []string{circle + "g to new to old to g", circle + "new to old to g to new", circle + "old to g to new to old"}
		if got := s.findings(t); !slices.Equal(got, want) {
			t.Errorf("findings: %q", got)
		}
	})
}

func TestARoleThatCannotTagCannotMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSetUp()
		s.moveTo("new", nil)
		s.sim.Configure(func(settings *awssim.Settings) {
			settings.Allowed = []string{"autoscaling:DescribeAutoScalingGroups", "sts:GetCallerIdentity", "iam:SimulatePrincipalPolicy"}
		})
		if got := s.findings(t); !slices.Contains(got, "error cannot-move: "+awssim.Role+" may not call autoscaling:CreateOrUpdateTags, autoscaling:DeleteTags") {
			t.Errorf("findings: %q", got)
		}
	})
}
