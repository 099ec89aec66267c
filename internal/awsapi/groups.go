package awsapi

import (
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// groupsPerPage is also the most names that one call may carry. AWS allows 100, but the
// SDK holds a whole page in memory, and calls wait while it decodes one.
const groupsPerPage = 70

// TagFilter matches groups that have the key, and the value unless it is "".
type TagFilter struct{ Key, Value string }

// GroupsTagged lists the groups that match every filter. With no filter that
// is every group in the Region.
func (c *Client) GroupsTagged(ctx context.Context, filters []TagFilter) ([]*Group, error) {
	var in autoscaling.DescribeAutoScalingGroupsInput
	for _, tag := range filters {
		name, value := "tag:"+tag.Key, tag.Value
		if value == "" {
			name, value = "tag-key", tag.Key
		}
		in.Filters = append(in.Filters, types.Filter{Name: &name, Values: []string{value}})
	}
	return c.describeGroups(ctx, c.autoscaling, &in)
}

// GroupsNamed lists those of the named groups that exist.
func (c *Client) GroupsNamed(ctx context.Context, names []string) ([]*Group, error) {
	var groups []*Group
	for chunk := range slices.Chunk(names, groupsPerPage) {
		found, err := c.describeGroups(ctx, c.autoscaling, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: chunk})
		if err != nil {
			return nil, err
		}
		groups = append(groups, found...)
	}
	return groups, nil
}

// GroupNow reads one group ahead of background requests, for a write that is
// waiting on it. The group is nil if it does not exist.
func (c *Client) GroupNow(ctx context.Context, name string) (*Group, error) {
	groups, err := c.describeGroups(ctx, c.urgent, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	return groups[0], nil
}

func (c *Client) describeGroups(ctx context.Context, api *autoscaling.Client, in *autoscaling.DescribeAutoScalingGroupsInput) ([]*Group, error) {
	in.MaxRecords = aws.Int32(groupsPerPage)
	var groups []*Group
	pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(api, in, func(o *autoscaling.DescribeAutoScalingGroupsPaginatorOptions) { o.StopOnDuplicateToken = true })
	unfinished := false
	err := eachPage(ctx, pages, func(page *autoscaling.DescribeAutoScalingGroupsOutput) {
		// The SDK reads a reply with no body as a last page with no list.
		unfinished = aws.ToString(page.NextToken) != "" || page.AutoScalingGroups == nil
		for i := range page.AutoScalingGroups {
			group := toGroup(&page.AutoScalingGroups[i])
			group.ClockSkew = clockSkew(page.ResultMetadata)
			groups = append(groups, c.withFileTags(group))
		}
	})
	if err == nil && unfinished {
		return nil, errors.New("AWS repeated a page of groups or sent an empty reply, so the listing may be incomplete")
	}
	return groups, err
}

// GroupsOfInstances maps each instance that is in a group to that group's name.
func (c *Client) GroupsOfInstances(ctx context.Context, ids []string) (map[string]string, error) {
	const idsPerCall = 50
	groups := map[string]string{}
	for chunk := range slices.Chunk(ids, idsPerCall) {
		pages := autoscaling.NewDescribeAutoScalingInstancesPaginator(c.urgent, &autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: chunk})
		err := eachPage(ctx, pages, func(page *autoscaling.DescribeAutoScalingInstancesOutput) {
			for _, instance := range page.AutoScalingInstances {
				groups[aws.ToString(instance.InstanceId)] = aws.ToString(instance.AutoScalingGroupName)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return groups, nil
}
