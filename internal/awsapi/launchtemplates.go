package awsapi

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// The aliases that stand for a launch template version.
const (
	VersionLatest  = "$Latest"
	VersionDefault = "$Default"
)

// ImageAliasPrefix starts an image id that names a Systems Manager parameter.
const ImageAliasPrefix = "resolve:ssm:"

// Market is the way in which an instance is paid for.
type Market string

// The usual markets. Others keep the name that EC2 gives them.
const (
	OnDemand      Market = "on-demand"
	Spot          Market = "spot"
	CapacityBlock Market = "capacity-block"
	Interruptible Market = "interruptible-capacity-reservation"
)

// IsReserved reports whether the market's instances exist only inside a reservation.
func (m Market) IsReserved() bool { return m == CapacityBlock || m == Interruptible }

// LaunchTemplate is one launch template version, or a launch configuration.
type LaunchTemplate struct {
	// Ref holds the version as a number. A launch configuration has only a Name.
	Ref TemplateRef
	// InstanceType is empty where Requirements or the group selects the types.
	InstanceType string
	Requirements *Requirements
	// ImageID may start with ImageAliasPrefix.
	ImageID string
	// UserData has had its base64 removed. It may hold secrets.
	UserData []byte
	Market   Market
	// Cores and ThreadsPerCore are 0 where the type's defaults apply.
	Cores, ThreadsPerCore int
	// VolumeGiB holds the EBS sizes that are set, by device name.
	VolumeGiB map[string]int
	// EFAs counts the Elastic Fabric Adapter interfaces.
	EFAs        int
	Reservation ReservationSpec
	// Placed is set for a placement group or dedicated hardware.
	Placed bool
}

// LaunchTemplate reads one version, by id if the reference has one.
func (c *Client) LaunchTemplate(ctx context.Context, ref TemplateRef) (LaunchTemplate, error) {
	return c.launchTemplate(ctx, ref, nil)
}

// ResolveImage returns the image that a version's alias stands for now.
func (c *Client) ResolveImage(ctx context.Context, ref TemplateRef) (string, error) {
	template, err := c.launchTemplate(ctx, ref, aws.Bool(true))
	return template.ImageID, err
}

func (c *Client) launchTemplate(ctx context.Context, ref TemplateRef, resolveAlias *bool) (LaunchTemplate, error) {
	in := &ec2.DescribeLaunchTemplateVersionsInput{Versions: []string{ref.VersionOrDefault()}, ResolveAlias: resolveAlias}
	if ref.ID != "" {
		in.LaunchTemplateId = &ref.ID
	} else {
		in.LaunchTemplateName = &ref.Name
	}
	out, err := c.ec2.DescribeLaunchTemplateVersions(ctx, in)
	if err != nil {
		return LaunchTemplate{}, err
	}
	if len(out.LaunchTemplateVersions) == 0 {
		return LaunchTemplate{}, fmt.Errorf("EC2 has no version %s of the launch template", ref.VersionOrDefault())
	}
	return toLaunchTemplate(&out.LaunchTemplateVersions[0]), nil
}

// VersionOrDefault is the version, with "" spelled out.
func (r TemplateRef) VersionOrDefault() string {
	if r.Version == "" {
		return VersionDefault
	}
	return r.Version
}

// LaunchTemplatesAt reads one page of the version that an alias stands for, in
// every launch template of the Region. The caller pages, because an account can
// hold thousands that are of no interest. The first token is "", as is the last.
func (c *Client) LaunchTemplatesAt(ctx context.Context, alias, token string) (page []LaunchTemplate, next string, err error) {
	in := &ec2.DescribeLaunchTemplateVersionsInput{Versions: []string{alias}, MaxResults: aws.Int32(200)}
	if token != "" {
		in.NextToken = &token
	}
	out, err := c.ec2.DescribeLaunchTemplateVersions(ctx, in)
	if err != nil {
		return nil, "", err
	}
	for i := range out.LaunchTemplateVersions {
		page = append(page, toLaunchTemplate(&out.LaunchTemplateVersions[i]))
	}
	return page, aws.ToString(out.NextToken), nil
}

func toLaunchTemplate(in *ec2types.LaunchTemplateVersion) LaunchTemplate {
	template := LaunchTemplate{Market: OnDemand, Ref: TemplateRef{
		ID:      aws.ToString(in.LaunchTemplateId),
		Name:    aws.ToString(in.LaunchTemplateName),
		Version: strconv.FormatInt(aws.ToInt64(in.VersionNumber), 10),
	}}
	data := in.LaunchTemplateData
	if data == nil {
		return template
	}
	template.InstanceType, template.ImageID = intern(string(data.InstanceType)), intern(aws.ToString(data.ImageId))
	template.UserData = decodeUserData(data.UserData)
	template.Reservation = toTemplateReservation(data.CapacityReservationSpecification)
	if data.InstanceRequirements != nil {
		template.Requirements = convertRequirements[Requirements](data.InstanceRequirements)
	}
	if market := data.InstanceMarketOptions; market != nil && market.MarketType != "" {
		template.Market = Market(market.MarketType)
	}
	if p := data.Placement; p != nil {
		template.Placed = aws.ToString(p.GroupName)+aws.ToString(p.GroupId) != "" || p.Tenancy != "" && p.Tenancy != ec2types.TenancyDefault
	}
	if cpu := data.CpuOptions; cpu != nil {
		template.Cores, template.ThreadsPerCore = toInt(cpu.CoreCount), toInt(cpu.ThreadsPerCore)
	}
	for _, mapping := range data.BlockDeviceMappings {
		if mapping.Ebs != nil {
			template.VolumeGiB = withVolume(template.VolumeGiB, mapping.DeviceName, mapping.Ebs.VolumeSize)
		}
	}
	for _, card := range data.NetworkInterfaces {
		if kind := aws.ToString(card.InterfaceType); kind == "efa" || kind == "efa-only" {
			template.EFAs++
		}
	}
	return template
}

// LaunchConfigurations maps those of the names that exist to their contents.
func (c *Client) LaunchConfigurations(ctx context.Context, names []string) (map[string]LaunchTemplate, error) {
	const namesPerCall = 50
	found := map[string]LaunchTemplate{}
	for chunk := range slices.Chunk(names, namesPerCall) {
		pages := autoscaling.NewDescribeLaunchConfigurationsPaginator(c.autoscaling, &autoscaling.DescribeLaunchConfigurationsInput{LaunchConfigurationNames: chunk})
		err := eachPage(ctx, pages, func(page *autoscaling.DescribeLaunchConfigurationsOutput) {
			for _, in := range page.LaunchConfigurations {
				template := LaunchTemplate{
					Ref:          TemplateRef{Name: aws.ToString(in.LaunchConfigurationName)},
					InstanceType: aws.ToString(in.InstanceType),
					ImageID:      aws.ToString(in.ImageId),
					UserData:     decodeUserData(in.UserData),
					Market:       OnDemand,
					Placed:       aws.ToString(in.PlacementTenancy) == string(ec2types.TenancyDedicated),
				}
				if aws.ToString(in.SpotPrice) != "" {
					template.Market = Spot
				}
				for _, mapping := range in.BlockDeviceMappings {
					if mapping.Ebs != nil {
						template.VolumeGiB = withVolume(template.VolumeGiB, mapping.DeviceName, mapping.Ebs.VolumeSize)
					}
				}
				found[template.Ref.Name] = template
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func decodeUserData(encoded *string) []byte {
	data, _ := base64.StdEncoding.DecodeString(aws.ToString(encoded)) // AWS accepts only base64.
	return data
}

// withVolume records a mapping's size. One without a size leaves the image's.
func withVolume(volumes map[string]int, device *string, gib *int32) map[string]int {
	if toInt(gib) == 0 {
		return volumes
	}
	if volumes == nil {
		volumes = map[string]int{}
	}
	volumes[intern(aws.ToString(device))] = toInt(gib)
	return volumes
}
