package outdated_test

import (
	"strings"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/outdated"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
)

type (
	world = servertest.World
	tags  = map[string]string
)

const (
	day   = 24 * time.Hour
	alias = awsapi.ImageAliasPrefix + "/aws/service/eks/image"
	// noticed is the longest that a change takes to show.
	noticed = 3 * time.Minute
)

var optIn = tags{outdated.ReplaceTag: "true"}

func report(w *world) outdated.Report { return w.Provider.Outdated.Report("g") }

func edit(change func(*awssim.Group)) func(*world) {
	return func(w *world) { w.Sim.Edit("g", change) }
}

func addVersion(w *world) awsapi.TemplateRef {
	return w.Sim.AddVersion("g", awsapi.LaunchTemplate{InstanceType: "m5.large"})
}

func useNewVersion(w *world) {
	ref := addVersion(w)
	w.Sim.Edit("g", func(g *awssim.Group) { g.Template = ref })
}

func expect(w *world, outdated, due int, hold string) {
	w.Helper()
	r := report(w)
	if len(r.Due) > 0 && r.Hold.Reason == "" {
		r.Hold = w.Provider.Outdated.HoldByRefresh(w.Context(), "g")
	}
	metric, _ := w.Metric("group_outdated_nodes", "g")
	servertest.Equal(w, "outdated, the metric, and due", []int{len(r.Outdated), int(metric), len(r.Due)}, []int{outdated, outdated, due})
	if !strings.Contains(r.Hold.Reason, hold) || hold == "" && r.Hold.Reason != "" {
		w.Errorf("held by %q, want %q", r.Hold.Reason, hold)
	}
}

func TestWhatIsOutdated(t *testing.T) {
	follows := func(version string) func(*world) { return edit(func(g *awssim.Group) { g.Template.Version = version }) }
	for name, c := range map[string]struct {
		group   awsapi.Group
		changes []func(*world)
		why     string
	}{
		"no change":                    {},
		"a version that is not in use": {changes: steps(func(w *world) { addVersion(w) })},
		"a new version":                {changes: steps(useNewVersion), why: "launch template version 1, not 2"},
		"$Latest":                      {changes: steps(follows(awsapi.VersionLatest), func(w *world) { addVersion(w) }), why: "launch template version 1, not 2"},
		"$Default, unmoved":            {changes: steps(follows(awsapi.VersionDefault), func(w *world) { addVersion(w) })},
		"$Default":                     {changes: steps(follows(""), func(w *world) { addVersion(w); w.Sim.SetDefaultVersion("g", 2) }), why: "launch template version 1, not 2"},
		"an alias that cannot be read": {changes: steps(follows(awsapi.VersionLatest), func(w *world) {
			addVersion(w)
			simtest.Fail(w.Sim, "ec2:DescribeLaunchTemplateVersions", simtest.Denied())
		})},
		"an instance with no numbered version": {changes: steps(useNewVersion, edit(func(g *awssim.Group) { g.Instances[0].Template.Version = awsapi.VersionLatest }))},
		"an attached instance":                 {changes: steps(useNewVersion, edit(func(g *awssim.Group) { g.Instances[0].Template = awsapi.TemplateRef{} }))},
		"an instance in standby":               {changes: steps(useNewVersion, edit(func(g *awssim.Group) { g.Instances[0].State, g.Desired = "Standby", 0 }))},
		"another template": {changes: steps(func(w *world) {
			ref := w.Sim.AddLaunchTemplate("other")
			w.Sim.Edit("g", func(g *awssim.Group) { g.Template = ref })
		}), why: "launch template g"},
		"a type that is still listed": {group: awsapi.Group{Mixed: simtest.Mixed("m5.large")}, changes: steps(edit(func(g *awssim.Group) { g.Mixed = simtest.Mixed("c5.large", "m5.large") }))},
		"a type that is not": {
			group: awsapi.Group{Mixed: simtest.Mixed("m5.large")}, changes: steps(edit(func(g *awssim.Group) { g.Mixed = simtest.Mixed("c5.large") })),
			why: "instance type m5.large, which the group no longer lists",
		},
		"types chosen by requirements": {group: awsapi.Group{Mixed: simtest.Mixed("m5.large")}, changes: steps(edit(func(g *awssim.Group) {
			g.Mixed = &awsapi.MixedPolicy{Overrides: []awsapi.Override{{Requirements: &awsapi.Requirements{AllowedInstanceTypes: []string{"c5.*"}}}}}
		}))},
		"an override's own template": {group: awsapi.Group{Mixed: simtest.Mixed("m5.large")}, changes: steps(func(w *world) {
			first := w.Sim.Group("g").Template
			useNewVersion(w)
			w.Sim.Edit("g", func(g *awssim.Group) {
				g.Mixed = simtest.Mixed("c5.large", "m5.large")
				g.Mixed.Overrides[1].Template = first
			})
		})},
		"the same launch configuration": {group: awsapi.Group{LaunchConfiguration: "one"}},
		"another launch configuration": {
			group: awsapi.Group{LaunchConfiguration: "one"}, changes: steps(edit(func(g *awssim.Group) { g.LaunchConfiguration = "two" })), why: "launch configuration one",
		},
		"a deleted launch configuration": {
			group: awsapi.Group{LaunchConfiguration: "one"}, changes: steps(edit(func(g *awssim.Group) { g.Instances[0].LaunchConfiguration = "" })),
			why: "a launch configuration that no longer exists",
		},
	} {
		t.Run(name, func(t *testing.T) {
			servertest.Run(t, func(w *world) {
				c.group.Desired = 1
				w.Add(c.group)
				w.Start()
				for _, change := range c.changes {
					change(w)
				}
				w.Loop(noticed)
				var why string
				for _, node := range report(w).Outdated {
					why += node.Why
				}
				servertest.Equal(w, "why", why, c.why)
				expect(w, min(1, len(c.why)), 0, "")
				calls := w.Sim.Calls()
				servertest.Equal(w, "calls for a group that has not opted in", calls["ec2:DescribeInstances"]+calls["autoscaling:DescribeInstanceRefreshes"], 0)
			})
		})
	}
}

func steps(changes ...func(*world)) []func(*world) { return changes }

func TestAnInstanceOfAnAliasThatHasJustMovedIsNeverOutdated(t *testing.T) {
	for name, move := range map[string]func(*world){
		"version": func(w *world) { w.Sim.AddVersion("g", awsapi.LaunchTemplate{InstanceType: "c5.large"}) },
		"image":   func(w *world) { w.Sim.SetImageAlias(alias, "ami-new") },
	} {
		for delay := time.Duration(0); delay < 2*time.Minute; delay += 13 * time.Second {
			t.Run(name, func(t *testing.T) {
				servertest.Run(t, func(w *world) {
					w.Sim.SetImageAlias(alias, awssim.ImageAL2023)
					simtest.Add(w.Sim, awssim.Group{Group: awsapi.Group{Desired: 1, Tags: optIn}}, awsapi.LaunchTemplate{ImageID: alias})
					w.Sim.Edit("g", func(g *awssim.Group) { g.Template.Version = awsapi.VersionLatest })
					w.Start()
					time.Sleep(delay + time.Second)
					before := report(w).Generation
					move(w)
					w.Sim.Edit("g", func(g *awssim.Group) { g.Desired++ })
					fresh := w.Sim.Land("g")
					for range noticed / time.Second {
						time.Sleep(time.Second)
						for _, node := range report(w).Outdated {
							if node.ID == fresh {
								w.Fatal("the new instance has", node.Why)
							}
						}
					}
					expect(w, 1, 1, "")
					servertest.Equal(w, "the generation has changed", report(w).Generation != before, true)
				})
			})
		}
	}
}

func TestNodesPastTheirAgeAreDueOldestFirst(t *testing.T) {
	for _, age := range []string{"720h", "30d", " 30 Days\n", "29d24h"} {
		t.Run(age, func(t *testing.T) {
			servertest.Run(t, func(w *world) {
				w.Add(awsapi.Group{Desired: 3, Tags: tags{" ASG-Provider/Max-Node-Age": age}})
				instances := w.Sim.Group("g").Instances
				for i, age := range []time.Duration{31 * day, 30*day - time.Hour, 40 * day} {
					w.Sim.Age("g", instances[i].ID, age)
				}
				w.Start()
				time.Sleep(time.Minute)
				expect(w, 0, 2, "")
				due := report(w).Due
				servertest.Equal(w, "order and reason", []string{due[0].ID, due[1].ID, due[0].Why}, []string{instances[2].ID, instances[0].ID, "an age over 30d"})
				time.Sleep(time.Hour)
				expect(w, 0, 3, "")
				servertest.Equal(w, "calls for instances in an hour", w.Sim.Calls()["ec2:DescribeInstances"], 2)
			})
		})
	}
}

func TestWhatHoldsAReplacement(t *testing.T) {
	deny := func(action string) func(*world) {
		return func(w *world) { simtest.Fail(w.Sim, action, simtest.Denied()) }
	}
	refresh := func(status string) func(*world) { return edit(func(g *awssim.Group) { g.Refresh = status }) }
	managed := func(status string) func(*world) {
		return func(w *world) {
			w.Sim.AddNodegroup(awsapi.Nodegroup{Cluster: "c", Name: "n", Status: status})
			w.Sim.Edit("g", func(g *awssim.Group) { g.Tags[awsapi.TagEKSCluster], g.Tags[awsapi.TagEKSNodegroup] = "c", "n" })
		}
	}
	aged := tags{outdated.MaxAgeTag: "30d"}
	for name, c := range map[string]struct {
		tags          tags
		changes       []func(*world)
		outdated, due int
		hold          string
	}{
		"nothing":                     {optIn, steps(useNewVersion), 1, 1, ""},
		"the tag is off":              {tags{outdated.ReplaceTag: "False"}, steps(useNewVersion), 1, 0, ""},
		"an unreadable switch":        {tags{outdated.ReplaceTag: "maybe"}, steps(useNewVersion), 1, 0, "must be true or false"},
		"an age without a unit":       {tags{outdated.MaxAgeTag: "30"}, nil, 0, 0, "such as 720h or 30d"},
		"an age of minutes":           {tags{outdated.MaxAgeTag: "30m"}, nil, 0, 0, "such as 720h or 30d"},
		"no age limit":                {tags{outdated.MaxAgeTag: "Never"}, nil, 0, 0, ""},
		"a refresh":                   {optIn, steps(useNewVersion, refresh("InProgress")), 1, 1, "an instance refresh is under way"},
		"a refresh that has ended":    {optIn, steps(useNewVersion, refresh("Cancelled")), 1, 1, ""},
		"refreshes cannot be read":    {optIn, steps(useNewVersion, deny("autoscaling:DescribeInstanceRefreshes")), 1, 1, "allow autoscaling:DescribeInstanceRefreshes"},
		"ages cannot be read":         {aged, steps(deny("ec2:DescribeInstances")), 0, 0, "allow ec2:DescribeInstances"},
		"versions need no ages":       {optIn, steps(useNewVersion, deny("ec2:DescribeInstances")), 1, 1, ""},
		"EKS rolls its own":           {optIn, steps(managed("ACTIVE"), useNewVersion), 1, 0, ""},
		"an age limit under EKS":      {aged, steps(managed("ACTIVE")), 0, 1, ""},
		"an EKS update":               {aged, steps(managed("UPDATING")), 0, 1, "is updating"},
		"EKS's versions differ":       {aged, steps(managed("ACTIVE"), useNewVersion), 1, 1, "EKS has yet"},
		"EKS's status cannot be read": {aged, steps(managed("ACTIVE"), deny("eks:DescribeNodegroup")), 0, 1, "eks:DescribeNodegroup"},
	} {
		t.Run(name, func(t *testing.T) {
			servertest.Run(t, func(w *world) {
				w.Add(awsapi.Group{Desired: 1, Tags: c.tags})
				w.Sim.Age("g", w.Sim.Group("g").Instances[0].ID, 40*day)
				for _, change := range c.changes {
					change(w)
				}
				w.Start()
				time.Sleep(time.Minute)
				expect(w, c.outdated, c.due, c.hold)
			})
		})
	}
}

func TestAnOutdatedWarmPoolHoldsTheGroupUntilItsTemplateChanges(t *testing.T) {
	servertest.Run(t, func(w *world) {
		w.Add(awsapi.Group{Desired: 1, WarmPool: true, Tags: optIn})
		w.Sim.Edit("g", func(g *awssim.Group) { g.PoolTemplate = g.Template })
		useNewVersion(w)
		w.Start()
		time.Sleep(noticed)
		expect(w, 1, 1, "")
		w.OK(w.Increase("g", 1))
		time.Sleep(noticed)
		expect(w, 2, 2, "the warm pool supplied")
		w.OK(w.Delete("g", w.Instances("g")[1]))
		time.Sleep(noticed)
		expect(w, 1, 1, "the warm pool supplied")
		useNewVersion(w)
		time.Sleep(noticed)
		expect(w, 1, 1, "")
	})
}
