package asg_test

import (
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
	"github.com/asgprovider/asg-provider/internal/templates"
)

const (
	nextPoll = servertest.NextPoll
	tag      = templates.TagPrefix
	// takeover outlasts the time in which a process doubts what it reads, and
	// fenceLife a fence that its maker finishes.
	takeover  = 70 * time.Second
	fenceLife = 3 * time.Minute

	describeGroups = "autoscaling:DescribeAutoScalingGroups"
	activities     = "autoscaling:DescribeScalingActivities"
	setDesired     = "autoscaling:SetDesiredCapacity"
	terminate      = "autoscaling:TerminateInstanceInAutoScalingGroup"
	launch         = "autoscaling:LaunchInstances"
	suspend        = "autoscaling:SuspendProcesses"
	resume         = "autoscaling:ResumeProcesses"
	deleteTags     = "autoscaling:DeleteTags"
	putTags        = "autoscaling:CreateOrUpdateTags"
)

type (
	world  = servertest.World
	spec   = awsapi.Group
	tags   = map[string]string
	limits = map[string][2]int32
)

func inWorld(t *testing.T, test func(*world)) { servertest.Run(t, test) }

func equal[T any](w *world, what string, got, want T) {
	w.Helper()
	servertest.Equal(w, what, got, want)
}

// short is a group that has some instances and cannot launch the rest.
func short(desired, instances int) awssim.Group {
	return awssim.Group{Group: spec{Desired: desired, Instances: make([]awsapi.Instance, instances)}, FailWith: awssim.NoSpotCapacity}
}

// established starts a server that the autoscaler has been calling for a while.
func established(w *world) {
	w.Start()
	w.Loop(takeover)
}

func fenced(w *world) bool { return w.Sim.Group("g").Suspends(awsapi.ProcessTerminate) }

// leftAsFound checks that AWS has ended nothing, and that g has no fence and only
// the given protection.
func leftAsFound(w *world, protected ...string) {
	w.Helper()
	g := w.Sim.Group("g")
	var found []string
	for _, instance := range g.Instances {
		if instance.Protected {
			found = append(found, instance.ID)
		}
	}
	equal(w, "protected instances", found, protected)
	equal(w, "tags", g.Tags, tags{simtest.EnabledTag: "true"})
	equal(w, "Terminate is suspended", fenced(w), false)
	equal(w, "instances that AWS chose to end", w.Sim.Victims(), nil)
}

// landAtNextWrite makes a launch that nothing showed land just before desired capacity is next set.
func landAtNextWrite(w *world) {
	w.Before(setDesired, func() awssim.Fault {
		w.Sim.Land("g")
		return awssim.Fault{}
	})
}

func metric(w *world, name, label string) int {
	sum, _ := w.Metric(name, label)
	return int(sum)
}

// upstreamsPolicy limits the role to what the autoscaler's AWS README recommends.
func upstreamsPolicy(w *world) {
	w.AllowPolicy("minimal", activities, "autoscaling:DescribeAutoScalingInstances", "autoscaling:DescribeLaunchConfigurations",
		"ec2:DescribeImages", "ec2:DescribeInstanceTypes", "ec2:DescribeLaunchTemplateVersions", "ec2:GetInstanceTypesFromInstanceRequirements", "eks:DescribeNodegroup")
}

func ownerSets(w *world, desired int) {
	w.Sim.Edit("g", func(g *awssim.Group) { g.Desired = desired })
}

// scan begins a loop at the given interval, for so long.
func scan(w *world, interval, span time.Duration) {
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(interval) {
		w.OK(w.BeginLoop())
	}
}
