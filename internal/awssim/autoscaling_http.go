package awssim

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const groupName = "AutoScalingGroupName"

func (a API) operations() map[string]queryOperation {
	return map[string]queryOperation{
		"DescribeAutoScalingGroups":    a.serveGroups,
		"DescribeAutoScalingInstances": a.serveInstances,
		"DescribeScalingActivities":    a.serveActivities,
		"DescribeLaunchConfigurations": a.sim.operation("autoscaling:DescribeLaunchConfigurations", a.sim.describeConfigurations),
		"DescribePolicies":             a.sim.operation("autoscaling:DescribePolicies", a.sim.describePolicies),
		"DescribeScheduledActions":     a.sim.operation("autoscaling:DescribeScheduledActions", a.sim.describeSchedules),
		"DescribeInstanceRefreshes":    a.sim.operation("autoscaling:DescribeInstanceRefreshes", a.sim.describeRefreshes),
		"LaunchInstances":              a.serveLaunch,
		"SetDesiredCapacity": func(ctx context.Context, f form) (any, error) {
			return nil, a.SetDesired(ctx, f.Get(groupName), f.number("DesiredCapacity", -1))
		},
		"UpdateAutoScalingGroup": func(ctx context.Context, f form) (any, error) {
			return nil, a.SetLimits(ctx, f.Get(groupName), f.number("MinSize", 0), f.number("MaxSize", -1))
		},
		"TerminateInstanceInAutoScalingGroup": func(ctx context.Context, f form) (any, error) {
			ids := append(f.list("InstanceIds.member", ""), f.Values["InstanceId"]...)
			type activity struct{ Description, StatusCode string }
			return struct{ Activity activity }{activity{"Terminating EC2 instance: " + strings.Join(ids, " "), "InProgress"}},
				a.Terminate(ctx, f.Get(groupName), ids, f.Get("ShouldDecrementDesiredCapacity") == "true")
		},
		"SuspendProcesses": func(ctx context.Context, f form) (any, error) {
			return nil, a.Suspend(ctx, f.Get(groupName), f.Get("ScalingProcesses.member.1"))
		},
		"ResumeProcesses": func(ctx context.Context, f form) (any, error) {
			return nil, a.Resume(ctx, f.Get(groupName), f.Get("ScalingProcesses.member.1"))
		},
		"SetInstanceProtection": func(ctx context.Context, f form) (any, error) {
			return struct{}{}, a.Protect(ctx, f.Get(groupName), f.list("InstanceIds.member", ""), f.Get("ProtectedFromScaleIn") == "true")
		},
		"CreateOrUpdateTags": func(ctx context.Context, f form) (any, error) {
			tags := map[string]string{}
			for i, key := range f.list("Tags.member", ".Key") {
				tags[key] = f.Get("Tags.member." + strconv.Itoa(i+1) + ".Value")
			}
			if len(tags) > awsapi.MaxTagBatch {
				return nil, errTooManyTags
			}
			return nil, a.PutTags(ctx, f.Get("Tags.member.1.ResourceId"), tags)
		},
		"DeleteTags": func(ctx context.Context, f form) (any, error) {
			keys := f.list("Tags.member", ".Key")
			if len(keys) > awsapi.MaxTagBatch {
				return nil, errTooManyTags
			}
			return nil, a.DeleteTags(ctx, f.Get("Tags.member.1.ResourceId"), keys)
		},
	}
}

var errTooManyTags = invalid("One call may add or remove at most %d tags", awsapi.MaxTagBatch)

func (a API) serveGroups(ctx context.Context, f form) (any, error) {
	names, pageSize := f.list("AutoScalingGroupNames.member", ""), f.number("MaxRecords", 50)
	if len(names) > pageSize || pageSize > 100 {
		return nil, invalid("The number of group names may not exceed MaxRecords, which is at most 100")
	}
	filters := f.list("Filters.member", ".Name")
	matches := func(g *awsapi.Group) bool {
		if len(names) > 0 && !slices.Contains(names, g.Name) {
			return false
		}
		for i, filter := range filters {
			if !slices.ContainsFunc(f.list("Filters.member."+strconv.Itoa(i+1)+".Values.member", ""), func(wanted string) bool {
				if key, byValue := strings.CutPrefix(filter, "tag:"); byValue {
					return g.Tags[key] == wanted
				}
				_, present := g.Tags[wanted]
				return present
			}) {
				return false
			}
		}
		return true
	}
	groups, next, err := a.describeGroups(ctx, matches, f.Get("NextToken"), pageSize)
	if endless := a.sim.currentSettings().EndlessPages; slices.Equal(names, []string{endless}) {
		next = endless
	}
	reply := struct {
		Groups    []groupXML `xml:"AutoScalingGroups>member"`
		NextToken string     `xml:",omitempty"`
	}{NextToken: next}
	for _, g := range groups {
		reply.Groups = append(reply.Groups, toGroupXML(g))
	}
	return reply, err
}

func (a API) serveInstances(ctx context.Context, f form) (any, error) {
	type member struct {
		ID    string `xml:"InstanceId"`
		Group string `xml:"AutoScalingGroupName"`
	}
	var reply struct {
		Members []member `xml:"AutoScalingInstances>member"`
	}
	groups, err := a.GroupsOfInstances(ctx, f.list("InstanceIds.member", ""))
	for id, name := range groups {
		reply.Members = append(reply.Members, member{id, name})
	}
	return reply, err
}

func (a API) serveActivities(ctx context.Context, f form) (any, error) {
	type member struct {
		ID                                                   string `xml:"ActivityId"`
		AutoScalingGroupName, Description, Cause, StatusCode string
		StartTime                                            string
		StatusMessage, EndTime, Details                      string `xml:",omitempty"`
	}
	var reply struct {
		Members   []member `xml:"Activities>member"`
		NextToken string   `xml:",omitempty"`
	}
	activities, err := a.Activities(ctx, f.Get(groupName), time.Time{})
	activities, reply.NextToken = pageOf(activities, f, f.number("MaxRecords", 100))
	settings := a.sim.currentSettings()
	if name := f.Get(groupName); name != "" && name == settings.EndlessPages {
		reply.NextToken = "0"
	}
	for _, in := range activities {
		out := member{in.ID, in.Group, in.Description, in.Cause, in.Status, in.Start.Add(settings.ClockSkew).UTC().Format(time.RFC3339Nano), in.Message, "", ""}
		if in.Finished() {
			// AWS gives end times in whole seconds.
			out.EndTime = in.End.Add(settings.ClockSkew).UTC().Format(time.RFC3339)
		}
		if in.Zone != "" {
			out.Details = `{"Subnet ID":"subnet-0","Availability Zone":"` + in.Zone + `"}`
		}
		reply.Members = append(reply.Members, out)
	}
	return reply, err
}

func (a API) serveLaunch(ctx context.Context, f form) (any, error) {
	type launched struct {
		InstanceType string
		IDs          []string `xml:"InstanceIds>member"`
	}
	type failure struct{ ErrorCode, ErrorMessage string }
	var reply struct {
		Instances []launched `xml:"Instances>member"`
		Errors    []failure  `xml:"Errors>member"`
	}
	result, err := a.Launch(ctx, awsapi.LaunchRequest{
		Group: f.Get(groupName), Zone: f.Get("AvailabilityZones.member.1"),
		Token: f.Get("ClientToken"), Capacity: f.number("RequestedCapacity", 0),
	})
	for _, instance := range result.Instances {
		reply.Instances = append(reply.Instances, launched{instance.Type, []string{instance.ID}})
	}
	for _, text := range result.Errors {
		code, message, _ := strings.Cut(text, " - ")
		reply.Errors = append(reply.Errors, failure{code, message})
	}
	return reply, err
}

func (s *Sim) describePolicies(form) (any, error) {
	type member struct{ AutoScalingGroupName, PolicyName string }
	var reply struct {
		Members []member `xml:"ScalingPolicies>member"`
	}
	for _, g := range s.groups {
		for _, name := range g.Policies {
			reply.Members = append(reply.Members, member{g.Name, name})
		}
	}
	return reply, nil
}

func (s *Sim) describeSchedules(form) (any, error) {
	type member struct {
		AutoScalingGroupName, ScheduledActionName string
		DesiredCapacity                           int
	}
	var reply struct {
		Members []member `xml:"ScheduledUpdateGroupActions>member"`
	}
	for _, g := range s.groups {
		for _, name := range g.Schedules {
			reply.Members = append(reply.Members, member{g.Name, name, g.Min})
		}
	}
	return reply, nil
}
