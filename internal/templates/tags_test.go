package templates_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/templates"
)

func TestTaintTagsInEveryForm(t *testing.T) {
	inAccount(t, func(a *account) {
		node := a.predict(spec{Tags: texts{
			tag + "taint/a": "x:NoSchedule", tag + "taint/b": ":NoSchedule", tag + "taint/c": "NoSchedule", tag + "taint/d": "true:NO_SCHEDULE",
		}}, launch{})
		equal(a, "taints", taints(node), []string{"a=x:NoSchedule", "b:NoSchedule", "c:NoSchedule", "d=true:NoSchedule"})
	})
}

func TestTagsAsPeopleTypeThem(t *testing.T) {
	for _, c := range [][4]string{
		{"label/team", "Search", " K8s.io/Cluster-Autoscaler/Node-Template/Labels/team ", " Search\r\n"},
		{"label/example.com/Team", "a", tag + "label / Example.COM / Team", "a"},
		{"taint/team", "a:PreferNoSchedule", tag + "taints/team", " a : prefer_no_schedule "},
		{"taint/team", "a:NoExecute", tag + "taint/team", "team=a:noexecute"},
		{"resources/ephemeral-storage", "100Gi", tag + "resource/Ephemeral_Storage", "100 GiB"},
		{"resources/memory", "3G", tag + "resources/Memory", "3gb"},
		{"resources/nvidia.com/gpu", "2", tag + "resources/nvidia.com/GPU", "2 "},
		{"autoscaling-options/scaledownunneededtime", "1h30m", tag + "autoscaling_options/scale-down-unneeded-time", "1H 30M"},
		{"autoscaling-options/scaledownutilizationthreshold", "0.25", tag + "Options/ScaleDownUtilizationThreshold", "25 %"},
		{"autoscaling-options/ignoredaemonsetsutilization", "true", tag + "autoscaling-options/ignoredaemonsetsutilization", "YES"},
	} {
		t.Run(c[0], func(t *testing.T) {
			inAccount(t, func(a *account) {
				plain := a.predict(spec{}, launch{ImageID: awssim.ImageCustom}).String() + "nil"
				with := func(key, value string) string {
					a.sim.Edit("g", func(g *awssim.Group) { g.Tags = texts{key: value} })
					<-a.update()
					options := "nil"
					if o := a.Options("g"); o != nil {
						options = fmt.Sprint(deref(o.ScaleDownUnneededTime), deref(o.ScaleDownUtilizationThreshold), deref(o.IgnoreDaemonSetsUtilization))
					}
					return a.node().String() + options
				}
				clean := with(tag+c[0], c[1])
				equal(a, "the clean tag has an effect", clean != plain, true)
				equal(a, "problems when clean", a.problemKinds(), []templates.ProblemKind{templates.UnknownOS})
				equal(a, "result", with(c[2], c[3]), clean)
				equal(a, "problems", a.problemKinds(), []templates.ProblemKind{templates.NearMissTag, templates.UnknownOS})
			})
		})
	}
}

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func TestUnreadableTagsAreReportedOnce(t *testing.T) {
	bad := texts{
		tag + "label/a b": "c", tag + "label/a": "b c", tag + "label/": "x", tag + "taint/a": "yes", tag + "annotation/a": "b",
		tag + "resources/memory": "100m", tag + "resources/cpu": "-1", tag + "resources/pods": "1e999999999",
		tag + "autoscaling-options/scaledownunneededtime": "10", tag + "autoscaling-options/scaledownutilizationthreshold": "50",
		tag + "autoscaling-options/scaledowngpuutilizationthreshold": "NaN", tag + "autoscaling-options/maxnodestartuptime": "1m",
		"kubernetes.io/cluster-autoscaler/node-template/label/a": "b", "k8s.io/cluster-autoscaler/label/a": "b",
		tag + "labels/twice": "2",
	}
	inAccount(t, func(a *account) {
		tags := texts{tag + "label/twice": "1"}
		for key, value := range bad {
			tags[key] = value
		}
		a.has(a.predict(spec{Tags: tags}, launch{}), texts{"twice": "1", "a": "", "pods": "29"})
		a.sim.Edit("g", func(g *awssim.Group) { g.Tags["unrelated"] = "change" })
		a.poll(2 * time.Minute)
		logged := map[string]int{}
		for _, entry := range a.logs.All() {
			logged[fmt.Sprint(entry.ContextMap()["group"], " ", entry.ContextMap()["key"])]++
		}
		for key := range bad {
			equal(a, key, logged["g "+key], 1)
		}
		equal(a, "options", a.Options("g"), nil)
	})
}

func TestHintTagsReproduceTheNodeWithoutUserData(t *testing.T) {
	inAccount(t, func(a *account) {
		node := a.predict(spec{}, launch{InstanceType: "inf2.xlarge", UserData: awssim.NodeConfig("--node-labels=a=b", "--register-with-taints=c:NoExecute", "--max-pods=9")})
		hints, err := a.HintTags("g")
		if err != nil {
			a.Fatal(err)
		}
		bare := a.sim.AddLaunchTemplate("bare", launch{InstanceType: "inf2.xlarge"})
		a.sim.Edit("g", func(g *awssim.Group) { g.Tags, g.Template = hints, bare })
		<-a.update()
		tagged := a.node()
		equal(a, "labels", tagged.Labels, node.Labels)
		equal(a, "taints", taints(tagged), taints(node))
		equal(a, "allocatable", tagged.Status.Allocatable, node.Status.Allocatable)
		equal(a, "problems", a.problemKinds(), nil)
	})
}
