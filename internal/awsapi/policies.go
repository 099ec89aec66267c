package awsapi

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
)

// ScalingPolicies names the enabled scaling policies of every group.
func (c *Client) ScalingPolicies(ctx context.Context) (map[string][]string, error) {
	names := map[string][]string{}
	pages := autoscaling.NewDescribePoliciesPaginator(c.autoscaling, &autoscaling.DescribePoliciesInput{})
	err := eachPage(ctx, pages, func(page *autoscaling.DescribePoliciesOutput) {
		for _, policy := range page.ScalingPolicies {
			if group := aws.ToString(policy.AutoScalingGroupName); policy.Enabled == nil || *policy.Enabled {
				names[group] = append(names[group], aws.ToString(policy.PolicyName))
			}
		}
	})
	return names, err
}

// ScheduledResizes names every group's scheduled actions that set desired capacity.
func (c *Client) ScheduledResizes(ctx context.Context) (map[string][]string, error) {
	names := map[string][]string{}
	pages := autoscaling.NewDescribeScheduledActionsPaginator(c.autoscaling, &autoscaling.DescribeScheduledActionsInput{})
	err := eachPage(ctx, pages, func(page *autoscaling.DescribeScheduledActionsOutput) {
		for _, action := range page.ScheduledUpdateGroupActions {
			if group := aws.ToString(action.AutoScalingGroupName); action.DesiredCapacity != nil {
				names[group] = append(names[group], aws.ToString(action.ScheduledActionName))
			}
		}
	})
	return names, err
}
