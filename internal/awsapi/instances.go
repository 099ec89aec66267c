package awsapi

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

// Origin is what EC2 knows of an instance's launch, and Auto Scaling does not tell.
type Origin struct {
	// Launched is when the instance was last started.
	Launched time.Time
	ImageID  string
}

// Origins maps up to MaxFilterValues ids to those instances that EC2 lists. It asks
// by filter, because a plain list fails whole on one unknown id.
func (c *Client) Origins(ctx context.Context, ids []string) (map[string]Origin, error) {
	found := map[string]Origin{}
	pages := ec2.NewDescribeInstancesPaginator(c.ec2, &ec2.DescribeInstancesInput{Filters: ec2Filter("instance-id", ids)})
	err := eachPage(ctx, pages, func(page *ec2.DescribeInstancesOutput) {
		for _, reservation := range page.Reservations {
			for _, in := range reservation.Instances {
				found[aws.ToString(in.InstanceId)] = Origin{Launched: aws.ToTime(in.LaunchTime), ImageID: intern(aws.ToString(in.ImageId))}
			}
		}
	})
	return found, err
}

// Refreshing reports whether an instance refresh of the group is under way.
func (c *Client) Refreshing(ctx context.Context, group string) (bool, error) {
	// The newest comes first, and a group has only one at a time.
	out, err := c.autoscaling.DescribeInstanceRefreshes(ctx, &autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &group, MaxRecords: aws.Int32(1)})
	if err != nil || len(out.InstanceRefreshes) == 0 {
		return false, err
	}
	switch out.InstanceRefreshes[0].Status {
	case types.InstanceRefreshStatusSuccessful, types.InstanceRefreshStatusFailed, types.InstanceRefreshStatusCancelled,
		types.InstanceRefreshStatusRollbackSuccessful, types.InstanceRefreshStatusRollbackFailed:
		return false, nil
	}
	return true, nil
}
