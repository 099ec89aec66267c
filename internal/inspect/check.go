package inspect

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/asgprovider/asg-provider/internal/asg/discovery"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// Severity says whether a finding fails the check.
type Severity string

// Warnings do only in a strict check.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one thing to put right.
type Finding struct {
	Severity Severity `json:"severity"`
	// Code is stable, for scripts.
	Code        string `json:"code"`
	Group       string `json:"group,omitempty"`
	Message     string `json:"message"`
	Consequence string `json:"consequence"`
	Fix         string `json:"fix"`
}

func (f Finding) title() string {
	if f.Group == "" {
		return f.Message
	}
	return f.Group + ": " + f.Message
}

// CheckReport is the answer of the check command.
type CheckReport struct {
	Findings   []Finding       `json:"findings"`
	Priorities []PriorityMatch `json:"priorities,omitempty"`
	// Ignored holds the findings that --ignore accepts.
	Ignored []Finding `json:"ignored,omitempty"`
	Notes   []string  `json:"notes,omitempty"`

	strict bool
}

// Errors counts the findings that fail any check.
func (r CheckReport) Errors() (count int) {
	for _, finding := range r.Findings {
		if finding.Severity == Error {
			count++
		}
	}
	return count
}

// CheckOptions is what a check may be told beyond the selection of groups.
type CheckOptions struct {
	Priorities Priorities
	// Role is the ARN of the server's role, or "" if that is the caller.
	Role string
}

// These let check try a permission without naming anything real.
const anyImage, anyInstance = "ami-00000000000000000", "i-00000000000000000"

// evidence is what check reads beyond the survey.
type evidence struct {
	history             map[string][]awsapi.Activity
	policies, schedules map[string][]string
	zonal               map[string][]*templates.Prediction
	room
}

// Check looks for what will keep the groups from scaling well. It only reads.
func (s *Survey) Check(ctx context.Context, options CheckOptions) CheckReport {
	var refusals []Finding
	var rightsUnknown error
	var tasks sync.WaitGroup
	tasks.Go(func() { refusals, rightsUnknown = s.checkRights(ctx, options.Role) })
	var replacement []Finding
	var outdatedNodes []string
	tasks.Go(func() { replacement, outdatedNodes = s.checkReplacement(ctx) })
	seen, failures := s.collectEvidence(ctx)
	tasks.Wait()

	report := CheckReport{Findings: append(append([]Finding{}, s.checkDiscovery()...), refusals...)}
	if rightsUnknown != nil {
		report.Findings = append(report.Findings, unconfirmedFence(options.Role, rightsUnknown))
	}
	report.Findings = append(report.Findings, s.checkTagsFile()...)
	report.Findings = append(report.Findings, s.checkMoves()...)
	report.Findings = append(report.Findings, replacement...)
	report.Notes = append(report.Notes, outdatedNodes...)
	for _, action := range s.Cloud.Denied() {
		if action != simulateAction {
			report.Findings = append(report.Findings, permissionFinding(action))
		}
	}
	for _, err := range failures {
		if err != nil && awsapi.KindOf(err) != awsapi.Denied {
			report.Findings = append(report.Findings, Finding{
				Warning, "not-checked", "", awsapi.Describe(err), "findings that need this call are missing", "run check again, or see that AWS can be reached",
			})
		}
	}
	for i, n := range s.NodeGroups {
		if i == 0 || s.NodeGroups[i-1].Group.Name != n.Group.Name {
			report.Findings = append(report.Findings, s.checkGroup(n, seen)...)
		}
	}
	for _, group := range s.Discovery.Groups {
		if isFenced(group) {
			report.Notes = append(report.Notes, group.Name+" has a fence up, which a running server lifts within minutes; docs/guarantees.md says how to lift it if none runs")
		}
	}
	if options.Priorities != nil {
		options.Priorities.check(s.NodeGroups, &report)
	}
	slices.SortStableFunc(report.Findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return report
}

// collectEvidence also tries each read that the survey may not have needed, so
// that one run names every missing permission.
func (s *Survey) collectEvidence(ctx context.Context) (seen evidence, failures []error) {
	probes, cancel := context.WithTimeout(ctx, optionalWait)
	defer cancel()
	var tasks sync.WaitGroup
	var own [3]error
	tasks.Go(func() { seen.history, own[0] = s.history(ctx) })
	tasks.Go(func() { seen.policies, own[1] = s.Cloud.ScalingPolicies(ctx) })
	tasks.Go(func() { seen.schedules, own[2] = s.Cloud.ScheduledResizes(ctx) })
	tasks.Go(func() { seen.room, failures = s.readRoom(probes) })
	tasks.Go(func() { s.loadPrices(ctx) })
	tasks.Go(func() { _, _ = s.Cloud.GroupsOfInstances(probes, []string{anyInstance}) })
	tasks.Go(func() { _, _ = s.Cloud.InstanceTypes(probes, []string{"m5.large"}) })
	tasks.Go(func() { _, _ = s.Cloud.Images(probes, []string{anyImage}) })
	seen.zonal = s.zonalTemplates()
	tasks.Wait()
	return seen, append(own[:], failures...)
}

func (s *Survey) checkDiscovery() (findings []Finding) {
	const unmanaged = "the autoscaler will not scale it"
	for _, name := range s.Missing {
		findings = append(findings, Finding{Error, "group-missing", name, "no such group in " + s.Cloud.Region(), unmanaged, "correct its name in --nodes, letter case too, or the region"})
	}
	for _, name := range sortedKeys(s.Excluded) {
		reason, fix, _ := strings.Cut(s.Excluded[name], "; ")
		findings = append(findings, Finding{Error, "other-cluster", name, reason, unmanaged, fix})
	}
	for _, filters := range s.Config.Selector.Tagged {
		if len(s.Excluded) > 0 || slices.ContainsFunc(s.Discovery.Groups, func(g *awsapi.Group) bool { return discovery.HasTags(g, filters) }) {
			continue
		}
		var tags []string
		for _, filter := range filters {
			tags = append(tags, strings.TrimSuffix(filter.Key+"="+filter.Value, "="))
		}
		findings = append(findings, Finding{
			Error, "discovery-empty", "", fmt.Sprintf("no group in %s has the tags %s", s.Cloud.Region(), strings.Join(tags, ", ")),
			"this discovery flag selects nothing", "correct the flag, letter case too, or tag a group with `provider-server tags GROUP --apply`",
		})
	}
	return findings
}

// WriteText implements Report.
func (r CheckReport) WriteText(w io.Writer) {
	if len(r.Priorities) > 0 {
		rows := table{{"PRIORITY", "PATTERN", "GROUPS"}}
		for _, match := range r.Priorities {
			rows.add(fmt.Sprint(match.Priority), match.Pattern, some(match.Groups, len(match.Groups)))
		}
		rows.write(w)
		fmt.Fprintln(w)
	}
	for _, f := range r.Findings {
		fmt.Fprintf(w, "%s [%s] %s\n  so:  %s\n  fix: %s\n\n", f.Severity, f.Code, Plain(f.title()), Plain(f.Consequence), Plain(f.Fix))
	}
	summary := "No findings."
	if len(r.Findings) > 0 {
		summary = fmt.Sprintf("Errors: %d. Warnings: %d.", r.Errors(), len(r.Findings)-r.Errors())
	}
	if len(r.Ignored) > 0 {
		summary += fmt.Sprintf(" Ignored: %d.", len(r.Ignored))
	}
	fmt.Fprintln(w, summary)
	writeNotes(w, r.Notes)
}
