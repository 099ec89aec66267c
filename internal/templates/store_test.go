package templates_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
)

const describeVersions = "ec2:DescribeLaunchTemplateVersions"

func (a *account) isType(want string) {
	a.Helper()
	a.has(a.node(), texts{corev1.LabelInstanceTypeStable: want})
}

func TestEveryWayToNameALaunchTemplate(t *testing.T) {
	for version, want := range map[string][2]string{
		"2": {"c5.large", "c5.large"}, "$Latest": {"r5.large", "t3.large"}, "$Default": {"m5.large", "c5.large"}, "": {"m5.large", "c5.large"},
	} {
		for _, byName := range []bool{false, true} {
			t.Run(fmt.Sprint(version, byName), func(t *testing.T) {
				inAccount(t, func(a *account) {
					ref := a.sim.AddLaunchTemplate("lt", launch{InstanceType: "m5.large"}, launch{InstanceType: "c5.large"}, launch{InstanceType: "r5.large"})
					if ref.Version = version; byName {
						ref.ID = ""
					}
					a.predict(spec{Template: ref}, launch{})
					a.isType(want[0])
					a.sim.AddVersion("lt", launch{InstanceType: "t3.large"})
					a.sim.SetDefaultVersion("lt", 2)
					a.poll(time.Minute)
					a.isType(want[1])
				})
			})
		}
	}
}

func TestLaunchConfigurationAndImageAlias(t *testing.T) {
	inAccount(t, func(a *account) {
		const alias = awsapi.ImageAliasPrefix + "/images/windows"
		a.sim.SetImageAlias(alias, awssim.ImageWindows)
		a.add(spec{Name: "aliased"}, launch{ImageID: alias})
		a.has(a.predict(spec{LaunchConfiguration: "old"}, launch{InstanceType: "c5.large", UserData: bootstrap("--kubelet-extra-args --node-labels=a=b")}), texts{"a": "b"})
		equal(a, "the aliased image is Windows", a.Machines("aliased")[0].Windows, true)
	})
}

func TestAFailedLookUpKeepsTheLastGoodTemplate(t *testing.T) {
	inAccount(t, func(a *account) {
		a.sim.AddNodegroup(awsapi.Nodegroup{Cluster: "demo", Name: "workers", Taints: []awsapi.NodegroupTaint{{Key: "a", Effect: "NO_EXECUTE"}}})
		a.predict(managed(texts{}), launch{})
		simtest.Fail(a.sim, "eks:DescribeNodegroup", awssim.Unavailable())
		a.poll(time.Hour)
		equal(a, "taints", taints(a.node()), []string{"a:NoExecute"})

		simtest.Fail(a.sim, describeVersions, awssim.Unavailable())
		next := a.sim.AddVersion("g", launch{InstanceType: "c5.large"})
		a.sim.Edit("g", func(g *awssim.Group) { g.Template = next })
		a.poll(5 * time.Minute)
		a.isType("m5.large")
		equal(a, "log lines", a.logs.Len(), 1)
		simtest.Fail(a.sim, "", nil)
		a.poll(time.Minute)
		a.isType("c5.large")
	})
}

func TestASlowLookUpHoldsUpOnlyItsGroup(t *testing.T) {
	inAccount(t, func(a *account) {
		slow := managed(texts{})
		slow.Name = "slow"
		a.add(slow, launch{})
		a.add(spec{}, launch{})
		a.sim.Configure(func(s *awssim.Settings) {
			s.Intercept = func(action string) (fault awssim.Fault) {
				if action == "eks:DescribeNodegroup" {
					fault.ReplyDelay = time.Hour
				}
				return fault
			}
		})
		done := a.update()
		time.Sleep(time.Second)
		a.sim.Edit("g", func(g *awssim.Group) { g.Tags[tag+"label/a"] = "b" })
		<-a.update()
		a.has(a.node(), texts{"a": "b"})
		<-done
	})
}

func TestManyGroupsCostFewCalls(t *testing.T) {
	for name, c := range map[string]struct {
		version           string
		unrelated         int
		truncated         bool
		atStart, inAnHour int
	}{
		"pinned to the latest":   {"3", 0, false, 1, 0},
		"pinned to the default":  {"1", 0, false, 2, 0},
		"pinned to neither":      {"2", 0, false, 42, 0},
		"following the latest":   {"$Latest", 0, false, 1, 72},
		"among others' hundreds": {"3", 900, false, 5, 0},
		"among thousands":        {"3", 3000, false, 50, 0},
		"in a cut listing":       {"3", 300, true, 42, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inAccount(t, func(a *account) {
				a.sim.Configure(func(s *awssim.Settings) { s.TruncateTemplates = c.truncated })
				for i := range c.unrelated {
					a.sim.AddLaunchTemplate(fmt.Sprint("other", i))
				}
				version := launch{InstanceType: "m5.large"}
				for i := range 40 {
					ref := a.sim.AddLaunchTemplate(fmt.Sprint("lt", i), version, version, version)
					ref.Version = c.version
					a.add(spec{Name: fmt.Sprint("g", i), Template: ref}, launch{})
				}
				<-a.update()
				for i := range 40 {
					equal(a, "machines", len(a.Machines(fmt.Sprint("g", i))), 1)
				}
				atStart := a.sim.Calls()[describeVersions]
				a.poll(time.Hour)
				equal(a, "calls at start and in an hour", [2]int{atStart, a.sim.Calls()[describeVersions] - atStart}, [2]int{c.atStart, c.inAnHour})
				equal(a, "calls for types", a.sim.Calls()["ec2:DescribeInstanceTypes"], 1)
			})
		})
	}
}
