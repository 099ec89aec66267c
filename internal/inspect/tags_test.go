package inspect_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/templates"
)

func TestApplyAddsMissingTagsOrNone(t *testing.T) {
	for existing, wantAdded := range map[int]int{45: 3, 46: 0} {
		synctest.Test(t, func(t *testing.T) {
			s := newSetUp()
			s.Tags[templates.TagPrefix+"label/team"] = "mine"
			s.Tags["aws:cloudformation:stack-name"] = "does not count"
			for i := range existing {
				s.Tags[fmt.Sprint(i)] = ""
			}
			survey := s.survey(t, "g")
			list, err := survey.Tags()
			if err != nil {
				t.Fatal(err)
			}
			before := len(s.sim.Group("g").Tags)
			err = survey.Apply(t.Context(), list)
			after := s.sim.Group("g").Tags
			if len(after)-before != wantAdded || (err != nil) != (wantAdded == 0) || after[templates.TagPrefix+"label/team"] != "mine" {
				t.Errorf("with %d tags: added %d, error %v", before, len(after)-before, err)
			}
		})
	}
}

func TestApplyAddsMoreTagsThanOneCallTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSetUp()
		var labels []string
		for i := range 28 {
			labels = append(labels, fmt.Sprintf("--node-labels=label%d=x", i))
		}
		s.template.UserData = awssim.NodeConfig(labels...)
		survey := s.survey(t, "g")
		before := len(s.sim.Group("g").Tags)
		list, err := survey.Tags()
		if err == nil {
			err = survey.Apply(t.Context(), list)
		}
		if added := len(s.sim.Group("g").Tags) - before; err != nil || added != 30 {
			t.Errorf("added %d tags: %v", added, err)
		}
	})
}

func TestNamesStayText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSetUp()
		s.Name = "a\"${file(\"x\")}%{if}\\\t\u009b2J"
		survey := s.survey(t, s.Name)
		list, err := survey.Tags()
		if err != nil {
			t.Fatal(err)
		}
		var terraform, table strings.Builder
		list.WriteTerraform(&terraform)
		if want := `autoscaling_group_name = "a\"$${file(\"x\")}%%{if}\\\U00000009\U0000009b2J"`; !strings.Contains(terraform.String(), want) {
			t.Errorf("Terraform:\n%s", &terraform)
		}
		survey.ListGroups(t.Context()).WriteText(&table)
		if strings.ContainsAny(table.String(), "\t\u009b") {
			t.Errorf("table: %q", &table)
		}
	})
}

func TestTagsOfAWSsOwnLeaveRoomForTheFence(t *testing.T) {
	for owners, want := range map[int]bool{48: false, 50: true} {
		synctest.Test(t, func(t *testing.T) {
			s := newSetUp()
			s.Suspended = []string{awsapi.ProcessTerminate}
			for i := range 3 {
				s.Tags[fmt.Sprint("aws:", i)] = ""
			}
			s.Tags[simtest.EnabledTag] = "true"
			for i := 0; len(s.Tags) < owners+3; i++ {
				s.Tags[fmt.Sprint(i)] = ""
			}
			findings := strings.Join(s.findings(t), "\n")
			for _, code := range []string{"too-many-tags", "untagged-fence"} {
				if strings.Contains(findings, code) != want {
					t.Errorf("%d tags of the owner's: want %s %t in:\n%s", owners, code, want, findings)
				}
			}
		})
	}
}
