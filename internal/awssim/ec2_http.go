package awssim

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// ec2Version tells EC2's requests from Auto Scaling's, on their shared endpoint.
const ec2Version = "2016-11-15"

func (s *Sim) ec2Operations() map[string]queryOperation {
	operations := map[string]queryOperation{}
	for name, answer := range map[string]func(form) (any, error){
		"DescribeLaunchTemplateVersions":           s.describeVersions,
		"DescribeInstanceTypes":                    s.describeInstanceTypes,
		"GetInstanceTypesFromInstanceRequirements": s.describeMatchingTypes,
		"DescribeSpotPriceHistory":                 s.describeSpotPrices,
		"DescribeInstances":                        s.describeOrigins,
		"DescribeImages":                           s.describeImages,
		"DescribeAvailabilityZones":                describeZones,
		"DescribeSubnets":                          s.describeSubnets,
		"DescribeCapacityReservations":             s.describeReservations,
	} {
		operations[name] = s.operation("ec2:"+name, answer)
	}
	return operations
}

// operation runs answer as one call, with the state locked.
func (s *Sim) operation(action string, answer func(form) (any, error)) queryOperation {
	return func(ctx context.Context, f form) (reply any, err error) {
		err = s.call(ctx, action, func() (err error) {
			reply, err = answer(f)
			return err
		})
		return reply, err
	}
}

func serveEC2(w http.ResponseWriter, r *http.Request, operations map[string]queryOperation) {
	result, err := runQuery(r, operations)
	if err == nil {
		writeXML(w, http.StatusOK, r.PostFormValue("Action")+"Response", result)
		return
	}
	failure := asError(err)
	switch failure.Code {
	case "AccessDenied":
		failure = &Error{http.StatusForbidden, "UnauthorizedOperation", failure.Message}
	case "Throttling":
		failure = &Error{http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded."}
	}
	writeXML(w, failure.Status, "Response", struct {
		Code    string `xml:"Errors>Error>Code"`
		Message string `xml:"Errors>Error>Message"`
	}{failure.Code, failure.Message})
}

// ec2Page cuts a page no longer than the request, the operation and the
// settings allow.
func ec2Page[T any](s *Sim, all []T, f form, limit int) ([]T, string) {
	return pageOf(all, f, min(f.number("MaxResults", limit), limit, cmp.Or(s.settings.EC2PageSize, limit)))
}

func (s *Sim) describeVersions(f form) (any, error) {
	named := awsapi.TemplateRef{ID: f.Get("LaunchTemplateId"), Name: f.Get("LaunchTemplateName")}
	if named.ID != "" && named.Name != "" {
		return nil, ec2Error("InvalidParameterCombination", "Give either the launch template ID or its name, not both.")
	}
	var refs []awsapi.TemplateRef
	for _, version := range f.list("LaunchTemplateVersion", "") {
		if named.ID != "" || named.Name != "" {
			refs = append(refs, awsapi.TemplateRef{ID: named.ID, Name: named.Name, Version: version})
			continue
		}
		if version != awsapi.VersionLatest && version != awsapi.VersionDefault {
			return nil, ec2Error("MissingParameter", "A version number needs a launch template ID or name.")
		}
		for _, template := range s.templates {
			refs = append(refs, awsapi.TemplateRef{ID: template.versions[0].Ref.ID, Version: version})
		}
	}
	var reply struct {
		Versions  []versionXML `xml:"launchTemplateVersionSet>item"`
		NextToken string       `xml:"nextToken,omitempty"`
	}
	refs, reply.NextToken = ec2Page(s, refs, f, 200)
	if s.settings.TruncateTemplates {
		reply.NextToken = ""
	}
	for _, ref := range refs {
		version, err := s.findVersion(ref)
		if err != nil {
			return nil, err
		}
		if f.Get("ResolveAlias") == "true" && strings.HasPrefix(version.ImageID, awsapi.ImageAliasPrefix) {
			if allowed := s.settings.Allowed; allowed != nil && !slices.Contains(allowed, "ssm:GetParameters") {
				return nil, ec2Error("SsmAccessDenied", "Access denied to SSM")
			}
			if version.ImageID = s.parameters[version.ImageID]; version.ImageID == "" {
				return nil, ec2Error("SsmInvalidParameter", "The image's parameter cannot be read.")
			}
		}
		isDefault := version.Ref.Version == strconv.Itoa(s.templateIndex[version.Ref.ID].defaultVersion)
		reply.Versions = append(reply.Versions, toVersionXML(version, isDefault))
	}
	return reply, nil
}

// selected applies a request's list of keys, in which an unknown one is an
// error, and its filter on the same keys, in which it is not.
func selected[T any](all map[string]T, f form, list, filter, unknownCode string) (found []T, err error) {
	keys := f.list(list, "")
	for _, key := range keys {
		if _, known := all[key]; !known {
			return nil, ec2Error(unknownCode, "The following do not exist: [%s]", key)
		}
	}
	if f.Get("Filter.1.Name") == filter {
		if keys = f.list("Filter.1.Value", ""); len(keys) > awsapi.MaxFilterValues {
			return nil, ec2Error("FilterLimitExceeded", "The maximum number of filter values specified on a single call is %d", awsapi.MaxFilterValues)
		}
	}
	if len(keys) == 0 {
		keys = slices.Collect(maps.Keys(all))
	}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		if value, known := all[key]; known {
			found = append(found, value)
		}
	}
	return found, nil
}

func (s *Sim) describeInstanceTypes(f form) (any, error) {
	var reply struct {
		Types     []instanceTypeXML `xml:"instanceTypeSet>item"`
		NextToken string            `xml:"nextToken,omitempty"`
	}
	found, err := selected(s.instanceTypes, f, "InstanceType", "instance-type", "InvalidInstanceType")
	found, reply.NextToken = ec2Page(s, found, f, 100)
	for _, instanceType := range found {
		reply.Types = append(reply.Types, toInstanceTypeXML(instanceType))
	}
	return reply, err
}

func (s *Sim) describeImages(f form) (any, error) {
	var reply struct {
		Images    []imageXML `xml:"imagesSet>item"`
		NextToken string     `xml:"nextToken,omitempty"`
	}
	found, err := selected(s.images, f, "ImageId", "image-id", "InvalidAMIID.NotFound")
	found, reply.NextToken = ec2Page(s, found, f, 1000)
	for _, image := range found {
		reply.Images = append(reply.Images, toImageXML(image))
	}
	return reply, err
}

func (s *Sim) describeMatchingTypes(f form) (any, error) {
	const prefix = "InstanceRequirements."
	bound := func(key string) *int32 {
		if !f.Has(prefix + key) {
			return nil
		}
		return aws.Int32(int32(f.number(prefix+key, 0)))
	}
	span := func(name string) *rangeXML { return &rangeXML{bound(name + ".Min"), bound(name + ".Max")} }
	type match struct {
		Name string `xml:"instanceType"`
	}
	var reply struct {
		Types     []match `xml:"instanceTypeSet>item"`
		NextToken string  `xml:"nextToken,omitempty"`
	}
	names := s.typesMatching(&requirementsXML{
		span("VCpuCount"), span("MemoryMiB"), span("AcceleratorCount"),
		f.list(prefix+"AllowedInstanceType", ""), f.list(prefix+"ExcludedInstanceType", ""),
	}, f.list("ArchitectureType", ""))
	names, reply.NextToken = ec2Page(s, names, f, 1000)
	for _, name := range names {
		reply.Types = append(reply.Types, match{name})
	}
	return reply, nil
}

func (s *Sim) describeConfigurations(f form) (any, error) {
	var reply struct {
		Members   []configurationXML `xml:"LaunchConfigurations>member"`
		NextToken string             `xml:",omitempty"`
	}
	names := f.list("LaunchConfigurationNames.member", "")
	if len(names) > 50 {
		return nil, invalid("The number of launch configuration names may not exceed 50")
	}
	for _, name := range slices.Sorted(maps.Keys(s.configurations)) {
		if len(names) == 0 || slices.Contains(names, name) {
			reply.Members = append(reply.Members, toConfigurationXML(s.configurations[name]))
		}
	}
	reply.Members, reply.NextToken = pageOf(reply.Members, f, f.number("MaxRecords", 50))
	return reply, nil
}

func describeZones(form) (any, error) { //nolint:unparam // Every operation has this signature.
	return struct {
		Zones []zoneXML `xml:"availabilityZoneInfo>item"`
	}{stockZones()}, nil
}
