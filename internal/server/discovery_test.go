package server_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
)

type limits = map[string][2]int32

func TestDiscoveryFlagsAddUpAndTagsWithinOneNarrow(t *testing.T) {
	inWorld(t, func(w *world) {
		w.add(spec{Name: "a", Tags: tags{"team": "a"}})
		w.add(spec{Name: "b", Tags: tags{"team": "b", "live": "x"}})
		w.add(spec{Name: "b-idle", Tags: tags{"team": "b"}})
		w.add(spec{Name: "named"})
		w.discovery, w.nodes = []string{"asg:tag=team=a", " ASG:tag = team = b , live "}, []string{" 1 : 4 : named "}
		w.start()
		equal(w, "groups", w.limits(), limits{"a": {0, 20}, "b": {0, 20}, "named": {1, 4}})
	})
}

func TestEveryPageIsRead(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 25 {
			w.add(spec{Name: fmt.Sprint("g", i)})
		}
		w.sim.Configure(func(s *awssim.Settings) { s.PageSize, s.EC2PageSize = 3, 5 })
		w.start()
		equal(w, "groups", len(w.limits()), 25)
		available, _ := w.metric("group_template_available", "")
		equal(w, "templates", available, 25)
	})
}

func TestChangesShowWithoutARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		w.add(spec{Desired: 1})
		w.add(spec{Name: "old", Desired: 1})
		w.start()
		node := w.instances("old")[0]
		w.add(spec{Name: "new"})
		w.sim.RemoveGroup("old")
		w.sim.Edit("g", func(g *awssim.Group) { g.Max, g.Tags[tag+"label/team"] = 7, "search" })
		time.Sleep(nextPoll)
		equal(w, "groups", w.limits(), limits{"g": {0, 7}, "new": {0, 20}})
		template, err := w.template("g")
		w.ok(err)
		equal(w, "label", template.Labels["team"], "search")

		// The autoscaler may be half way through a loop that still lists it.
		equal(w, "last target", w.target("old"), 1)
		equal(w, "its node's group", w.groupOf(node.GetId()), "")
		w.fails(w.increase("old", 1), codes.NotFound, "no longer listed")
		_, series := w.metric("", "old")
		equal(w, "its series", series, 0)
	})
}

func TestOnlyLimitsThatAWSHonoursAreAdvertised(t *testing.T) {
	inWorld(t, func(w *world) {
		w.add(spec{Min: 3, Max: 5, Desired: 3})
		w.discovery, w.nodes = nil, []string{"1:10:g"}
		w.start()
		time.Sleep(3 * nextPoll)
		equal(w, "limits", w.limits(), limits{"g": {3, 5}})
		equal(w, "explanations", w.logged("--sync-size-limits"), 1)
	})
}

func TestSyncSizeLimitsNeverTerminates(t *testing.T) {
	inWorld(t, func(w *world) {
		w.add(spec{Min: 2, Max: 2, Desired: 2})
		w.add(spec{Name: "full", Desired: 6})
		w.discovery, w.nodes, w.config.SyncSizeLimits = nil, []string{"1:3:g", "0:2:full"}, true
		w.start()
		w.ok(w.increase("g", 1))
		g, full := w.sim.Group("g"), w.sim.Group("full")
		equal(w, "limits in AWS", []int{g.Min, g.Max, g.Desired, full.Max, len(full.Instances)}, []int{1, 3, 3, 6, 6})
	})
}

func TestForeignNodesHaveNoGroupAndNoError(t *testing.T) {
	inWorld(t, func(w *world) {
		w.add(spec{Desired: 1})
		w.start()
		equal(w, "our node", w.groupOf(w.instances("g")[0].GetId()), "g")
		for _, id := range []string{
			"", "aws:///us-east-1a/8f1b/fargate-ip-10-0-0-1.ec2.internal", "eks-hybrid:///us-east-1/demo/mi-0123", "aws://", "aws:///", "///",
			"aws:///us-east-1a/i-0123456789abcdef0", "asg-slot:", "asg-slot:gone:z:1",
		} {
			equal(w, id, w.groupOf(id), "")
		}
	})
}

func TestAGroupWithoutItsLaunchTemplateHarmsNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		w.add(spec{})
		w.add(spec{Name: "broken", Desired: 2, Mixed: simtest.Mixed("m5.large", "m5a.large")})
		w.sim.RemoveLaunchTemplate("broken")
		w.start()
		_, err := w.template("g")
		w.ok(err)
		_, err = w.template("broken")
		w.fails(err, codes.Unimplemented, "does not exist")
		equal(w, "its nodes", len(w.instances("broken")), 2)
	})
}

func TestAnotherClustersGroupIsLeftAlone(t *testing.T) {
	for name, configure := range map[string]func(*world){
		"by flag": func(w *world) { w.cluster = "c1" },
		"by tag":  func(w *world) { w.discovery = append(w.discovery, "asg:tag=k8s.io/cluster-autoscaler/c1") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.add(spec{Tags: tags{"kubernetes.io/cluster/c1": "owned"}})
				w.add(spec{Name: "green", Tags: tags{"kubernetes.io/cluster/green": "owned"}})
				configure(w)
				w.start()
				equal(w, "groups", w.limits(), limits{"g": {0, 20}})
				w.fails(w.increase("green", 1), codes.NotFound, "green")
			})
		})
	}
}

func TestSeveralOwnersAndNoNameManagesOnlyUnclaimedGroups(t *testing.T) {
	inWorld(t, func(w *world) {
		w.add(spec{})
		w.add(spec{Name: "blue", Tags: tags{awsapi.TagEKSCluster: "blue"}})
		w.add(spec{Name: "green", Tags: tags{"kubernetes.io/cluster/green": "owned"}})
		w.start()
		equal(w, "groups", w.limits(), limits{"g": {0, 20}})
		equal(w, "explanations", w.logged("set --cluster-name"), 2)
	})
}
