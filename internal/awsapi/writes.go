package awsapi

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// The most that AWS accepts in one call, or on one group.
const (
	MaxTerminateBatch = 100
	MaxProtectBatch   = 50
	MaxLaunchBatch    = 100
	MaxTagBatch       = 25
	MaxTags           = 50
	MaxTagKeyLength   = 128
	MaxTagValueLength = 256
)

// TagRoom is how many more tags a group with these may take. AWS's own, whose keys
// start with "aws:", do not count towards MaxTags.
func TagRoom(tags map[string]string) int {
	room := MaxTags
	for key := range tags {
		if !strings.HasPrefix(key, "aws:") {
			room--
		}
	}
	return room
}

// SetDesired sets a group's desired capacity, ignoring cooldowns. The caller must
// learn of an attempt that went unanswered, so it is resent only after a throttle.
func (c *Client) SetDesired(ctx context.Context, group string, desired int) error {
	_, err := c.urgent.SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{
		AutoScalingGroupName: &group,
		DesiredCapacity:      fromInt(desired),
		HonorCooldown:        aws.Bool(false),
	}, retryOnlyThrottles)
	return err
}

// SetLimits sets a group's minimum and maximum size.
func (c *Client) SetLimits(ctx context.Context, group string, minimum, maximum int) error {
	_, err := c.urgent.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: &group,
		MinSize:              fromInt(minimum),
		MaxSize:              fromInt(maximum),
	})
	return err
}

// Terminate ends up to MaxTerminateBatch instances. A repeat may decrement
// twice, so it is resent only after a throttle.
func (c *Client) Terminate(ctx context.Context, group string, ids []string, decrement bool) error {
	in := &autoscaling.TerminateInstanceInAutoScalingGroupInput{ShouldDecrementDesiredCapacity: &decrement}
	if len(ids) == 1 {
		in.InstanceId = &ids[0]
	} else {
		in.AutoScalingGroupName, in.InstanceIds = &group, ids
	}
	_, err := c.urgent.TerminateInstanceInAutoScalingGroup(ctx, in, retryOnlyThrottles)
	return err
}

func retryOnlyThrottles(o *autoscaling.Options) { o.Retryer = throttleOnlyRetryer{o.Retryer} }

// Suspend suspends one of a group's processes.
func (c *Client) Suspend(ctx context.Context, group, process string) error {
	_, err := c.urgent.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: &group, ScalingProcesses: []string{process}})
	return err
}

// Resume resumes one of a group's processes, whoever suspended it.
func (c *Client) Resume(ctx context.Context, group, process string) error {
	_, err := c.urgent.ResumeProcesses(ctx, &autoscaling.ResumeProcessesInput{AutoScalingGroupName: &group, ScalingProcesses: []string{process}})
	return err
}

// Unprotect clears the instances' scale-in protection.
func (c *Client) Unprotect(ctx context.Context, group string, ids []string) error {
	for batch := range slices.Chunk(ids, MaxProtectBatch) {
		in := &autoscaling.SetInstanceProtectionInput{AutoScalingGroupName: &group, InstanceIds: batch, ProtectedFromScaleIn: aws.Bool(false)}
		if _, err := c.urgent.SetInstanceProtection(ctx, in); err != nil {
			return err
		}
	}
	return nil
}

// PutTags adds or replaces tags on the group alone, not on its instances.
func (c *Client) PutTags(ctx context.Context, group string, tags map[string]string) error {
	for batch := range slices.Chunk(slices.Sorted(maps.Keys(tags)), MaxTagBatch) {
		var in autoscaling.CreateOrUpdateTagsInput
		for _, key := range batch {
			tag := groupTag(group, key)
			tag.Value = aws.String(tags[key])
			tag.PropagateAtLaunch = aws.Bool(false)
			in.Tags = append(in.Tags, tag)
		}
		if _, err := c.urgent.CreateOrUpdateTags(ctx, &in); err != nil {
			return err
		}
	}
	return nil
}

// DeleteTags removes tags from the group, whatever their values.
func (c *Client) DeleteTags(ctx context.Context, group string, keys []string) error {
	for batch := range slices.Chunk(keys, MaxTagBatch) {
		var in autoscaling.DeleteTagsInput
		for _, key := range batch {
			in.Tags = append(in.Tags, groupTag(group, key))
		}
		if _, err := c.urgent.DeleteTags(ctx, &in); err != nil {
			return err
		}
	}
	return nil
}

func groupTag(group, key string) types.Tag {
	return types.Tag{ResourceId: &group, ResourceType: aws.String("auto-scaling-group"), Key: &key}
}

// LaunchRequest asks for capacity in one zone. Sending the same Token again
// replays the first answer and launches nothing more.
type LaunchRequest struct {
	Group, Zone, Token string
	Capacity           int
}

// LaunchResult may hold both instances and reasons for those that are missing.
type LaunchResult struct {
	Instances []Instance
	Errors    []string
}

// Launch starts instances synchronously, with no later retry by AWS.
func (c *Client) Launch(ctx context.Context, request LaunchRequest) (LaunchResult, error) {
	out, err := c.urgent.LaunchInstances(ctx, &autoscaling.LaunchInstancesInput{
		AutoScalingGroupName: &request.Group,
		AvailabilityZones:    []string{request.Zone},
		ClientToken:          &request.Token,
		RequestedCapacity:    fromInt(request.Capacity),
		RetryStrategy:        types.RetryStrategyNone,
	})
	if err != nil {
		return LaunchResult{}, err
	}
	var result LaunchResult
	for _, launched := range out.Instances {
		for _, id := range launched.InstanceIds {
			result.Instances = append(result.Instances, Instance{
				ID: id, Zone: request.Zone, Type: aws.ToString(launched.InstanceType), State: string(types.LifecycleStatePending),
			})
		}
	}
	for _, failure := range out.Errors {
		result.Errors = append(result.Errors, aws.ToString(failure.ErrorCode)+" - "+aws.ToString(failure.ErrorMessage))
	}
	return result, nil
}
