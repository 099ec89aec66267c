package move_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/move/movetest"
	"github.com/asgprovider/asg-provider/internal/outdated"
	"github.com/asgprovider/asg-provider/internal/window"
)

// addPool adds od, which asks for its outdated nodes to be replaced.
func (c cluster) addPool(nodes int, edits ...func(*awssim.Group)) {
	c.AddGroup(awsapi.Group{Name: "od", Desired: nodes, Max: 100, Tags: tags{outdated.ReplaceTag: "true"}}, "m5.xlarge", edits...)
}

// release points od at a new version of its launch template.
func (c cluster) release(instanceType string, flags ...string) {
	flags = append(flags, "--max-pods=50", "--node-labels="+movetest.GroupLabel+"=od")
	version := c.Sim.AddVersion("od", awsapi.LaunchTemplate{InstanceType: instanceType, UserData: awssim.NodeConfig(flags...)})
	c.Sim.Edit("od", func(g *awssim.Group) { g.Template = version })
}

func (c cluster) rollBack() { c.Sim.Edit("od", func(g *awssim.Group) { g.Template.Version = "1" }) }

// at lists od's instances of a version.
func (c cluster) at(version string) (ids []string) {
	for _, in := range c.Sim.Group("od").Instances {
		if capacity.Fills(in) && in.Template.Version == version {
			ids = append(ids, in.ID)
		}
	}
	return ids
}

func (c cluster) runUntilGone(version string) {
	c.Helper()
	for end := time.Now().Add(2 * time.Hour); len(c.at(version)) > 0; c.Loop() {
		if time.Now().After(end) {
			c.Fatalf("%d nodes of version %s are left: %+v", len(c.at(version)), version, c.Status("od"))
		}
	}
	equal(c, "pods lost, and nodes that AZRebalance ended", []int{c.Lost, len(c.Sim.Rebalanced())}, []int{0, 0})
}

func rebalanced(g *awssim.Group) { g.Zones = simtest.Zones() }

func TestOutdatedNodesAreReplaced(t *testing.T) {
	for name, test := range map[string]struct {
		edit    func(*awssim.Group)
		newType string
		pods    int
		peak    int
	}{
		"busy nodes":                 {func(*awssim.Group) {}, "m5.xlarge", 50, 11},
		"a group at its minimum":     {func(g *awssim.Group) { g.Min = 8 }, "m5.xlarge", 50, 11},
		"empty nodes at the minimum": {func(g *awssim.Group) { g.Min = 8 }, "m5.xlarge", 0, 11},
		"room for one more":          {func(g *awssim.Group) { g.Max = 9 }, "m5.xlarge", 50, 9},
		"larger nodes":               {func(*awssim.Group) {}, "m5.2xlarge", 50, 10},
		"smaller nodes":              {func(*awssim.Group) {}, "m5.large", 50, 20},
		"three zones":                {rebalanced, "m5.xlarge", 50, 11},
		"split zones":                {split, "m5.xlarge", 50, 11},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c cluster) {
				c.addPool(8, test.edit)
				app := c.Deploy(workload{Replicas: test.pods, MaxUnavailable: new(5)})
				c.Start()
				c.RunFor(2 * time.Minute)
				equal(c, "state and calls to the cluster, while all is current", []any{c.Status("od").State, c.Kube.Calls()}, []any{move.Done, 0})
				c.release(test.newType)
				began := time.Now()
				c.runUntilGone("1")
				c.Logf("%s, %d evictions, a peak of %d", time.Since(began), app.Evictions, c.Peak)
				if c.Peak > test.peak || app.Evictions > test.pods*6/5 || time.Since(began) > 15*time.Minute {
					c.Error("that is too much")
				}
				c.RunFor(time.Minute)
				equal(c, "state, kind and record", []any{c.Status("od").State, c.Status("od").Kind, c.record()}, []any{move.Done, move.KindReplace, ""})
			})
		})
	}
}

func TestAgedNodesGoOldestFirst(t *testing.T) {
	run(t, func(c cluster) {
		c.addPool(4, func(g *awssim.Group) { g.Tags = tags{outdated.MaxAgeTag: "30d"} })
		c.Deploy(workload{Replicas: 28})
		ids := c.at("1")
		for i, days := range []time.Duration{31, 50, 29, 40} {
			c.Sim.Age("od", ids[i], days*24*time.Hour)
		}
		var gone []string
		c.EachSecond = func() {
			for _, id := range ids {
				if !slices.Contains(c.at("1"), id) && !slices.Contains(gone, id) {
					gone = append(gone, id)
					equal(c, "the group is no smaller", len(c.at("1")) >= 4, true)
				}
			}
		}
		c.Start()
		c.RunFor(40 * time.Minute)
		equal(c, "the nodes that went", gone, []string{ids[1], ids[3], ids[0]})
	})
}

func TestAnImageWhoseNodesNeverJoinCostsNoOldNode(t *testing.T) {
	run(t, func(c cluster) {
		c.addPool(5, func(g *awssim.Group) { g.Min = 4 })
		// One node is nearly idle, and its pod would fit on the others.
		app := c.Deploy(workload{Replicas: 29})
		c.EditNode = func(_ string, node *corev1.Node) bool {
			return !slices.Contains(c.at("2"), strings.TrimPrefix(node.Name, "node-"))
		}
		c.Start()
		c.release("m5.xlarge")
		c.runUntilState(move.Blocked)
		c.statusSays("stopped, because new instance i-", "has not joined the cluster")

		// The autoscaler clears such instances away.
		for _, instance := range c.Instances("od")[5:] {
			c.OK(c.Delete("od", instance))
		}
		c.Restart()
		c.RunFor(2 * time.Hour)
		c.statusSays("stopped, because new nodes did not join")
		equal(c, "old nodes, new ones, evictions, peak, and stuck", []any{len(c.at("1")), len(c.at("2")), app.Evictions, c.Peak, c.Status("od").Stuck}, []any{5, 0, 0, 8, true})

		c.release("m5.xlarge")
		c.runUntilGone("1")
	})
}

func TestNodesThatJoinLateEndTheStop(t *testing.T) {
	run(t, func(c cluster) {
		c.addPool(4)
		c.Deploy(workload{Replicas: 28})
		c.EditNode = func(string, *corev1.Node) bool { return false }
		c.Start()
		c.release("m5.xlarge")
		c.runUntilState(move.Blocked)
		c.EditNode = nil
		c.runUntilGone("1")
	})
}

func TestAnImageOnWhichPodsFailCostsOneNodeAndIsRolledBack(t *testing.T) {
	for _, hasBudget := range []bool{false, true} {
		t.Run(fmt.Sprint("budget ", hasBudget), func(t *testing.T) {
			run(t, func(c cluster) {
				c.addPool(8)
				w := workload{Replicas: 56}
				if hasBudget {
					w.MaxUnavailable = new(7)
				}
				app := c.Deploy(w)
				c.Sickens = func(n *movetest.Node) bool { return slices.Contains(c.at("2"), n.Instance) }
				c.Start()
				c.release("m5.xlarge")
				c.runUntilState(move.Blocked)
				c.statusSays("stopped, because", "pods on new node node-i-", "are not ready")
				c.Restart()
				c.RunFor(90 * time.Minute)
				equal(c, "old nodes, and stuck", []any{len(c.at("1")), c.Status("od").Stuck}, []any{7, true})

				c.rollBack()
				if hasBudget {
					c.RunFor(5 * time.Minute)
					c.statusSays("stays: pod default/app0-", "is not ready (like default/app0-", "its disruption budget allows no eviction")
					app.MaxUnavailable = new(20)
				}
				c.runUntilGone("2")
				equal(c, "pods", app.Running(), "map[od:56]")
			})
		})
	}
}

func TestARollBackAtAnyMomentKeepsToTheBound(t *testing.T) {
	for after := 40 * time.Second; after < 4*time.Minute; after += 20 * time.Second {
		t.Run(after.String(), func(t *testing.T) {
			run(t, func(c cluster) {
				c.addPool(8)
				app := c.Deploy(workload{Replicas: 54, MaxUnavailable: new(5)})
				c.Start()
				c.RunFor(time.Minute)
				c.release("m5.xlarge")
				c.RunFor(after)
				c.rollBack()
				c.RunFor(time.Minute)
				c.runUntilGone("2")
				equal(c, "pods and the peak", []any{app.Running(), c.Peak}, []any{"map[od:54]", 11})
			})
		})
	}
}

func TestEmptyOutdatedNodesDoNotHoldUpTheRest(t *testing.T) {
	for empty := range 5 {
		t.Run(fmt.Sprint(empty), func(t *testing.T) {
			run(t, func(c cluster) {
				c.addPool(2 + empty)
				c.Deploy(workload{Replicas: 2, GiB: 10})
				c.release("m5.xlarge")
				c.Start()
				c.RunFor(7 * time.Minute)
				equal(c, "old and new nodes", []int{len(c.at("1")), len(c.at("2"))}, []int{0, 2})
			})
		})
	}
}

func TestPodsAreCheckedAgainstTheNewTemplate(t *testing.T) {
	for want, release := range map[string]func(cluster){
		"does not tolerate new=true": func(c cluster) { c.release("m5.xlarge", "--register-with-taints=new=true:NoSchedule") },
		"memory":                     func(c cluster) { c.release("m5.large") },
	} {
		t.Run(want, func(t *testing.T) {
			run(t, func(c cluster) {
				c.addPool(3)
				app := c.Deploy(workload{Replicas: 3, GiB: 10})
				c.Start()
				release(c)
				c.RunFor(40 * time.Minute)
				c.statusSays("replace, 3 to go", "cannot run on od", want)
				equal(c, "peak and evictions", []int{c.Peak, app.Evictions}, []int{3, 0})
			})
		})
	}
}

func TestWhatKeepsAReplacementFromStarting(t *testing.T) {
	// The simulated clock starts at midnight, UTC, on a Saturday.
	for want, edit := range map[string]func(*awssim.Group){
		"od is at its maximum size, so no node can be added": func(g *awssim.Group) { g.Max = 3 },
		"an instance refresh is under way":                   func(g *awssim.Group) { g.Refresh = "InProgress" },
		"only in the window Sat 02:00-09:00 UTC":             tagged(window.Tag, "Sat 02:00-09:00 UTC"),
		"not the name of a time zone":                        tagged(window.Tag, "Sat 00:00-09:00"),
		"must be a duration":                                 tagged(outdated.MaxAgeTag, "30"),
	} {
		t.Run(want, func(t *testing.T) {
			run(t, func(c cluster) {
				c.addPool(3, edit)
				app := c.Deploy(workload{Replicas: 21})
				c.release("m5.xlarge")
				c.Start()
				c.RunFor(40 * time.Minute)
				c.statusSays(want)
				equal(c, "peak and evictions", []int{c.Peak, app.Evictions}, []int{3, 0})
				c.Sim.Edit("od", func(g *awssim.Group) {
					g.Max = 10
					g.Refresh = "Successful"
					g.Tags[outdated.MaxAgeTag] = "30d"
					g.Tags[window.Tag] = "Sat 02:00-09:00 UTC"
				})
				c.runUntilGone("1")
			})
		})
	}
}

func TestOnlyGroupsWhoseTurnItIsAreAskedAboutRefreshes(t *testing.T) {
	run(t, func(c cluster) {
		for i := range 30 {
			name := fmt.Sprint("pool-", i)
			c.AddGroup(awsapi.Group{Name: name, Desired: 3, Tags: tags{outdated.ReplaceTag: "true"}}, "m5.xlarge")
			c.Deploy(workload{Replicas: 3, GiB: 10, Group: name})
			version := c.Sim.AddVersion(name, awsapi.LaunchTemplate{InstanceType: "m5.xlarge", UserData: awssim.NodeConfig("--node-labels=" + movetest.GroupLabel + "=" + name)})
			c.Sim.Edit(name, func(g *awssim.Group) { g.Template = version })
		}
		c.Start()
		c.RunFor(5 * time.Minute)
		if calls := c.Sim.Calls()["autoscaling:DescribeInstanceRefreshes"]; calls == 0 || calls > 100 {
			c.Errorf("%d calls in five minutes, where one for each group and poll would be 360", calls)
		}
	})
}

func TestNoDrainOfAMoveStartsAfterItsWindow(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 30, tagged(window.Tag, "Sat 00:00-00:05 UTC"))
		c.addSpot("spot", "m5.xlarge")
		app := c.Deploy(workload{Replicas: 210})
		closes := time.Now().Add(5 * time.Minute)
		c.Start()
		// A drain that began in the last loop before ends in the next.
		c.RunFor(time.Until(closes) + movetest.ScanInterval)
		evicted := app.Evictions
		c.RunFor(4 * time.Minute)
		equal(c, "pods moved inside the window, and none after", evicted > 0 && app.Evictions == evicted, true)
		c.statusSays("only in the window")
	})
}

func TestAWarmPoolOfOutdatedInstancesCausesNoLoop(t *testing.T) {
	run(t, func(c cluster) {
		c.addPool(4, func(g *awssim.Group) { g.WarmPool = true })
		c.Sim.Edit("od", func(g *awssim.Group) { g.PoolTemplate = g.Template })
		app := c.Deploy(workload{Replicas: 28})
		c.Start()
		c.RunFor(2 * time.Minute)
		c.release("m5.xlarge")
		c.RunFor(40 * time.Minute)
		evicted, raises := app.Evictions, c.Sim.Calls()["autoscaling:SetDesiredCapacity"]
		c.RunFor(2 * time.Hour)
		c.statusSays("the warm pool supplied")
		equal(c, "evictions and raises since", []int{app.Evictions, c.Sim.Calls()["autoscaling:SetDesiredCapacity"]}, []int{evicted, raises})
		if c.Peak > 7 {
			c.Error("a peak of", c.Peak)
		}
	})
}

func TestTheAutoscalersOwnPodIsNamedWithTheCommandThatFreesItsNode(t *testing.T) {
	run(t, func(c cluster) {
		c.addPool(4)
		c.Deploy(workload{Name: "autoscaler", Replicas: 1, Stays: true, Edit: func(pod *corev1.Pod) {
			notSafeToEvict(pod)
			maps.Copy(pod.Labels, tags{"app.kubernetes.io/name": "asg-provider", "app.kubernetes.io/component": "autoscaler"})
		}})
		c.Deploy(workload{Replicas: 27})
		c.Start()
		c.release("m5.xlarge")
		c.runUntilState(move.Blocked)
		equal(c, "old nodes", len(c.at("1")), 1)
		c.statusSays("pod default/autoscaler-1", "kubectl drain node-"+c.at("1")[0]+" --delete-emptydir-data --pod-selector=")
	})
}

func TestZoneBoundPodsGetANodeInTheirZoneOrAreBlocked(t *testing.T) {
	synchronous := tagged(nodegroup.SynchronousLaunchTag, "true")
	for name, edits := range map[string][]func(*awssim.Group){
		"synchronous":             {inZones(simtest.Zones()...), synchronous},
		"synchronous, rebalanced": {rebalanced, synchronous},
		"ordinary":                {rebalanced},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c cluster) {
				c.addPool(8, edits...)
				for i, zone := range simtest.Zones() {
					c.Deploy(workload{Replicas: 7 * (3 - i/2), Zone: zone})
				}
				c.Start()
				c.release("m5.xlarge")
				if name != "ordinary" {
					c.runUntilGone("1")
					equal(c, "the peak is within the bound", c.Peak <= 11, true)
					return
				}
				c.RunFor(40 * time.Minute)
				c.statusSays("AWS would choose the zone")
				equal(c, "peak and blocked nodes", []int{c.Peak, len(c.Status("od").Blocked)}, []int{8, 8})
			})
		})
	}
}

func TestAGroupThatAlsoMovesIsReplacedWhileSpotIsOut(t *testing.T) {
	run(t, func(c cluster) {
		c.addSource("od", 3, tagged(outdated.ReplaceTag, "true"))
		c.addSpot("spot", "m5.xlarge", dry)
		app := c.Deploy(workload{Replicas: 21})
		c.Start()
		c.RunFor(10 * time.Minute)
		c.release("m5.xlarge")
		c.runUntilGone("1")
		c.Sim.Edit("spot", func(g *awssim.Group) { g.FailWith = "" })
		c.RunUntil("the move", func() bool { return app.Running() == "map[spot:21]" })
	})
}
