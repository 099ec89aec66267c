package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/outdated"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// LaunchSource is what a group's next instance is launched from.
type LaunchSource struct {
	LaunchTemplate string `json:"launchTemplate,omitempty"`
	Version        string `json:"version,omitempty"`
	// VersionAlias is "$Latest" or "$Default" if the group follows one.
	VersionAlias        string `json:"versionAlias,omitempty"`
	LaunchConfiguration string `json:"launchConfiguration,omitempty"`
	Image               string `json:"image,omitempty"`
	ImageName           string `json:"imageName,omitempty"`
	// ImageAlias is the resolve:ssm: parameter, if the settings name one.
	ImageAlias string `json:"imageAlias,omitempty"`
}

func launchSources(sources []templates.Source) (all []LaunchSource) {
	for _, s := range sources {
		source := LaunchSource{
			LaunchTemplate: cmp.Or(s.Template.Name, s.Template.ID), Version: s.Template.Version, VersionAlias: s.Alias,
			LaunchConfiguration: s.LaunchConfiguration, Image: s.Image,
		}
		if strings.HasPrefix(s.Image, awsapi.ImageAliasPrefix) {
			source.ImageAlias = s.Image
			source.Image = ""
		}
		if s.KnownImage != nil {
			source.Image = s.KnownImage.ID
			source.ImageName = s.KnownImage.Name
		}
		if !slices.Contains(all, source) {
			all = append(all, source)
		}
	}
	return all
}

func (s LaunchSource) rows() table {
	noted := func(value string, notes ...string) string {
		if notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" }); len(notes) > 0 {
			return cmp.Or(value, "unknown") + " (" + strings.Join(notes, ", ") + ")"
		}
		return cmp.Or(value, "unknown")
	}
	image := []string{"Image:", noted(s.Image, s.ImageName, s.ImageAlias)}
	if s.LaunchConfiguration != "" {
		return table{{"Launch configuration:", s.LaunchConfiguration}, image}
	}
	return table{{"Launch template:", s.LaunchTemplate + ", version " + noted(s.Version, s.VersionAlias)}, image}
}

func (s *Survey) findOutdated(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, optionalWait)
	defer cancel()
	s.Outdated.Update(ctx, s.Discovery.Groups)
}

// checkReplacement must run before the denied actions are listed.
func (s *Survey) checkReplacement(ctx context.Context) (findings []Finding, notes []string) {
	s.findOutdated(ctx)
	ctx, cancel := context.WithTimeout(ctx, optionalWait)
	defer cancel()
	probed := false
	for _, group := range s.Discovery.Groups {
		settings, err := outdated.ReadSettings(group)
		if err != nil {
			continue // checkMoves reports it.
		}
		report := s.Outdated.Report(group.Name)
		_, managed := s.Templates.NodegroupStatus(group)
		if len(report.Outdated) > 0 && !settings.Replace && !managed {
			notes = append(notes, fmt.Sprintf("%s would no longer launch %d of its nodes (%s has %s); tag it %s=true to have them replaced",
				group.Name, len(report.Outdated), report.Outdated[0].ID, report.Outdated[0].Why, outdated.ReplaceTag))
		}
		if !settings.OptsIn() {
			continue
		}
		if !probed {
			// The server makes these calls only once they are needed, which may be in a month.
			probed = true
			_, _ = s.Cloud.Origins(ctx, []string{anyInstance})
			_, _ = s.Cloud.Refreshing(ctx, group.Name)
		}
		findings = append(findings, obstaclesToReplacing(group, settings, report, managed)...)
	}
	return findings, notes
}

func obstaclesToReplacing(group *awsapi.Group, settings outdated.Settings, report outdated.Report, managed bool) (findings []Finding) {
	if settings.Replace && managed {
		findings = append(findings, Finding{
			Warning, "replace-managed", group.Name, "EKS replaces the outdated nodes of its own node groups", "tag " + outdated.ReplaceTag + " does nothing here",
			"remove the tag, and use aws eks update-nodegroup-version",
		})
	}
	if size := capacity.Measure(group); size.Min >= size.Max || len(report.Due) > 0 && size.Desired >= size.Max {
		findings = append(findings, Finding{
			Warning, "replace-at-maximum", group.Name, fmt.Sprintf("is at its maximum of %d", size.Max), "no node can be added to take an old one's pods", "raise the maximum",
		})
	}
	if report.Hold.Lasting && !report.Hold.Denied {
		findings = append(findings, Finding{Warning, "replace-held", group.Name, report.Hold.Reason, "no node is replaced meanwhile", "see docs/rollout.md"})
	}
	return findings
}
