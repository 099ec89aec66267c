package templates

import (
	"cmp"
	"strings"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// Source is what one of a group's overrides, or the group itself, would launch from now.
type Source struct {
	// Template's version is a number, or empty where an alias could not be resolved.
	Template awsapi.TemplateRef
	// Alias is "$Latest" or "$Default" if the group does not pin the version.
	Alias               string
	LaunchConfiguration string
	// InstanceType is empty where requirements select the types, or it is not known.
	InstanceType string
	// Image is as the settings name it, so it may start with awsapi.ImageAliasPrefix.
	// OverridesImage says that it is the override's, and not the template's.
	Image          string
	OverridesImage bool
	// KnownImage is nil where the image could not be looked up. For an alias it may be an hour old.
	KnownImage *awsapi.Image
}

// Sources tells what the group would launch from, out of what Update has read.
func (s *Store) Sources(group *awsapi.Group) (sources []Source) {
	for _, override := range overridesOf(group) {
		source := Source{Template: override.Template, LaunchConfiguration: group.LaunchConfiguration}
		read := s.lookups.configurations.Peek(group.LaunchConfiguration)
		if override.Template != (awsapi.TemplateRef{}) {
			read = s.lookups.templates.Peek(templateKey(override.Template))
			if version := override.Template.VersionOrDefault(); isAlias(version) {
				source.Alias = version
				source.Template.Version = ""
			}
		}
		// An alias may have moved since the last good answer.
		if read.Found && (read.Err == nil || source.Alias == "") {
			source.InstanceType = read.Value.InstanceType
			source.Image = read.Value.ImageID
			if override.Template != (awsapi.TemplateRef{}) {
				source.Template = read.Value.Ref
			}
		}
		if override.InstanceType != "" || override.Requirements != nil {
			source.InstanceType = override.InstanceType
		}
		source.Image = cmp.Or(override.ImageID, source.Image)
		source.OverridesImage = override.ImageID != ""
		id := source.Image
		if strings.HasPrefix(id, awsapi.ImageAliasPrefix) && !source.OverridesImage {
			id = s.lookups.imageAliases.Peek(source.Template).Value
		}
		source.KnownImage = s.lookups.images.Peek(id).Value
		sources = append(sources, source)
	}
	return sources
}

// NodegroupStatus is EKS's status of a managed group, or "" if EKS has not lately told it.
func (s *Store) NodegroupStatus(group *awsapi.Group) (status string, managed bool) {
	key, managed := nodegroupOf(group)
	if read := s.lookups.nodegroups.Peek(key); read.Found && read.Err == nil {
		status = read.Value.Status
	}
	return status, managed
}
