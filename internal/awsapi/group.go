package awsapi

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// Group is an Auto Scaling group as AWS described it. Values are shared
// between goroutines and must not be changed.
type Group struct {
	Name, ARN string
	// Min, Max and Desired are in CapacityType's units, or in weights.
	Min, Max, Desired int
	// CapacityType is "vcpu", "memory-mib", or "units" or "" for the default.
	CapacityType string
	// Zones is sorted.
	Zones     []string
	Instances []Instance
	Tags      map[string]string
	Suspended []string
	Deleting  bool
	// Operator names the AWS service that alone may change the group.
	Operator string
	WarmPool bool
	// ProtectsNewInstances is the group's own scale-in protection setting.
	ProtectsNewInstances bool
	CapacityRebalance    bool
	// MaxInstanceLifetime is 0 where AWS does not replace instances for their age.
	MaxInstanceLifetime time.Duration
	// Subnets is sorted, and empty for a group that names only zones.
	Subnets     []string
	Reservation ReservationSpec
	// Placed is set for a group in a placement group.
	Placed bool

	// FirstZone is the zone that AWS lists first.
	FirstZone string
	// ClockSkew is how far AWS's clock was ahead of ours at this read, to within a second.
	ClockSkew time.Duration

	// FileTags are what the file named TagsFile adds to Tags. See EffectiveTags.
	FileTags map[string]string
	TagsFile string

	// LaunchConfiguration is set for groups that have no Template.
	LaunchConfiguration string
	// Template is the group's launch template, or its mixed policy's base.
	Template TemplateRef
	Mixed    *MixedPolicy
}

// Processes that a group can suspend and that matter here.
const (
	ProcessLaunch      = "Launch"
	ProcessTerminate   = "Terminate"
	ProcessAZRebalance = "AZRebalance"
)

// Suspends reports whether the named process is suspended.
func (g *Group) Suspends(process string) bool { return slices.Contains(g.Suspended, process) }

// Markets lists the ways in which the group may pay for a launch template of the
// given market, which a mixed policy overrides.
func (g *Group) Markets(template Market) []Market {
	switch mixed := g.Mixed; {
	case mixed == nil:
		return []Market{template}
	case mixed.OnDemandPercent == 100:
		return []Market{OnDemand}
	case mixed.OnDemandPercent+mixed.OnDemandBase == 0:
		return []Market{Spot}
	}
	return []Market{OnDemand, Spot}
}

// Instance is a member of a group.
type Instance struct {
	ID, Zone, Type string
	// State is the lifecycle state, such as "InService" or "Pending:Wait".
	State     string
	Protected bool
	// Unhealthy instances are ended and replaced as soon as AWS may.
	Unhealthy bool
	// Weight is 0 where the group has no weights.
	Weight int
	// Template or LaunchConfiguration is what it was launched from. An attached instance has neither.
	Template            TemplateRef
	LaunchConfiguration string
}

// TemplateRef points at a launch template version.
type TemplateRef struct {
	ID, Name string
	// Version is a number, "$Latest", "$Default", or "" for the default.
	Version string
}

// MixedPolicy is a mixed instances policy, with AWS's defaults filled in.
type MixedPolicy struct {
	Overrides       []Override
	OnDemandBase    int
	OnDemandPercent int
	SpotStrategy    string
	// CapacityTypes is set by distribution segments, such as "capacity-block".
	CapacityTypes []string
}

// Override is one way in which a mixed group may launch.
type Override struct {
	// InstanceType is empty where Requirements selects the types.
	InstanceType string
	Requirements *Requirements
	// Template and ImageID replace the policy's base template and its image.
	Template TemplateRef
	ImageID  string
	// Weight is 0 where the group has no weights.
	Weight int
}

// Requirements is attribute-based instance type selection.
type Requirements = types.InstanceRequirements

func toGroup(in *types.AutoScalingGroup) *Group {
	group := &Group{
		Name:                 aws.ToString(in.AutoScalingGroupName),
		Min:                  toInt(in.MinSize),
		Max:                  toInt(in.MaxSize),
		Desired:              toInt(in.DesiredCapacity),
		CapacityType:         aws.ToString(in.DesiredCapacityType),
		Zones:                slices.Sorted(slices.Values(in.AvailabilityZones)),
		Instances:            make([]Instance, len(in.Instances)),
		Tags:                 make(map[string]string, len(in.Tags)),
		Deleting:             aws.ToString(in.Status) != "",
		WarmPool:             in.WarmPoolConfiguration != nil,
		ProtectsNewInstances: aws.ToBool(in.NewInstancesProtectedFromScaleIn),
		CapacityRebalance:    aws.ToBool(in.CapacityRebalance),
		ARN:                  aws.ToString(in.AutoScalingGroupARN),
		MaxInstanceLifetime:  time.Duration(toInt(in.MaxInstanceLifetime)) * time.Second,
		Subnets:              toSubnetIDs(in.VPCZoneIdentifier),
		Reservation:          toGroupReservation(in.CapacityReservationSpecification),
		Placed:               aws.ToString(in.PlacementGroup) != "",
		LaunchConfiguration:  aws.ToString(in.LaunchConfigurationName),
		Template:             toTemplateRef(in.LaunchTemplate),
	}
	for i := range in.Instances {
		group.Instances[i] = toInstance(&in.Instances[i])
	}
	if len(in.AvailabilityZones) > 0 {
		group.FirstZone = in.AvailabilityZones[0]
	}
	if in.Operator != nil {
		group.Operator = aws.ToString(in.Operator.Principal)
	}
	for _, tag := range in.Tags {
		group.Tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	for _, process := range in.SuspendedProcesses {
		group.Suspended = append(group.Suspended, aws.ToString(process.ProcessName))
	}
	if policy := in.MixedInstancesPolicy; policy != nil && policy.LaunchTemplate != nil {
		group.Template = toTemplateRef(policy.LaunchTemplate.LaunchTemplateSpecification)
		group.Mixed = toMixedPolicy(policy)
	}
	return group
}

func toInstance(in *types.Instance) Instance {
	return Instance{
		ID:                  aws.ToString(in.InstanceId),
		Zone:                intern(aws.ToString(in.AvailabilityZone)),
		Type:                intern(aws.ToString(in.InstanceType)),
		State:               intern(string(in.LifecycleState)),
		Protected:           aws.ToBool(in.ProtectedFromScaleIn),
		Unhealthy:           strings.EqualFold(aws.ToString(in.HealthStatus), "Unhealthy"),
		Weight:              toWeight(in.WeightedCapacity),
		Template:            toTemplateRef(in.LaunchTemplate),
		LaunchConfiguration: intern(aws.ToString(in.LaunchConfigurationName)),
	}
}

func toMixedPolicy(in *types.MixedInstancesPolicy) *MixedPolicy {
	policy := &MixedPolicy{OnDemandPercent: 100, SpotStrategy: "lowest-price"}
	if shares := in.InstancesDistribution; shares != nil {
		policy.OnDemandBase = toInt(shares.OnDemandBaseCapacity)
		policy.CapacityTypes = toCapacityTypes(shares.DistributionSegments)
		if shares.OnDemandPercentageAboveBaseCapacity != nil {
			policy.OnDemandPercent = toInt(shares.OnDemandPercentageAboveBaseCapacity)
		}
		if shares.SpotAllocationStrategy != nil {
			policy.SpotStrategy = *shares.SpotAllocationStrategy
		}
	}
	for _, override := range in.LaunchTemplate.Overrides {
		policy.Overrides = append(policy.Overrides, Override{
			InstanceType: aws.ToString(override.InstanceType),
			Requirements: override.InstanceRequirements,
			Template:     toTemplateRef(override.LaunchTemplateSpecification),
			ImageID:      aws.ToString(override.ImageId),
			Weight:       toWeight(override.WeightedCapacity),
		})
	}
	return policy
}

func toTemplateRef(in *types.LaunchTemplateSpecification) TemplateRef {
	if in == nil {
		return TemplateRef{}
	}
	return TemplateRef{
		ID:      intern(aws.ToString(in.LaunchTemplateId)),
		Name:    intern(aws.ToString(in.LaunchTemplateName)),
		Version: intern(aws.ToString(in.Version)),
	}
}

func toWeight(text *string) int {
	if text == nil {
		return 0
	}
	weight, _ := strconv.Atoi(*text) // AWS accepts only 1 to 999.
	return weight
}

// intern shares the few distinct zones, types, states and templates among all instances.
func intern(s string) string { return unique.Make(s).Value() }
