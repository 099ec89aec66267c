//go:build deploy

package deploy_test

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/asgprovider/asg-provider/test/chart"
)

type rule struct {
	Alert       string            `json:"alert"`
	Expr        string            `json:"expr"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type ruleGroup struct {
	Name  string `json:"name"`
	Rules []rule `json:"rules"`
}

type ruleFile struct {
	Groups []ruleGroup `json:"groups"`
}

// alerts returns the rules as the chart renders them.
func alerts(t *testing.T) []rule {
	t.Helper()
	return chart.OfKind[struct {
		Spec ruleFile `json:"spec"`
	}](t, chart.Render(t, everything), "PrometheusRule")[0].Spec.Groups[0].Rules
}

// panels returns the dashboard's queries, as the chart renders them, in the form
// of rules: named after the panel, with the legend as an annotation.
func panels(t *testing.T) []rule {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	check(t, json.Unmarshal([]byte(chart.Render(t, everything).ConfigMap(t, "asg-provider-dashboard")["asg-provider.json"]), &dashboard))
	var queries []rule
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, rule{
				Alert:       panel.Title,
				Expr:        strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"),
				Annotations: map[string]string{"legend": strings.ReplaceAll(target.LegendFormat, "{{", "{{ $labels.")},
			})
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	const cases = "test/deploy/testdata/alerts_test.yaml"
	chart.Run(t, "promtool", "test", "rules", cases)
	for _, alert := range alerts(t) {
		for _, file := range []string{cases, "docs/monitoring.md"} {
			if !strings.Contains(readFile(t, root, file), alert.Alert) {
				t.Errorf("%s lacks %s", file, alert.Alert)
			}
		}
	}
}

func TestDashboardQueriesParse(t *testing.T) {
	encoded, err := yaml.Marshal(ruleFile{Groups: []ruleGroup{{Name: "dashboard", Rules: panels(t)}}})
	check(t, err)
	chart.Run(t, "promtool", "check", "rules", "--lint=none", tempFile(t, "rules.yaml", encoded))
}
