package inspect_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/inspect"
	"github.com/asgprovider/asg-provider/internal/templates"
)

func (s *setUp) subnet(subnet awsapi.Subnet) {
	subnet.ID = fmt.Sprint("subnet-", len(s.Subnets))
	s.Subnets = append(s.Subnets, subnet.ID)
	s.sim.AddSubnet(subnet)
}

// reserve points the launch template at a reservation with room for the whole group.
func (s *setUp) reserve(change func(*awsapi.Reservation)) {
	reservation := awsapi.Reservation{ID: "cr-1", InstanceType: "m5.large", Zone: "us-east-1a", State: "active", Available: 20}
	s.template.Reservation.IDs = []string{reservation.ID}
	change(&reservation)
	s.sim.AddReservation(reservation)
}

func (s *setUp) quota(market awsapi.Market, vcpus int) {
	s.sim.SetVCPUQuota(awsapi.VCPUQuotaCode("m5.large", market), vcpus)
}

// deny allows the shipped reads and writes, but for the given action.
func (s *setUp) deny(action string) {
	allowed := strings.Fields(`autoscaling:DescribeAutoScalingGroups autoscaling:DescribeAutoScalingInstances autoscaling:DescribeScalingActivities
		autoscaling:DescribePolicies autoscaling:DescribeScheduledActions ec2:DescribeLaunchTemplateVersions ec2:DescribeInstanceTypes ec2:DescribeImages
		ec2:DescribeAvailabilityZones pricing:GetProducts servicequotas:GetServiceQuota sts:GetCallerIdentity iam:SimulatePrincipalPolicy
		autoscaling:SetDesiredCapacity autoscaling:TerminateInstanceInAutoScalingGroup autoscaling:SuspendProcesses autoscaling:ResumeProcesses
		autoscaling:CreateOrUpdateTags autoscaling:DeleteTags`)
	s.sim.Configure(func(settings *awssim.Settings) {
		settings.Allowed = slices.DeleteFunc(allowed, func(a string) bool { return a == action })
	})
}

// besideZonalGroups spreads g over three zones, and adds a group in each of the first few.
func (s *setUp) besideZonalGroups(zones int, template awsapi.LaunchTemplate) {
	s.Zones, s.Suspended = simtest.Zones(), []string{awsapi.ProcessAZRebalance}
	for _, zone := range s.Zones[:zones] {
		simtest.Add(s.sim, awssim.Group{Group: awsapi.Group{Name: zone, Zones: []string{zone}}}, template)
	}
}

func launchSpoilers() map[string]func(s *setUp, raise bool) {
	reservation := func(change func(r *awsapi.Reservation)) func(*setUp, bool) {
		return func(s *setUp, raise bool) { s.reserve(either(raise, change, func(*awsapi.Reservation) {})) }
	}
	return map[string]func(s *setUp, raise bool){
		"error image-missing": func(s *setUp, raise bool) { s.sim.RemoveImage(either(raise, awssim.ImageAL2023, awssim.ImageAL2)) },
		"warning image-missing": func(s *setUp, raise bool) {
			s.Mixed = simtest.Mixed("m5.large", "m6i.large")
			s.Mixed.Overrides[1].ImageID = either(raise, "ami-gone", awssim.ImageAL2023)
		},
		"error wrong-architecture": func(s *setUp, raise bool) {
			s.sim.AddInstanceType(awsapi.InstanceType{Name: "m7g.large", Arch: awsapi.ArchARM, VCPUs: 2, Cores: 2, MemoryMiB: 8192, ENIs: 3, IPsPerENI: 10})
			s.template.InstanceType, s.template.ImageID = "m7g.large", either(raise, awssim.ImageAL2023, awssim.ImageAL2023ARM)
		},
		"warning wrong-architecture": func(s *setUp, raise bool) {
			s.Mixed = simtest.Mixed("m5.large", "m6g.large")
			s.Mixed.Overrides[1].ImageID = either(raise, "", awssim.ImageAL2023ARM)
		},
		"error reservation-unusable (gone)":     reservation(func(r *awsapi.Reservation) { r.ID = "cr-2" }),
		"error reservation-unusable (expired)":  reservation(func(r *awsapi.Reservation) { r.State = "expired" }),
		"error reservation-unusable (zone)":     reservation(func(r *awsapi.Reservation) { r.Zone = "us-east-1c" }),
		"error reservation-unusable (type)":     reservation(func(r *awsapi.Reservation) { r.InstanceType = "c5.large" }),
		"warning reservation-too-small (full)":  reservation(func(r *awsapi.Reservation) { r.Available = 19 }),
		"warning reservation-too-small (early)": reservation(func(r *awsapi.Reservation) { r.State = "scheduled" }),
		"warning reservation-unusable (falls back)": func(s *setUp, raise bool) {
			s.Reservation.Preference = awsapi.ReservationsFirst
			s.reserve(func(r *awsapi.Reservation) { r.State, r.Available = either(raise, "cancelled", "active"), 0 })
		},
		"warning subnet-too-small": func(s *setUp, raise bool) {
			s.subnet(awsapi.Subnet{FreeAddresses: 100})
			s.subnet(awsapi.Subnet{FreeAddresses: either(raise, 99, 100)})
		},
		"warning subnet-too-small (limited by --nodes)": func(s *setUp, raise bool) {
			s.subnet(awsapi.Subnet{FreeAddresses: 100})
			s.nodes = []string{either(raise, "0:11:g", "0:10:g")}
		},
		"error subnet-too-small":  func(s *setUp, raise bool) { s.subnet(awsapi.Subnet{IPv6Only: !raise}) },
		"error subnet-missing":    func(s *setUp, raise bool) { s.Subnets = either(raise, []string{"subnet-gone"}, nil) },
		"warning quota-too-small": func(s *setUp, raise bool) { s.quota(awsapi.OnDemand, either(raise, 39, 40)) },
		"warning quota-too-small (Spot share)": func(s *setUp, raise bool) {
			s.Mixed = simtest.Spot("m5.large", "m5a.large", "m6i.large")
			s.Mixed.OnDemandBase = 5
			s.quota(awsapi.OnDemand, 10)
			s.quota(awsapi.Spot, either(raise, 0, 30))
		},
		"error quota-too-small":         func(s *setUp, raise bool) { s.quota(either(raise, awsapi.OnDemand, awsapi.Spot), 1) },
		"warning capacity-rebalance":    func(s *setUp, raise bool) { s.CapacityRebalance = raise },
		"warning max-instance-lifetime": func(s *setUp, raise bool) { s.MaxInstanceLifetime = either(raise, 24*time.Hour, 0) },
		"warning several-zones (beside other labels)": func(s *setUp, raise bool) {
			s.besideZonalGroups(3, either(raise, awsapi.LaunchTemplate{}, s.template))
		},
		"warning several-zones (beside other taints)": func(s *setUp, raise bool) {
			s.besideZonalGroups(3, awsapi.LaunchTemplate{UserData: awssim.NodeConfig("--node-labels=team=a", "--register-with-taints=db=x:"+either(raise, "NoSchedule", "PreferNoSchedule"))})
		},
		"warning several-zones (beside smaller nodes)": func(s *setUp, raise bool) {
			s.besideZonalGroups(3, awsapi.LaunchTemplate{UserData: s.template.UserData, InstanceType: either(raise, "c5.large", "m6i.large")})
		},
		"warning several-zones (one zone uncovered)": func(s *setUp, raise bool) { s.besideZonalGroups(either(raise, 2, 3), s.template) },
		"warning suspended-process (behind a fence)": func(s *setUp, raise bool) {
			s.Suspended, s.Tags[scale.FenceTag] = []string{awsapi.ProcessTerminate}, "nonce "+either(raise, "owner", "provider")
		},
		"error cannot-write":   func(s *setUp, raise bool) { s.deny(either(raise, "autoscaling:SetDesiredCapacity", "")) },
		"warning cannot-fence": func(s *setUp, raise bool) { s.deny(either(raise, "autoscaling:ResumeProcesses", "")) },
		"warning not-checked (role)": func(s *setUp, raise bool) {
			s.deny(either(raise, "iam:SimulatePrincipalPolicy", ""))
			s.Role = awssim.Role
		},
		"warning fence-unconfirmed": func(s *setUp, raise bool) { s.deny(either(raise, "iam:SimulatePrincipalPolicy", "")) },
	}
}

func TestFindingsSayWhatAWSWillDo(t *testing.T) {
	for want, spoil := range map[string]func(*setUp){
		"end nodes undrained whenever":              func(s *setUp) { s.CapacityRebalance = true },
		"end nodes undrained when they":             func(s *setUp) { s.MaxInstanceLifetime = 24 * time.Hour },
		"resumes Terminate at each reconcile":       func(s *setUp) { s.Tags["sigs.k8s.io/cluster-api-provider-aws/cluster/ours"] = "owned" },
		"rolling updates need the Terminate":        func(s *setUp) { s.Tags["aws:cloudformation:stack-name"] = "nodes" },
		"the nearest key is asg-provider/move-to\n": func(s *setUp) { s.Tags["asg_provider/moveto"] = "spot" },
		"Note: g has a fence up":                    func(s *setUp) { s.Tags[scale.FenceTag] = "nonce provider" },
		"[cannot-fence] " + awssim.Role + " may not call autoscaling:DeleteTags": func(s *setUp) {
			s.besideZonalGroups(3, s.template)
			s.deny("autoscaling:DeleteTags")
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newSetUp()
			spoil(s)
			var text strings.Builder
			if s.survey(t, "").Check(t.Context(), s.CheckOptions).WriteText(&text); strings.Count(text.String(), want) != 1 {
				t.Errorf("want %q once in:\n%s", want, &text)
			}
		})
	}
}

func TestUnderTheInTreePolicyTheFenceComesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSetUp()
		s.Zones = simtest.Zones()
		s.sim.Configure(func(settings *awssim.Settings) {
			settings.Allowed = strings.Fields(`sts:GetCallerIdentity autoscaling:DescribeAutoScalingGroups autoscaling:DescribeAutoScalingInstances
				autoscaling:DescribeLaunchConfigurations autoscaling:DescribeScalingActivities ec2:DescribeImages ec2:DescribeInstanceTypes
				ec2:DescribeLaunchTemplateVersions ec2:GetInstanceTypesFromInstanceRequirements eks:DescribeNodegroup
				autoscaling:SetDesiredCapacity autoscaling:TerminateInstanceInAutoScalingGroup`)
		})
		if got := s.findings(t); len(got) < 2 || !strings.HasPrefix(got[0], "warning fence-unconfirmed: ") {
			t.Errorf("findings: %q", got)
		}
	})
}

func TestAdviceOnZonesCanBeFollowed(t *testing.T) {
	for name, c := range map[string]struct {
		spoil     func(*setUp)
		want, not []string
	}{
		"a plain group":        {func(*setUp) {}, []string{"suspend-processes", "split-zones=true"}, nil},
		"a managed node group": {(*setUp).managedByEKS, []string{"one node group for each zone"}, []string{"suspend-processes", "split-zones"}},
		"one that asks to be split": {func(s *setUp) {
			s.managedByEKS()
			s.Tags["asg-provider/split-zones"] = "true"
		}, []string{"[not-split]"}, []string{"suspend-processes", "split-zones"}},
		"a warm pool": {func(s *setUp) { s.WarmPool = true }, []string{"suspend-processes", "one group for each zone"}, []string{"split-zones"}},
		"Cluster API": {func(s *setUp) {
			s.Tags["sigs.k8s.io/cluster-api-provider-aws/cluster/ours"] = "owned"
		}, []string{"AWSMachinePool"}, []string{"suspend-processes"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newSetUp()
			s.Zones = simtest.Zones()
			c.spoil(s)
			var text strings.Builder
			s.survey(t, "").Check(t.Context(), s.CheckOptions).WriteText(&text)
			says := func(words string) bool { return strings.Contains(text.String(), words) }
			if slices.ContainsFunc(c.not, says) || len(slices.DeleteFunc(c.want, says)) > 0 {
				t.Errorf("%s:\n%s", name, &text)
			}
		})
	}
}

func TestTheGate(t *testing.T) {
	report := inspect.CheckReport{Findings: []inspect.Finding{
		{Severity: inspect.Error, Code: "held", Group: "a"},
		{Severity: inspect.Warning, Code: "gpu-label", Group: "a"},
		{Severity: inspect.Warning, Code: "gpu-label", Group: "b:us-east-1a"},
	}}
	for ignore, want := range map[string]string{
		"":                             "fails, strict fails, 0 unmatched",
		"held":                         "passes, strict fails, 0 unmatched",
		"Held : a":                     "passes, strict fails, 0 unmatched",
		"held:A":                       "fails, strict fails, 1 unmatched",
		"held:":                        "fails, strict fails, 1 unmatched",
		"hled":                         "fails, strict fails, 1 unmatched",
		"held,gpu-label":               "passes, strict passes, 0 unmatched",
		"held|gpu-label:a":             "passes, strict fails, 0 unmatched",
		"held,gpu-label:a|gpu-label:b": "passes, strict passes, 0 unmatched",
	} {
		rules := strings.FieldsFunc(ignore, func(r rune) bool { return r == '|' })
		lax, strict := report.Judge(inspect.Gate{Ignore: rules}), report.Judge(inspect.Gate{Ignore: rules, Strict: true})
		got := fmt.Sprintf("%s, strict %s, %d unmatched", either(lax.Err() != nil, "fails", "passes"), either(strict.Err() != nil, "fails", "passes"), len(lax.Notes))
		if got != want || len(lax.Findings)+len(lax.Ignored) != 3 {
			t.Errorf("--ignore %q: %s, want %s; %+v", ignore, got, want, lax)
		}
	}
}

func TestApplyWritesNoGuessAndSilencesNoDoubt(t *testing.T) {
	const bootstrap = "#!/bin/sh\n/etc/eks/bootstrap.sh ours "
	for name, c := range map[string]struct {
		template awsapi.LaunchTemplate
		unknown  string
	}{
		"computed max pods": {awsapi.LaunchTemplate{UserData: []byte(bootstrap + "--use-max-pods false --kubelet-extra-args --max-pods=$(calculate)")}, "resources/pods"},
		"unknown system":    {awsapi.LaunchTemplate{ImageID: awssim.ImageCustom}, "resources/"},
		"damaged user data": {awsapi.LaunchTemplate{UserData: []byte("\x1f\x8b\x08")}, ""},
		"computed taints":   {awsapi.LaunchTemplate{UserData: []byte(bootstrap + `--kubelet-extra-args "--register-with-taints=a=b:NoSchedule,$(more)"`)}, "taint/"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newSetUp()
			s.template = c.template
			before := s.findings(t)
			survey := s.resurvey(t, "g")
			list, err := survey.Tags()
			if err == nil {
				err = survey.Apply(t.Context(), list)
			}
			if err != nil || len(survey.TagDoubts()) == 0 {
				t.Fatalf("%s: %v, doubts %q", name, err, survey.TagDoubts())
			}
			for key, value := range s.sim.Group("g").Tags {
				if strings.HasPrefix(key, templates.TagPrefix+c.unknown) {
					t.Errorf("%s: wrote %s=%s", name, key, value)
				}
			}
			if after := s.resurvey(t, "").Check(t.Context(), s.CheckOptions).Findings; len(before) == 0 || len(after) != len(before) {
				t.Errorf("%s: findings went from %q to %v", name, before, after)
			}
		})
	}
}
