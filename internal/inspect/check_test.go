package inspect_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/discovery"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/inspect"
	"github.com/asgprovider/asg-provider/internal/pricing"
	"github.com/asgprovider/asg-provider/internal/provider"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// setUp is an account with one healthy group, g, for a test to spoil.
type setUp struct {
	awssim.Group
	sim              *awssim.Sim
	template         awsapi.LaunchTemplate
	discovery, nodes []string
	inspect.CheckOptions
	history []awsapi.Activity
}

func newSetUp() *setUp {
	return &setUp{
		Group: awssim.Group{Group: awsapi.Group{Tags: map[string]string{}}}, sim: awssim.New(), discovery: []string{simtest.Discovery},
		template: awsapi.LaunchTemplate{UserData: awssim.NodeConfig("--node-labels=team=a", "--register-with-taints=team=a:NoSchedule")},
	}
}

func (s *setUp) survey(t *testing.T, only string) *inspect.Survey {
	t.Helper()
	simtest.Add(s.sim, s.Group, s.template)
	for _, activity := range s.history {
		s.sim.Record("g", activity)
	}
	return s.resurvey(t, only)
}

// resurvey looks at the account as it is now.
func (s *setUp) resurvey(t *testing.T, only string) *inspect.Survey {
	t.Helper()
	selector, err := discovery.ParseSelector(s.discovery, s.nodes, "ours")
	if err != nil {
		t.Fatal(err)
	}
	p := provider.New(asg.Config{Selector: selector, ReadOnly: true, NoWatch: true}, simtest.Config(s.sim), zap.NewNop(), prometheus.NewRegistry())
	survey, err := inspect.Take(t.Context(), p, only)
	if err != nil {
		t.Fatal(err)
	}
	return survey
}

func (s *setUp) managedByEKS() {
	s.Tags[awsapi.TagEKSCluster] = "ours"
	s.Tags[awsapi.TagEKSNodegroup] = "g"
	s.sim.AddNodegroup(awsapi.Nodegroup{Cluster: "ours", Name: "g"})
}

func (s *setUp) failed(message string, ago time.Duration) {
	at := time.Now().Add(-ago)
	s.history = []awsapi.Activity{{Description: "Launching a new EC2 instance", Status: "Failed", Message: message, Start: at, End: at}}
}

// either is bad when the finding should be raised, and otherwise good.
func either[T any](raise bool, bad, good T) T {
	if raise {
		return bad
	}
	return good
}

func spoilers() map[string]func(s *setUp, raise bool) {
	const tag = templates.TagPrefix
	suspended := []string{awsapi.ProcessAZRebalance}
	return map[string]func(s *setUp, raise bool){
		"error group-missing":       func(s *setUp, raise bool) { s.nodes = []string{either(raise, "0:20:G", "0:20:g")} },
		"error discovery-empty":     func(s *setUp, raise bool) { s.discovery[0] += either(raise, "=True", "=true") },
		"error other-cluster":       func(s *setUp, raise bool) { s.Tags["kubernetes.io/cluster/"+either(raise, "theirs", "ours")] = "owned" },
		"warning limits-disagree":   func(s *setUp, raise bool) { s.nodes = []string{either(raise, "0:30:g", "0:10:g")} },
		"error held":                func(s *setUp, raise bool) { s.CapacityType = either(raise, "vcpu", "units") },
		"error launch-suspended":    func(s *setUp, raise bool) { s.Suspended = []string{either(raise, "Launch", "AddToLoadBalancer")} },
		"warning suspended-process": func(s *setUp, raise bool) { s.Suspended = []string{either(raise, "Terminate", "AZRebalance")} },
		"warning zero-startup-time": func(s *setUp, raise bool) {
			s.Tags[tag+"autoscaling-options/"+either(raise, "maxnodeprovisiontime", "scaledownunneededtime")] = "20m"
		},
		"warning zero-startup-time (zero or max)": func(s *setUp, raise bool) {
			s.Tags[tag+"autoscaling-options/zeroormaxnodescaling"] = either(raise, "true", "false")
		},
		"warning near-miss-tag":              func(s *setUp, raise bool) { s.Tags[tag+either(raise, "labels/team", "label/team")] = "a" },
		"error unreadable-tag":               func(s *setUp, raise bool) { s.Tags[tag+"taint/team"] = either(raise, "a", "a:NoSchedule") },
		"error unreadable-tag (price)":       func(s *setUp, raise bool) { s.Tags[pricing.Tag] = either(raise, "0,1", "0.1") },
		"error contradicting-tag (label)":    func(s *setUp, raise bool) { s.Tags[tag+"label/team"] = either(raise, "b", "a") },
		"error contradicting-tag (taint)":    func(s *setUp, raise bool) { s.Tags[tag+"taint/team"] = either(raise, "a:NoExecute", "a:NoSchedule") },
		"error contradicting-tag (resource)": func(s *setUp, raise bool) { s.Tags[tag+"resources/memory"] = either(raise, "16Gi", "8Gi") },
		"warning unknown-os": func(s *setUp, raise bool) {
			s.template = awsapi.LaunchTemplate{ImageID: awssim.ImageCustom}
			s.Tags[either(raise, "team", tag+"label/team")] = "a"
		},
		"warning unknown-statically": func(s *setUp, raise bool) {
			s.template.UserData = []byte("#!/bin/sh\n/etc/eks/bootstrap.sh ours --kubelet-extra-args --max-pods=" + either(raise, "$(calculate)", "9"))
		},
		"error unreadable-user-data": func(s *setUp, raise bool) { s.template.UserData = either(raise, []byte("\x1f\x8b\x08"), nil) },
		"error lookup-failed": func(s *setUp, raise bool) {
			s.Template = s.sim.AddLaunchTemplate("lt", awsapi.LaunchTemplate{InstanceType: "m5.large"})
			s.Template.Version = either(raise, "2", "1")
		},
		"error nothing-to-launch": func(s *setUp, raise bool) {
			s.Template = s.sim.AddLaunchTemplate("lt", awsapi.LaunchTemplate{InstanceType: either(raise, "", "m5.large")})
		},
		"warning mixed-sizes": func(s *setUp, raise bool) {
			s.Mixed = simtest.Mixed("m5.large", either(raise, "c5.large", "m6i.large"))
		},
		"warning spot-few-types": func(s *setUp, raise bool) {
			s.Mixed = simtest.Spot([]string{"m5.large", "m5a.large", "m6i.large"}[:either(raise, 2, 3)]...)
		},
		"warning spot-strategy": func(s *setUp, raise bool) {
			s.Mixed = simtest.Spot("m5.large", "m5a.large", "m6i.large")
			s.Mixed.SpotStrategy = either(raise, "lowest-price", "capacity-optimized")
		},
		"warning az-rebalance": func(s *setUp, raise bool) {
			s.Min, s.Desired, s.Zones, s.Suspended = 1, 1, simtest.Zones(), either(raise, nil, suspended)
		},
		"warning several-zones (empty)": func(s *setUp, raise bool) {
			s.Zones, s.Suspended, s.Tags[nodegroup.SplitZonesTag] = simtest.Zones(), suspended, either(raise, "false", "true")
		},
		"warning several-zones (tagged)": func(s *setUp, raise bool) {
			s.Min, s.Desired, s.Zones, s.Suspended = 1, 1, simtest.Zones()[:either(raise, 3, 1)], suspended
			s.Tags[tag+"label/topology.kubernetes.io/zone"] = "us-east-1a"
		},
		"warning not-synchronous": func(s *setUp, raise bool) { s.WarmPool, s.Tags[nodegroup.SynchronousLaunchTag] = raise, "true" },
		"warning not-split": func(s *setUp, raise bool) {
			s.Min, s.Desired, s.Zones, s.Suspended = 1, 1, simtest.Zones(), suspended
			s.Tags[nodegroup.SplitZonesTag], s.Tags[nodegroup.SynchronousLaunchTag] = "true", either(raise, "false", "true")
		},
		"error scaling-policy": func(s *setUp, raise bool) {
			s.Policies, s.Suspended = []string{"cpu"}, either(raise, nil, []string{"AlarmNotification"})
		},
		"warning scheduled-action": func(s *setUp, raise bool) { s.Schedules = either(raise, []string{"night"}, nil) },
		"warning too-many-tags": func(s *setUp, raise bool) {
			for i := range either(raise, 49, 48) {
				s.Tags[fmt.Sprint(i)] = ""
			}
			for i := range 3 {
				s.Tags[fmt.Sprint("aws:", i)] = ""
			}
		},
		"warning unknown-tag": func(s *setUp, raise bool) {
			s.Tags[either(raise, "asg-provider/splitzones", " ASG-provider/Split-Zones")] = "true"
		},
		"warning cluster-api": func(s *setUp, raise bool) {
			s.Tags["sigs.k8s.io/cluster-api-provider-aws/cluster/ours"] = "owned"
			if !raise {
				s.managedByEKS()
			}
		},
		"warning cloudformation": func(s *setUp, raise bool) { s.Tags[either(raise, "aws:cloudformation:stack-name", "stack")] = "nodes" },
		"warning launch-failure": func(s *setUp, raise bool) { s.failed(awssim.NoSpotCapacity, either(raise, time.Minute, 2*time.Hour)) },
		"error launch-failure":   func(s *setUp, raise bool) { s.failed(awssim.MissingImage, either(raise, time.Minute, 2*time.Hour)) },
		"warning stuck-instances": func(s *setUp, raise bool) {
			s.Desired, s.Instances = 1, []awsapi.Instance{{ID: "i-1", State: "Pending:Wait"}}
			s.history = []awsapi.Activity{{Description: "Launching a new EC2 instance: i-1", Status: "MidLifecycleAction", Start: time.Now().Add(-either(raise, 2*time.Hour, time.Minute))}}
		},
		"warning gpu-label (missing)": func(s *setUp, raise bool) {
			s.template.InstanceType, s.Tags[tag+"label/"+either(raise, "gpu", templates.AcceleratorLabel)] = "g5.xlarge", "a10g"
		},
		"warning gpu-label (no GPU)": func(s *setUp, raise bool) {
			s.template.InstanceType, s.Tags[tag+"label/"+templates.AcceleratorLabel] = either(raise, "inf2.xlarge", "g4ad.xlarge"), "x"
		},
		"warning not-checked": func(s *setUp, raise bool) {
			simtest.Fail(s.sim, "autoscaling:DescribePolicies", either(raise, awssim.Unavailable(), nil))
		},
		"error priority-unmatched": func(s *setUp, raise bool) {
			s.Priorities = inspect.Priorities{1: {".*"}, 2: {either(raise, "G", "^g$")}}
		},
		"error priority-invalid": func(s *setUp, raise bool) { s.Priorities = inspect.Priorities{1: {"g", either(raise, "*g*", ".*g.*")}} },
		"warning priority-missing": func(s *setUp, raise bool) {
			simtest.Add(s.sim, awssim.Group{Group: awsapi.Group{Name: "other"}}, awsapi.LaunchTemplate{})
			s.Priorities = inspect.Priorities{1: {either(raise, "g", "g|other")}}
		},
	}
}

func (s *setUp) findings(t *testing.T) (all []string) {
	for _, f := range s.survey(t, "").Check(t.Context(), s.CheckOptions).Findings {
		if f.Message == "" || f.Consequence == "" || f.Fix == "" {
			t.Errorf("a finding lacks a part: %+v", f)
		}
		all = append(all, fmt.Sprint(f.Severity, " ", f.Code, ": ", f.Message))
	}
	return all
}

func TestEachFindingIsRaisedAloneAndOtherwiseSilent(t *testing.T) {
	all := spoilers()
	maps.Copy(all, launchSpoilers())
	maps.Copy(all, moveSpoilers())
	for name, spoil := range all {
		for _, raise := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " ", raise), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := newSetUp()
					spoil(s, raise)
					want, _, _ := strings.Cut(name, " (")
					if got := s.findings(t); len(got) != either(raise, 1, 0) || raise && !strings.HasPrefix(got[0], want+": ") {
						t.Errorf("findings: %q", got)
					}
				})
			})
		}
	}
}

func TestMissingPermissionsAreNamed(t *testing.T) {
	for _, action := range []string{
		"autoscaling:DescribeAutoScalingInstances", "autoscaling:DescribeScalingActivities", "autoscaling:DescribePolicies", "autoscaling:DescribeScheduledActions",
		"ec2:DescribeLaunchTemplateVersions", "ec2:DescribeInstanceTypes", "ec2:DescribeImages", "ec2:DescribeAvailabilityZones",
		"ec2:DescribeSpotPriceHistory", "pricing:GetProducts", "eks:DescribeNodegroup",
		"ec2:DescribeSubnets", "ec2:DescribeCapacityReservations", "servicequotas:GetServiceQuota",
	} {
		t.Run(action, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSetUp()
				s.Mixed = simtest.Spot("m5.large", "m5a.large", "m6i.large")
				s.managedByEKS()
				s.subnet(awsapi.Subnet{FreeAddresses: 1000})
				s.reserve(func(*awsapi.Reservation) {})
				simtest.Fail(s.sim, action, simtest.Denied())
				if got := s.findings(t); len(got) != 1 || !strings.HasSuffix(got[0], "missing-permission: AWS denied "+action) {
					t.Errorf("findings: %q", got)
				}
			})
		})
	}
}

func TestManyGroupsShareOneListingOfActivities(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSetUp()
		spoilers()["warning launch-failure"](s, true)
		for i := range 60 {
			simtest.Add(s.sim, awssim.Group{Group: awsapi.Group{Name: fmt.Sprint("other", i)}}, awsapi.LaunchTemplate{})
		}
		groups := slices.DeleteFunc(s.survey(t, "").ListGroups(t.Context()).Groups, func(g inspect.GroupSummary) bool { return g.LastFailure == nil })
		if calls := s.sim.Calls()["autoscaling:DescribeScalingActivities"]; len(groups) != 1 || groups[0].ID != "g" || calls != 1 {
			t.Errorf("%d calls; groups with failures: %+v", calls, groups)
		}
	})
}
