package awssim

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// The operations here create, delete and sabotage groups and launch templates. The
// provider uses none of them; the acceptance suite does.

func (s *Sim) groupProvisioning() map[string]queryOperation {
	return map[string]queryOperation{
		"CreateAutoScalingGroup": s.operation("autoscaling:CreateAutoScalingGroup", s.createGroup),
		"DeleteAutoScalingGroup": s.operation("autoscaling:DeleteAutoScalingGroup", s.deleteGroup),
		"SetInstanceHealth":      s.operation("autoscaling:SetInstanceHealth", s.setHealth),
	}
}

func (s *Sim) templateProvisioning() map[string]queryOperation {
	return map[string]queryOperation{
		"CreateLaunchTemplate":        s.operation("ec2:CreateLaunchTemplate", s.createTemplate),
		"CreateLaunchTemplateVersion": s.operation("ec2:CreateLaunchTemplateVersion", s.createVersion),
		"DeleteLaunchTemplate":        s.operation("ec2:DeleteLaunchTemplate", s.deleteTemplate),
		"DescribeLaunchTemplates":     s.operation("ec2:DescribeLaunchTemplates", s.describeTemplates),
	}
}

// LaunchTemplateNames lists the account's launch templates, oldest first.
func (s *Sim) LaunchTemplateNames() (names []string) {
	defer s.enter()()
	for _, template := range s.templates {
		names = append(names, template.versions[0].Ref.Name)
	}
	return names
}

func (f form) tags(prefix string) map[string]string {
	tags, values := map[string]string{}, f.list(prefix, ".Value")
	for i, key := range f.list(prefix, ".Key")[:len(values)] {
		tags[key] = values[i]
	}
	return tags
}

func (s *Sim) createGroup(f form) (any, error) {
	spec := awsapi.Group{
		Name: f.Get(groupName), Min: f.number("MinSize", 0), Max: f.number("MaxSize", 0), Desired: f.number("DesiredCapacity", 0),
		Tags: f.tags("Tags.member"), Subnets: strings.Split(f.Get("VPCZoneIdentifier"), ","), Instances: []awsapi.Instance{},
		Template: awsapi.TemplateRef{ID: f.Get("LaunchTemplate.LaunchTemplateId"), Name: f.Get("LaunchTemplate.LaunchTemplateName"), Version: f.Get("LaunchTemplate.Version")},
	}
	if s.groups[spec.Name] != nil {
		return nil, &Error{http.StatusBadRequest, "AlreadyExists", "AutoScalingGroup by this name already exists"}
	}
	version, err := s.findVersion(spec.Template)
	if err != nil {
		return nil, invalid("You must use a valid fully-formed launch template. %v", err)
	}
	if _, found := s.images[version.ImageID]; !found {
		return nil, invalid("You must use a valid fully-formed launch template. The image id '[%s]' does not exist", version.ImageID)
	}
	spec.Template.ID, spec.Template.Name = version.Ref.ID, version.Ref.Name
	for _, id := range spec.Subnets {
		subnet, found := s.subnets[id]
		if !found {
			return nil, invalid("The subnet ID '%s' does not exist", id)
		}
		spec.Zones = append(spec.Zones, subnet.Zone)
	}
	spec.Zones = slices.Compact(slices.Sorted(slices.Values(spec.Zones)))
	s.addGroup(Group{Group: spec, Timing: s.settings.CreatedTiming})
	return nil, nil
}

func (s *Sim) deleteGroup(f form) (any, error) {
	g := s.groups[f.Get(groupName)]
	switch {
	case g == nil:
		return nil, invalid("AutoScalingGroup name not found - AutoScalingGroup %s not found", f.Get(groupName))
	case len(g.Instances) > 0 && f.Get("ForceDelete") != "true":
		return nil, &Error{http.StatusBadRequest, "ResourceInUse", "You cannot delete an AutoScalingGroup while there are instances still in the group."}
	case len(g.Instances) > 0 && g.Suspends(awsapi.ProcessTerminate):
		// AWS does not say whether force overrides the suspension, so here it does not.
		return nil, &Error{http.StatusBadRequest, "ResourceInUse", "The group's Terminate process is suspended."}
	case g.Deleting:
		return nil, nil
	}
	s.remember(g)
	g.Deleting, g.Min, g.Max, g.Desired = true, 0, 0, 0
	takes := AtOnce
	for _, instance := range g.Instances {
		s.terminate(g, instance.ID)
		takes = g.Timing.orRecorded().Shutdown
	}
	s.react(g)
	s.schedule(takes, func() { delete(s.groups, g.Name) })
	return nil, nil
}

func (s *Sim) setHealth(f form) (any, error) {
	g := s.groupOf(f.Get("InstanceId"))
	if g == nil {
		return nil, invalid("Instance Id not found - No managed instance found for instance ID: %s", f.Get("InstanceId"))
	}
	s.remember(g)
	g.instance(f.Get("InstanceId")).Unhealthy = f.Get("HealthStatus") == "Unhealthy"
	s.react(g)
	return nil, nil
}

// overlay applies the request's launch template data to a version.
func (f form) overlay(version awsapi.LaunchTemplate) awsapi.LaunchTemplate {
	const prefix = "LaunchTemplateData."
	if f.Has(prefix + "InstanceType") {
		version.InstanceType = f.Get(prefix + "InstanceType")
	}
	if f.Has(prefix + "ImageId") {
		version.ImageID = f.Get(prefix + "ImageId")
	}
	if f.Has(prefix + "UserData") {
		version.UserData, _ = base64.StdEncoding.DecodeString(f.Get(prefix + "UserData"))
	}
	return version
}

type templateXML struct {
	ID   string `xml:"launchTemplateId"`
	Name string `xml:"launchTemplateName"`
}

func (s *Sim) createTemplate(f form) (any, error) {
	name := f.Get("LaunchTemplateName")
	if s.templateIndex[name] != nil {
		return nil, ec2Error("InvalidLaunchTemplateName.AlreadyExistsException", "Launch template name already in use.")
	}
	ref := s.addLaunchTemplate(name, f.overlay(awsapi.LaunchTemplate{}))
	s.templateIndex[name].tags = f.tags("TagSpecification.1.Tag")
	s.templateIndex[name].instanceProfile = f.Get("LaunchTemplateData.IamInstanceProfile.Name")
	return struct {
		Template templateXML `xml:"launchTemplate"`
	}{templateXML{ref.ID, name}}, nil
}

func (s *Sim) createVersion(f form) (any, error) {
	source, err := s.findVersion(awsapi.TemplateRef{Name: f.Get("LaunchTemplateName"), Version: f.Get("SourceVersion")})
	if err != nil {
		return nil, err
	}
	s.templateIndex[source.Ref.ID].add(source.Ref, f.overlay(source))
	// The account has no key pairs. As on AWS, only a launch finds that out.
	failure := ""
	if key := f.Get("LaunchTemplateData.KeyName"); key != "" {
		failure = "The key pair '" + key + "' does not exist. Launching EC2 instance failed."
	}
	for _, g := range s.groups {
		if g.Template.ID == source.Ref.ID && g.Template.Version == awsapi.VersionLatest {
			g.FailWith = failure
		}
	}
	return struct{}{}, nil
}

func (s *Sim) deleteTemplate(f form) (any, error) {
	version, err := s.findVersion(awsapi.TemplateRef{Name: f.Get("LaunchTemplateName")})
	if err == nil {
		s.removeLaunchTemplate(version.Ref.Name)
	}
	return struct{}{}, err
}

// describeTemplates knows one filter: tag-key, or tag:KEY.
func (s *Sim) describeTemplates(f form) (any, error) {
	var reply struct {
		Items     []templateXML `xml:"launchTemplates>item"`
		NextToken string        `xml:"nextToken,omitempty"`
	}
	filter, wanted := f.Get("Filter.1.Name"), f.Get("Filter.1.Value.1")
	for _, template := range s.templates {
		_, hasKey := template.tags[wanted]
		key, byValue := strings.CutPrefix(filter, "tag:")
		if filter == "" || filter == "tag-key" && hasKey || byValue && template.tags[key] == wanted {
			reply.Items = append(reply.Items, templateXML{template.versions[0].Ref.ID, template.versions[0].Ref.Name})
		}
	}
	reply.Items, reply.NextToken = ec2Page(s, reply.Items, f, 200)
	return reply, nil
}
