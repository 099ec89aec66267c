package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// removalTime bounds the removal of one group. AWS takes a minute or two.
const removalTime = 10 * time.Minute

// remove deletes the group and launch template of that name, if they exist, and
// waits until the group's instances are gone. Cancelling ctx does not stop it.
func (a *account) remove(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalTime)
	defer cancel()
	for _, step := range []func(context.Context, string) error{a.deleteGroup, a.groupIsGone, a.deleteTemplate} {
		for err := step(ctx, name); err != nil; err = step(ctx, name) {
			if awsapi.KindOf(err) == awsapi.Denied || sleep(ctx, pollInterval) != nil {
				return fmt.Errorf("cannot remove %s: %s", name, awsapi.Describe(err))
			}
		}
	}
	return nil
}

func (a *account) deleteGroup(ctx context.Context, name string) error {
	// A fence may be up. If it matters that this fails, the deletion says so.
	_ = a.Resume(ctx, name, awsapi.ProcessTerminate)
	_, err := a.scaling.DeleteAutoScalingGroup(ctx, &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: &name, ForceDelete: new(true)})
	if awsapi.Code(err) == "ValidationError" && (strings.Contains(err.Error(), "not found") || strings.Contains(err.Error(), "pending delete")) {
		return nil
	}
	return err
}

func (a *account) groupIsGone(ctx context.Context, name string) error {
	group, err := a.GroupNow(ctx, name)
	if group != nil {
		return errors.New("AWS is still deleting the group")
	}
	return err
}

func (a *account) deleteTemplate(ctx context.Context, name string) error {
	_, err := a.ec2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateName: &name})
	if awsapi.KindOf(err) == awsapi.Denied {
		// One that does not exist has no tag for the policy to go by.
		_, lookup := a.LaunchTemplate(ctx, awsapi.TemplateRef{Name: name})
		if isNotFound(lookup) {
			return nil
		}
	}
	if isNotFound(err) {
		return nil
	}
	return err
}

func isNotFound(err error) bool { return strings.Contains(awsapi.Code(err), "NotFound") }

// sweep removes whatever is left of one run, or of every run for "".
func (a *account) sweep(ctx context.Context, run string, out *printer) error {
	names, err := a.leftovers(ctx, run)
	failures := make([]error, len(names))
	var tasks sync.WaitGroup
	for i, name := range names {
		out.printf("Removing %s\n", name)
		tasks.Go(func() { failures[i] = a.remove(ctx, name) })
	}
	tasks.Wait()
	if err := errors.Join(append(failures, err)...); err != nil {
		return fmt.Errorf("%w\nInstances may still be running: run make clean-aws", err)
	}
	out.printf("Nothing is left.\n")
	return nil
}

// leftovers lists the names that it can, even when one of its listings fails.
func (a *account) leftovers(ctx context.Context, run string) (names []string, err error) {
	groups, err := a.GroupsTagged(ctx, []awsapi.TagFilter{{Key: prefix, Value: run}})
	for _, group := range groups {
		names = append(names, group.Name)
	}
	filter := ec2types.Filter{Name: new("tag-key"), Values: []string{prefix}}
	if run != "" {
		filter = ec2types.Filter{Name: new("tag:" + prefix), Values: []string{run}}
	}
	for pages := ec2.NewDescribeLaunchTemplatesPaginator(a.ec2, &ec2.DescribeLaunchTemplatesInput{Filters: []ec2types.Filter{filter}}); pages.HasMorePages(); {
		page, pageErr := pages.NextPage(ctx)
		if pageErr != nil {
			err = pageErr
			break
		}
		for _, template := range page.LaunchTemplates {
			names = append(names, aws.ToString(template.LaunchTemplateName))
		}
	}
	if err != nil {
		err = fmt.Errorf("cannot list what is left: %s", awsapi.Describe(err))
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix+"-") })
	return slices.Compact(slices.Sorted(slices.Values(names))), err
}
