package awssim

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// inventory is what groups launch from.
type inventory struct {
	templates      []*launchTemplate // In order of creation.
	templateIndex  map[string]*launchTemplate
	configurations map[string]awsapi.LaunchTemplate
	instanceTypes  map[string]awsapi.InstanceType
	images         map[string]awsapi.Image
	parameters     map[string]string
	prices         map[string]Price
	nodegroups     map[[2]string]awsapi.Nodegroup
	capacity
	// sessions holds the policy of each limited caller, by access key.
	sessions map[string]policy
	denials  []string
}

type launchTemplate struct {
	versions        []awsapi.LaunchTemplate
	defaultVersion  int
	tags            map[string]string
	instanceProfile string
}

func newInventory() inventory {
	stock := inventory{
		templateIndex: map[string]*launchTemplate{}, configurations: map[string]awsapi.LaunchTemplate{},
		instanceTypes: map[string]awsapi.InstanceType{}, images: map[string]awsapi.Image{},
		parameters: map[string]string{}, nodegroups: map[[2]string]awsapi.Nodegroup{}, prices: stockPrices(),
		capacity: newCapacity(), sessions: map[string]policy{},
	}
	for _, instanceType := range stockInstanceTypes() {
		stock.instanceTypes[instanceType.Name] = instanceType
	}
	for _, image := range stockImages() {
		stock.images[image.ID] = image
	}
	return stock
}

// AddLaunchTemplate creates a launch template whose first version is the
// default, and points at its newest. An empty ImageID becomes ImageAL2023.
func (s *Sim) AddLaunchTemplate(name string, versions ...awsapi.LaunchTemplate) awsapi.TemplateRef {
	defer s.enter()()
	return s.addLaunchTemplate(name, versions...)
}

func (s *Sim) addLaunchTemplate(name string, versions ...awsapi.LaunchTemplate) awsapi.TemplateRef {
	template, ref := &launchTemplate{defaultVersion: 1}, awsapi.TemplateRef{ID: s.newID("lt"), Name: name}
	s.templates = append(s.templates, template)
	s.templateIndex[ref.ID], s.templateIndex[name] = template, template
	if len(versions) == 0 {
		versions = []awsapi.LaunchTemplate{{}}
	}
	for _, version := range versions {
		ref = template.add(ref, version)
	}
	return ref
}

// AddVersion adds a version to the named launch template and points at it.
func (s *Sim) AddVersion(name string, version awsapi.LaunchTemplate) awsapi.TemplateRef {
	defer s.enter()()
	template := s.templateIndex[name]
	return template.add(template.versions[0].Ref, version)
}

func (t *launchTemplate) add(ref awsapi.TemplateRef, version awsapi.LaunchTemplate) awsapi.TemplateRef {
	ref.Version = strconv.Itoa(len(t.versions) + 1)
	version.Ref, version.ImageID = ref, cmp.Or(version.ImageID, ImageAL2023)
	t.versions = append(t.versions, version)
	return ref
}

// SetDefaultVersion moves the named launch template's $Default.
func (s *Sim) SetDefaultVersion(name string, version int) {
	defer s.enter()()
	s.templateIndex[name].defaultVersion = version
}

// RemoveLaunchTemplate deletes the named launch template.
func (s *Sim) RemoveLaunchTemplate(name string) {
	defer s.enter()()
	s.removeLaunchTemplate(name)
}

func (s *Sim) removeLaunchTemplate(name string) {
	template := s.templateIndex[name]
	s.templates = slices.DeleteFunc(s.templates, func(t *launchTemplate) bool { return t == template })
	delete(s.templateIndex, name)
	delete(s.templateIndex, template.versions[0].Ref.ID)
}

// AddLaunchConfiguration creates a launch configuration. An empty ImageID
// becomes ImageAL2023.
func (s *Sim) AddLaunchConfiguration(name string, contents awsapi.LaunchTemplate) {
	defer s.enter()()
	contents.Ref, contents.ImageID = awsapi.TemplateRef{Name: name}, cmp.Or(contents.ImageID, ImageAL2023)
	s.configurations[name] = contents
}

// AddImage adds or replaces an image.
func (s *Sim) AddImage(image awsapi.Image) {
	defer s.enter()()
	s.images[image.ID] = image
}

// RemoveImage deregisters an image.
func (s *Sim) RemoveImage(id string) {
	defer s.enter()()
	delete(s.images, id)
}

// SetImageAlias makes an alias, given with its prefix, stand for an image.
func (s *Sim) SetImageAlias(alias, imageID string) {
	defer s.enter()()
	s.parameters[alias] = imageID
}

// AddInstanceType adds or replaces an instance type.
func (s *Sim) AddInstanceType(instanceType awsapi.InstanceType) {
	defer s.enter()()
	s.instanceTypes[instanceType.Name] = instanceType
}

// AddNodegroup adds or replaces an EKS managed node group. Its Auto Scaling
// group is a separate AddGroup, with the two tags that name it.
func (s *Sim) AddNodegroup(group awsapi.Nodegroup) {
	defer s.enter()()
	s.nodegroups[[2]string{group.Cluster, group.Name}] = group
}

func (s *Sim) findVersion(ref awsapi.TemplateRef) (awsapi.LaunchTemplate, error) {
	template := s.templateIndex[cmp.Or(ref.ID, ref.Name)]
	switch {
	case template == nil && ref.ID != "":
		return awsapi.LaunchTemplate{}, ec2Error("InvalidLaunchTemplateId.NotFound", "The specified launch template, with template ID %s, does not exist.", ref.ID)
	case template == nil:
		return awsapi.LaunchTemplate{}, ec2Error("InvalidLaunchTemplateName.NotFoundException", "The specified launch template, with template name %s, does not exist.", ref.Name)
	}
	number, _ := strconv.Atoi(ref.Version)
	switch ref.VersionOrDefault() {
	case awsapi.VersionLatest:
		number = len(template.versions)
	case awsapi.VersionDefault:
		number = template.defaultVersion
	}
	if number < 1 || number > len(template.versions) {
		return awsapi.LaunchTemplate{}, ec2Error("InvalidLaunchTemplateId.VersionNotFound", "Could not find launch template version %s.", ref.Version)
	}
	return template.versions[number-1], nil
}

func ec2Error(code, format string, args ...any) error {
	return &Error{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

// instanceTypeOf is the type that the group's launches get: that of its first
// override, else of its template. A group that names none gets m5.large.
func (s *Sim) instanceTypeOf(g *awsapi.Group) string {
	template, err := s.findVersion(g.Template)
	if err != nil {
		template = s.configurations[g.LaunchConfiguration]
	}
	if g.Mixed != nil && len(g.Mixed.Overrides) > 0 {
		template.InstanceType, template.Requirements = g.Mixed.Overrides[0].InstanceType, g.Mixed.Overrides[0].Requirements
	}
	if template.Requirements != nil {
		arch := cmp.Or(s.images[template.ImageID].Arch, awsapi.ArchX86)
		if matches := s.typesMatching(toRequirementsXML(template.Requirements), []string{arch}); len(matches) > 0 {
			return matches[0]
		}
	}
	return cmp.Or(template.InstanceType, "m5.large")
}

// typesMatching selects as EC2 does by default, which leaves out burstable and
// metal types.
func (s *Sim) typesMatching(wanted *requirementsXML, architectures []string) (names []string) {
	for name, t := range s.instanceTypes {
		named := func(pattern string) bool { matched, _ := path.Match(pattern, name); return matched }
		if slices.Contains(architectures, t.Arch) && !t.Metal && !named("t[0-9]*") &&
			wanted.VCpuCount.holds(t.VCPUs) && wanted.MemoryMiB.holds(t.MemoryMiB) && wanted.AcceleratorCount.holds(t.AcceleratorCount()) &&
			(len(wanted.AllowedInstanceTypes) == 0 || slices.ContainsFunc(wanted.AllowedInstanceTypes, named)) &&
			!slices.ContainsFunc(wanted.ExcludedInstanceTypes, named) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (r *rangeXML) holds(n int) bool {
	return r == nil || (r.Min == nil || n >= int(*r.Min)) && (r.Max == nil || n <= int(*r.Max))
}
