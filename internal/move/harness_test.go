package move_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/inspect"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/move/movetest"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
)

type (
	tags     = map[string]string
	workload = movetest.Workload
)

// cluster has sources named od..., which move to the groups named spot....
type cluster struct{ *movetest.Cluster }

func run(t *testing.T, test func(cluster)) {
	movetest.Run(t, func(c *movetest.Cluster) { test(cluster{c}) })
}

func equal[T any](c cluster, what string, got, want T) {
	c.Helper()
	servertest.Equal(c.World, what, got, want)
}

func (c cluster) addSource(name string, nodes int, edits ...func(*awssim.Group)) {
	c.AddGroup(awsapi.Group{Name: name, Desired: nodes, Max: 100, Tags: tags{move.Tag: "^spot"}}, "m5.xlarge", edits...)
}

func (c cluster) addSpot(name, instanceType string, edits ...func(*awssim.Group)) {
	c.AddGroup(awsapi.Group{Name: name, Max: 100, Mixed: simtest.Spot(instanceType)}, instanceType, edits...)
}

// addPair adds the usual groups, od and spot, with od's nodes full.
func (c cluster) addPair(nodes int, editsOfSpot ...func(*awssim.Group)) *workload {
	c.addSource("od", nodes)
	c.addSpot("spot", "m5.xlarge", editsOfSpot...)
	return c.Deploy(workload{Replicas: 7 * nodes})
}

func dry(g *awssim.Group) { g.FailWith = awssim.NoSpotCapacity }

func split(g *awssim.Group) {
	inZones(simtest.Zones()...)(g)
	g.Tags[nodegroup.SplitZonesTag] = "true"
}

func inZones(zones ...string) func(*awssim.Group) {
	return func(g *awssim.Group) {
		g.Zones = zones
		g.Suspended = []string{awsapi.ProcessAZRebalance}
	}
}

func tagged(key, value string) func(*awssim.Group) {
	return func(g *awssim.Group) { g.Tags[key] = value }
}

func notSafeToEvict(pod *corev1.Pod) {
	pod.Annotations = tags{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
}

func (c cluster) runUntilState(state move.State) {
	c.Helper()
	c.RunUntil(string(state), func() bool { return c.Status("od").State == state })
}

func (c cluster) record() string { return c.Sim.Group("od").Tags[move.RecordTag] }

// launches counts the instances that the spot groups have ever been asked for, from now on.
func (c cluster) launches() *int {
	count, last := new(int), 0
	c.EachSecond = func() {
		desired := 0
		for _, group := range c.Sim.Groups() {
			if strings.HasPrefix(group.Name, "spot") {
				desired += group.Desired
			}
		}
		*count += max(0, desired-last)
		last = desired
	}
	return count
}

// protected counts a group's nodes that the autoscaler is told it may not remove.
func (c cluster) protected(group string) (count int) {
	for _, n := range c.Nodes {
		if n.Group == group && c.GroupFor(n).GetMinSize() > 1000 {
			count++
		}
	}
	return count
}

func (c cluster) statusSays(words ...string) {
	c.Helper()
	var text strings.Builder
	inspect.StatusOf(c.Provider).WriteText(&text)
	for _, want := range words {
		if !strings.Contains(strings.Join(strings.Fields(text.String()), " "), want) {
			c.Errorf("status lacks %q:\n%s", want, &text)
		}
	}
}
