package awsapi

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// Activity is one entry in a group's scaling history.
type Activity struct {
	ID, Group, Description, Cause string
	// Status is AWS's status code, and Message its reason for a failure.
	Status, Message string
	// End is zero until the activity has finished.
	Start, End time.Time
}

// Activities lists a group's unfinished activities and those that started
// since the given time. AWS sends unfinished ones first and the rest newest
// first, so paging stops at the first finished one that is too old. For the
// group "", it lists those of every group.
func (c *Client) Activities(ctx context.Context, group string, since time.Time) ([]Activity, error) {
	request := &autoscaling.DescribeScalingActivitiesInput{MaxRecords: aws.Int32(100)}
	if group != "" {
		request.AutoScalingGroupName = &group
	}
	pages := autoscaling.NewDescribeScalingActivitiesPaginator(c.autoscaling, request)
	var activities []Activity
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		reachedOld := false
		for _, in := range page.Activities {
			activity := Activity{
				ID:          aws.ToString(in.ActivityId),
				Group:       aws.ToString(in.AutoScalingGroupName),
				Description: aws.ToString(in.Description),
				Cause:       aws.ToString(in.Cause),
				Status:      string(in.StatusCode),
				Message:     aws.ToString(in.StatusMessage),
				Start:       aws.ToTime(in.StartTime),
				End:         aws.ToTime(in.EndTime),
			}
			if activity.Finished() && activity.Start.Before(since) {
				reachedOld = true
				// A launch that began long ago may have only just failed.
				if activity.End.Before(since) {
					continue
				}
			}
			activities = append(activities, activity)
		}
		if reachedOld {
			break
		}
	}
	return activities, nil
}

// Failed reports whether the activity ended without doing its work.
func (a Activity) Failed() bool {
	return a.Status == string(types.ScalingActivityStatusCodeFailed) || a.Status == string(types.ScalingActivityStatusCodeCancelled)
}

// Finished reports whether the activity has reached a final status.
func (a Activity) Finished() bool {
	return a.Failed() || a.Status == string(types.ScalingActivityStatusCodeSuccessful)
}
