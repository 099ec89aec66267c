package view_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
	"github.com/asgprovider/asg-provider/internal/templates"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

const optionTag = templates.TagPrefix + "autoscaling-options/"

func TestOptionsAreHeldBackOnlyWhileReadyNodesAreCounted(t *testing.T) {
	for name, c := range map[string]struct {
		extra      map[string]string
		before135  bool
		isHeldBack bool
	}{
		"a scale-down tag":           {nil, false, true},
		"an older autoscaler":        {nil, true, false},
		"a provision time":           {map[string]string{optionTag + "maxnodeprovisiontime": "30m"}, false, false},
		"the default provision time": {map[string]string{optionTag + "maxnodeprovisiontime": "15m"}, false, true},
		"zero or max":                {map[string]string{optionTag + "zeroormaxnodescaling": "true"}, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			servertest.Run(t, func(w *servertest.World) {
				w.Add(awsapi.Group{Desired: 2, Tags: c.extra})
				w.Add(awsapi.Group{Name: "other"})
				w.Sim.Edit("g", func(g *awssim.Group) { g.Tags[optionTag+"scaledownunneededtime"] = "20m" })
				w.Start()
				defaults := &pb.NodeGroupAutoscalingOptions{ScaleDownUnneededDuration: durationpb.New(10 * time.Minute), MaxNodeProvisionDuration: durationpb.New(15 * time.Minute)}
				if c.before135 {
					defaults.ScaleDownUnneededTime = &pb.LegacyDuration{Nanoseconds: new(int64(10 * time.Minute))}
				}
				tagApplies := func(when string, want bool) {
					reply, err := w.NodeGroupGetOptions(w.Context(), &pb.NodeGroupAutoscalingOptionsRequest{Id: "g", Defaults: defaults})
					w.OK(err)
					options := reply.GetNodeGroupAutoscalingOptions()
					servertest.Equal(w, when, [2]bool{options != nil, options.GetScaleDownUnneededDuration().AsDuration() == 20*time.Minute}, [2]bool{want, want})
				}
				// After a failover, the first call may be scale-down's.
				w.Target("g")
				tagApplies("in a loop that began elsewhere", true)
				for range 2 {
					w.OK(w.BeginLoop())
					tagApplies("after Refresh", true)
					w.Target("g")
					w.Target("other")
					tagApplies("while ready nodes are counted", !c.isHeldBack)
					w.Target("g")
					tagApplies("for scale-down", true)
				}
			})
		})
	}
}

// loopsWithoutG runs an autoscaler's loops for two minutes, and counts those in
// which g is not listed. One that remembers a node asks for no template.
func loopsWithoutG(w *servertest.World, remembers bool) (count int) {
	for range 12 {
		time.Sleep(10 * time.Second)
		w.OK(w.BeginLoop())
		if _, listed := w.Limits()["g"]; !listed {
			count++
		} else if !remembers {
			_, err := w.Template("g")
			w.OK(err)
		}
	}
	return count
}

func TestAnEmptyGroupIsUnlistedOnceWhenItsTemplateChanges(t *testing.T) {
	setTag := func(key string) func(*servertest.World) {
		return func(w *servertest.World) { w.Sim.Edit("g", func(g *awssim.Group) { g.Tags[key] = "1" }) }
	}
	setVersion := func(version awsapi.LaunchTemplate) func(*servertest.World) {
		return func(w *servertest.World) {
			ref := w.Sim.AddVersion("g", version)
			w.Sim.Edit("g", func(g *awssim.Group) { g.Template = ref })
		}
	}
	for name, c := range map[string]struct {
		change    func(*servertest.World)
		remembers bool
		want      int
	}{
		"a label tag":           {setTag(templates.TagPrefix + "label/a"), true, 1},
		"another type":          {setVersion(awsapi.LaunchTemplate{InstanceType: "c5.large"}), true, 1},
		"an unrelated tag":      {setTag("cost-centre"), true, 0},
		"nothing is remembered": {setTag(templates.TagPrefix + "label/a"), false, 0},
		"only a new EKS image": {setVersion(awsapi.LaunchTemplate{
			InstanceType: "m5.large", UserData: awssim.NodeConfig("--node-labels=eks.amazonaws.com/nodegroup-image=ami-1"),
		}), true, 0},
	} {
		t.Run(name, func(t *testing.T) {
			servertest.Run(t, func(w *servertest.World) {
				w.Add(awsapi.Group{})
				w.Start()
				servertest.Equal(w, "loops before the change", loopsWithoutG(w, c.remembers), 0)
				c.change(w)
				servertest.Equal(w, "loops after it", loopsWithoutG(w, c.remembers), c.want)
			})
		})
	}
}

func TestAGroupWithNodesIsUnlistedOnlyAfterItsOlderNodesWereItsLast(t *testing.T) {
	for name, newerIsLast := range map[string]bool{"older last": false, "newer last": true} {
		t.Run(name, func(t *testing.T) {
			servertest.Run(t, func(w *servertest.World) {
				w.Add(awsapi.Group{Desired: 1})
				w.Start()
				w.OK(w.BeginLoop())
				w.Sim.Edit("g", func(g *awssim.Group) { g.Tags[templates.TagPrefix+"label/a"] = "b" })
				servertest.Equal(w, "loops with a node", loopsWithoutG(w, true), 0)
				w.OK(w.Increase("g", 1))
				servertest.Equal(w, "loops with two", loopsWithoutG(w, true), 0)
				both := w.Sim.Group("g").Instances
				first, last, want := both[1], both[0], 1
				if newerIsLast {
					first, last, want = last, first, 0
				}
				w.OK(w.Delete("g", &pb.Instance{Id: "aws:///us-east-1a/" + first.ID}))
				servertest.Equal(w, "loops with one", loopsWithoutG(w, true), 0)
				w.OK(w.Delete("g", &pb.Instance{Id: "aws:///us-east-1a/" + last.ID}))
				servertest.Equal(w, "loops with none", loopsWithoutG(w, true), want)
			})
		})
	}
}

func TestUnlistingLosesNoScaleUpAndLeadsNoNodeAstray(t *testing.T) {
	servertest.Run(t, func(w *servertest.World) {
		w.AddLive(awssim.Group{Group: awsapi.Group{Name: "waiting"}, Timing: awssim.Timing{Launch: time.Hour}})
		w.Add(awsapi.Group{})
		w.Start()
		w.OK(w.BeginLoop())
		time.Sleep(time.Minute)
		w.OK(w.Increase("waiting", 1))
		for _, name := range []string{"waiting", "g"} {
			w.Sim.Edit(name, func(g *awssim.Group) { g.Tags[templates.TagPrefix+"label/a"] = "b" })
		}
		time.Sleep(time.Minute)
		w.OK(w.BeginLoop()) // A loop that ends before it lists the groups does not count.
		w.OK(w.BeginLoop())
		_, listed := w.Limits()["waiting"]
		servertest.Equal(w, "the waiting group is listed, and alone", listed && len(w.Limits()) == 1, true)

		w.Sim.Edit("g", func(g *awssim.Group) { g.Desired = 1 })
		time.Sleep(time.Minute)
		node := w.Instances("g")[0].GetId()
		servertest.Equal(w, "a node's group while that is unlisted", w.GroupOf(node), "")
		w.OK(w.BeginLoop())
		servertest.Equal(w, "and in the next loop", w.GroupOf(node), "g")
	})
}

// The Node Termination Handler taints a node that AWS is about to take, and the
// autoscaler would then model the group on that tainted node.
func TestAGroupIsUnlistedOnceIfItsLastNodeMayHaveLeftTainted(t *testing.T) {
	for name, c := range map[string]struct {
		leave func(*servertest.World)
		want  int
	}{
		"scaled down": {func(w *servertest.World) {
			_, err := w.NodeGroupDeleteNodes(w.Context(), &pb.NodeGroupDeleteNodesRequest{Id: "g", Nodes: []*pb.ExternalGrpcNode{{ProviderID: w.Instances("g")[0].GetId(), Name: "node"}}})
			w.OK(err)
		}, 0},
		"reclaimed, and its replacement given up": {func(w *servertest.World) {
			w.Sim.Edit("g", func(g *awssim.Group) { g.FailWith = awssim.NoSpotCapacity })
			w.Sim.Reclaim("g", w.Sim.Group("g").Instances[0].ID)
			w.Loop(time.Minute)
			w.OK(w.Delete("g", w.Slots()...))
		}, 1},
		"held by a termination hook": {func(w *servertest.World) {
			w.Sim.Edit("g", func(g *awssim.Group) { g.Desired, g.Instances[0].State = 0, "Terminating:Wait" })
			w.Loop(time.Minute)
			w.Sim.Edit("g", func(g *awssim.Group) { g.Instances = nil })
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			servertest.Run(t, func(w *servertest.World) {
				w.Add(awsapi.Group{Desired: 1})
				w.Start()
				w.Loop(time.Minute)
				c.leave(w)
				servertest.Equal(w, "loops without the group", loopsWithoutG(w, true)+loopsWithoutG(w, true), c.want)
			})
		})
	}
}

func TestTheAutoscalersCopyOfANodeDoesNotRenameIt(t *testing.T) {
	servertest.Run(t, func(w *servertest.World) {
		w.Add(awsapi.Group{Desired: 1})
		w.Start()
		w.OK(w.BeginLoop())
		for _, name := range []string{"real", "template-node-for-g-8271-upcoming-0"} {
			reply, err := w.NodeGroupForNode(w.Context(), &pb.NodeGroupForNodeRequest{Node: &pb.NodeIdentity{ProviderID: w.Instances("g")[0].GetId(), Name: name}})
			w.OK(err)
			servertest.Equal(w, "group and name", []string{reply.GetNodeGroup().GetId(), w.Provider.Groups.NodeName(w.Sim.Group("g").Instances[0].ID)}, []string{"g", "real"})
		}
	})
}
