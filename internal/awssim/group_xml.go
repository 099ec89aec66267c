package awssim

import (
	"maps"
	"slices"
	"strings"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

type groupXML struct {
	AutoScalingGroupName              string
	AutoScalingGroupARN               string
	MinSize, MaxSize, DesiredCapacity int
	DesiredCapacityType               string `xml:",omitempty"`
	LaunchConfigurationName           string `xml:",omitempty"`
	Status                            string `xml:",omitempty"`
	NewInstancesProtectedFromScaleIn  bool
	CapacityRebalance                 bool
	Zones                             []string      `xml:"AvailabilityZones>member"`
	Instances                         []instanceXML `xml:"Instances>member"`
	Tags                              []tagXML      `xml:"Tags>member"`
	Suspended                         []processXML  `xml:"SuspendedProcesses>member"`
	Operator                          *operatorXML
	WarmPoolConfiguration             *struct{}
	LaunchTemplate                    *templateRefXML
	MixedInstancesPolicy              *mixedXML
	MaxInstanceLifetime               int `xml:",omitempty"`
	VPCZoneIdentifier                 string
	PlacementGroup                    string `xml:",omitempty"`
	CapacityReservationSpecification  *groupReservationXML
}

type instanceXML struct {
	ID                                                           string `xml:"InstanceId"`
	InstanceType, AvailabilityZone, LifecycleState, HealthStatus string
	ProtectedFromScaleIn                                         bool
	WeightedCapacity                                             int `xml:",omitempty"`
	LaunchTemplate                                               *templateRefXML
	LaunchConfigurationName                                      string `xml:",omitempty"`
}

type (
	tagXML      struct{ Key, Value string }
	processXML  struct{ ProcessName string }
	operatorXML struct{ Principal string }
)

type templateRefXML struct {
	ID      string `xml:"LaunchTemplateId,omitempty"`
	Name    string `xml:"LaunchTemplateName,omitempty"`
	Version string `xml:",omitempty"`
}

type mixedXML struct {
	Template        *templateRefXML `xml:"LaunchTemplate>LaunchTemplateSpecification"`
	Overrides       []overrideXML   `xml:"LaunchTemplate>Overrides>member"`
	OnDemandBase    int             `xml:"InstancesDistribution>OnDemandBaseCapacity"`
	OnDemandPercent int             `xml:"InstancesDistribution>OnDemandPercentageAboveBaseCapacity"`
	SpotStrategy    string          `xml:"InstancesDistribution>SpotAllocationStrategy,omitempty"`
	CapacityTypes   []string        `xml:"InstancesDistribution>DistributionSegments>member>TargetCapacityTypes>member"`
}

type overrideXML struct {
	InstanceType                string `xml:",omitempty"`
	ImageID                     string `xml:"ImageId,omitempty"`
	WeightedCapacity            int    `xml:",omitempty"`
	LaunchTemplateSpecification *templateRefXML
	InstanceRequirements        *requirementsXML
}

// requirementsXML holds the attributes that the simulator can select on.
type requirementsXML struct {
	VCpuCount, MemoryMiB, AcceleratorCount *rangeXML
	AllowedInstanceTypes                   []string `xml:"AllowedInstanceTypes>member"`
	ExcludedInstanceTypes                  []string `xml:"ExcludedInstanceTypes>member"`
}

type rangeXML struct{ Min, Max *int32 }

func toGroupXML(g *awsapi.Group) groupXML {
	out := groupXML{
		AutoScalingGroupName: g.Name,
		AutoScalingGroupARN:  "arn:aws:autoscaling:" + Region + ":123456789012:autoScalingGroup:0:autoScalingGroupName/" + g.Name,
		MinSize:              g.Min, MaxSize: g.Max, DesiredCapacity: g.Desired, DesiredCapacityType: g.CapacityType,
		LaunchConfigurationName:          g.LaunchConfiguration,
		NewInstancesProtectedFromScaleIn: g.ProtectsNewInstances,
		CapacityRebalance:                g.CapacityRebalance,
		Zones:                            g.Zones,
		MaxInstanceLifetime:              int(g.MaxInstanceLifetime.Seconds()),
		VPCZoneIdentifier:                strings.Join(g.Subnets, ","),
		CapacityReservationSpecification: (*groupReservationXML)(specified(g.Reservation)),
	}
	template := toTemplateRefXML(g.Template)
	for _, in := range g.Instances {
		health := "Healthy"
		if in.Unhealthy {
			health = "Unhealthy"
		}
		out.Instances = append(out.Instances, instanceXML{in.ID, in.Type, in.Zone, in.State, health, in.Protected, in.Weight, toTemplateRefXML(in.Template), in.LaunchConfiguration})
	}
	for _, key := range slices.Sorted(maps.Keys(g.Tags)) {
		out.Tags = append(out.Tags, tagXML{key, g.Tags[key]})
	}
	for _, process := range g.Suspended {
		out.Suspended = append(out.Suspended, processXML{process})
	}
	if g.Deleting {
		out.Status = "Delete in progress"
	}
	if g.Operator != "" {
		out.Operator = &operatorXML{g.Operator}
	}
	if g.Placed {
		out.PlacementGroup = "close-together"
	}
	if g.WarmPool {
		out.WarmPoolConfiguration = &struct{}{}
	}
	if g.Mixed == nil {
		out.LaunchTemplate = template
		return out
	}
	out.MixedInstancesPolicy = &mixedXML{template, nil, g.Mixed.OnDemandBase, g.Mixed.OnDemandPercent, g.Mixed.SpotStrategy, g.Mixed.CapacityTypes}
	for _, in := range g.Mixed.Overrides {
		out.MixedInstancesPolicy.Overrides = append(out.MixedInstancesPolicy.Overrides,
			overrideXML{in.InstanceType, in.ImageID, in.Weight, toTemplateRefXML(in.Template), toRequirementsXML(in.Requirements)})
	}
	return out
}

func toTemplateRefXML(ref awsapi.TemplateRef) *templateRefXML {
	if ref == (awsapi.TemplateRef{}) {
		return nil
	}
	return &templateRefXML{ref.ID, ref.Name, ref.Version}
}

func toRequirementsXML(in *awsapi.Requirements) *requirementsXML {
	if in == nil {
		return nil
	}
	out := &requirementsXML{AllowedInstanceTypes: in.AllowedInstanceTypes, ExcludedInstanceTypes: in.ExcludedInstanceTypes}
	if r := in.VCpuCount; r != nil {
		out.VCpuCount = &rangeXML{r.Min, r.Max}
	}
	if r := in.MemoryMiB; r != nil {
		out.MemoryMiB = &rangeXML{r.Min, r.Max}
	}
	if r := in.AcceleratorCount; r != nil {
		out.AcceleratorCount = &rangeXML{r.Min, r.Max}
	}
	return out
}
