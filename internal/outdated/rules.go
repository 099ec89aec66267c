// Package outdated finds the instances that their group would no longer launch, or that
// are past its age limit, and says whether AWS allows replacing them now. In doubt, an
// instance is current. Package move does the replacing.
package outdated

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// clockMargin allows for the difference between AWS's clock and ours.
const clockMargin = time.Minute

// source is one way in which a group would launch now.
type source struct {
	templates.Source
	// image is what its resolve:ssm: alias stands for. It is read only for groups that opt in.
	image resolvedImage
}

type resolvedImage struct {
	id string
	at time.Time
}

// instance is a member of a group, with what else is known of it.
type instance struct {
	awsapi.Instance
	// Origin is zero where EC2 was not asked, or has not answered.
	awsapi.Origin
	// newcomer is set if it may have launched since a version's alias was last resolved.
	newcomer bool
}

// whyOutdated is "" if any of the sources may have launched the instance.
func whyOutdated(in instance, sources []source) (why string) {
	for _, s := range sources {
		if s.InstanceType != "" && in.Type != "" && s.InstanceType != in.Type && !s.mayHaveMoved(in) {
			continue
		}
		if why = s.difference(in); why == "" {
			return ""
		}
	}
	if len(sources) == 0 {
		return ""
	}
	// A new version that changes the type is better told as a new version.
	return cmp.Or(why, sources[0].difference(in), "instance type "+in.Type+", which the group no longer lists")
}

func (s source) mayHaveMoved(in instance) bool { return s.Alias != "" && in.newcomer }

// difference says how the instance's launch settings differ from the source's, or is "".
func (s source) difference(in instance) string {
	var none awsapi.TemplateRef
	switch {
	case s.LaunchConfiguration != "" && in.LaunchConfiguration == s.LaunchConfiguration:
		return ""
	case in.LaunchConfiguration != "":
		return "launch configuration " + in.LaunchConfiguration
	case s.LaunchConfiguration != "" && in.Template == none:
		// AWS drops the name of a launch configuration once it is deleted.
		return "a launch configuration that no longer exists"
	case in.Template == none, s.Template == none && s.LaunchConfiguration == "":
		return ""
	case s.LaunchConfiguration != "", differ(in.Template.ID, s.Template.ID), differ(in.Template.Name, s.Template.Name):
		return "launch template " + cmp.Or(in.Template.Name, in.Template.ID)
	case isNumber(in.Template.Version) && differ(in.Template.Version, s.Template.Version) && !s.mayHaveMoved(in):
		return fmt.Sprintf("launch template version %s, not %s", in.Template.Version, s.Template.Version)
	case differ(in.ImageID, s.image.id) && in.Launched.Add(clockMargin).Before(s.image.at):
		return fmt.Sprintf("image %s, not %s", in.ImageID, s.image.id)
	}
	return ""
}

// differ is false if either is unknown.
func differ(a, b string) bool { return a != "" && b != "" && a != b }

func isNumber(version string) bool {
	_, err := strconv.Atoi(version)
	return err == nil
}
