package awsapi

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Image is a machine image.
type Image struct {
	ID, Name, Arch string
	Windows        bool
	RootDevice     string
	// VolumeGiB holds the sizes of its EBS volumes, by device name.
	VolumeGiB map[string]int
}

// Images maps up to MaxFilterValues ids to those images that the account can
// see. It asks by filter, because a plain list fails whole on one unknown id.
func (c *Client) Images(ctx context.Context, ids []string) (map[string]Image, error) {
	found := map[string]Image{}
	pages := ec2.NewDescribeImagesPaginator(c.ec2, &ec2.DescribeImagesInput{
		Filters: ec2Filter("image-id", ids), IncludeDeprecated: aws.Bool(true),
	})
	err := eachPage(ctx, pages, func(page *ec2.DescribeImagesOutput) {
		for _, in := range page.Images {
			image := Image{
				ID: aws.ToString(in.ImageId), Name: aws.ToString(in.Name), Arch: intern(string(in.Architecture)),
				// EC2 sends "windows", where the SDK's constant has a capital.
				Windows:    in.Platform == "windows" || in.Platform == ec2types.PlatformValuesWindows,
				RootDevice: intern(aws.ToString(in.RootDeviceName)),
			}
			for _, mapping := range in.BlockDeviceMappings {
				if mapping.Ebs != nil {
					image.VolumeGiB = withVolume(image.VolumeGiB, mapping.DeviceName, mapping.Ebs.VolumeSize)
				}
			}
			found[image.ID] = image
		}
	})
	return found, err
}
