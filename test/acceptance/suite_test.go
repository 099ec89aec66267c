package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/smithy-go/middleware"
	"github.com/google/go-cmp/cmp"

	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
)

// The tests here need no server, and so run on a simulated clock.

const (
	where         = "-account=" + awssim.Account + " -region=us-east-1 -subnets=subnet-a,subnet-b"
	measurements  = where + " -only=stale-reads,suspension,hidden-launch,retry-delay,batch-termination,launch-instances,unhealthy"
	withProfile   = " -policy=../../deploy/iam/full.json -role=" + awssim.Role + " -profile=" + prefix + "-node"
	standardQuota = "L-1216C47A"
)

// world is a simulated account in which others have things that must not be touched.
// The suite has exactly the permissions of its shipped policy.
type world struct {
	*awssim.Sim
	config          aws.Config
	bystanders      []*awsapi.Group
	theirTemplates  []string
	mostInstances   atomic.Int64
	beforeEveryCall func(action string) awssim.Fault
}

func newWorld() *world {
	w := &world{Sim: awssim.New()}
	w.config = simtest.Config(w.Sim)
	policy, err := os.ReadFile("../../deploy/iam/acceptance.json")
	if err = errors.Join(err, w.LimitCaller(policy)); err != nil {
		panic(err)
	}
	w.SetVCPUQuota(standardQuota, 64)
	w.AddSubnet(awsapi.Subnet{ID: "subnet-a", Zone: "us-east-1a"})
	w.AddSubnet(awsapi.Subnet{ID: "subnet-b", Zone: "us-east-1b"})
	w.AddInstanceType(awsapi.InstanceType{Name: "t3.nano", Arch: awsapi.ArchX86, VCPUs: 2, Cores: 1, MemoryMiB: 512, ENIs: 2, IPsPerENI: 2})
	w.AddImage(awsapi.Image{ID: "ami-minimal", Name: "al2023-ami-minimal-2023.9.20260601.0-kernel-6.1-x86_64", Arch: awsapi.ArchX86})
	for name, tags := range map[string]map[string]string{"workers": nil, prefix + "-untagged": nil, "only-tagged": {prefix: "yes"}} {
		simtest.Add(w.Sim, awssim.Group{Group: awsapi.Group{Name: name, Desired: 1, Tags: tags}}, awsapi.LaunchTemplate{})
	}
	w.bystanders, w.theirTemplates = w.Groups(), w.LaunchTemplateNames()
	w.Configure(func(s *awssim.Settings) {
		s.Intercept = func(action string) awssim.Fault {
			for running, most := int64(w.instances()), w.mostInstances.Load(); running > most && !w.mostInstances.CompareAndSwap(most, running); {
				most = w.mostInstances.Load()
			}
			if w.beforeEveryCall != nil {
				return w.beforeEveryCall(action)
			}
			return awssim.Fault{}
		}
	})
	return w
}

// instances counts those that the suite has started.
func (w *world) instances() (count int) {
	for _, group := range w.Groups() {
		count += len(group.Instances)
	}
	return count - len(w.bystanders)
}

func (w *world) run(ctx context.Context, line string) (exitCode int, output string) {
	var out strings.Builder
	return run(ctx, strings.Fields(line), &out, func(context.Context, string) (aws.Config, error) { return w.config, nil }), out.String()
}

func (w *world) expectUntouched(t *testing.T, output string) {
	t.Helper()
	if diff := cmp.Diff(w.bystanders, w.Groups()) + cmp.Diff(w.theirTemplates, w.LaunchTemplateNames()); diff != "" {
		t.Errorf("the account has changed:\n%s\n%s", diff, output)
	}
	if most := w.mostInstances.Load(); most > maxInstances {
		t.Errorf("%d instances ran at once", most)
	}
	if strings.Contains(output, awssim.Account) {
		t.Errorf("the output names the account:\n%s", output)
	}
}

func configure(change func(*awssim.Settings)) func(*world) {
	return func(w *world) { w.Configure(change) }
}

func lag(d time.Duration) func(*world) {
	return configure(func(s *awssim.Settings) { s.ReadLag = func() time.Duration { return d } })
}

// onCall does something to each of the suite's groups before each call of an action.
func onCall(action string, do func(w *world, group *awsapi.Group)) func(*world) {
	return func(w *world) {
		w.beforeEveryCall = func(called string) awssim.Fault {
			for _, group := range w.Groups() {
				if called == action && group.Tags[groupTag] != "" {
					do(w, group)
				}
			}
			return awssim.Fault{}
		}
	}
}

func TestEachReadingOfAWSIsReported(t *testing.T) {
	for want, change := range map[string]func(*world){
		"Broken: 0. Unfinished: 0.": func(*world) {},
		"by at most 11 s":           lag(12 * time.Second),
		"after AWS's decision":      configure(func(s *awssim.Settings) { s.ClockSkew, s.CreatedTiming.Decision = time.Hour, 24*time.Second }),
		"a replacement was launched: false; the unhealthy instance is InService": func(*world) {},
		"a replacement was launched: true": onCall("autoscaling:SetInstanceHealth", func(w *world, g *awsapi.Group) {
			if strings.HasSuffix(g.Name, "-unhealthy") {
				w.Edit(g.Name, func(g *awssim.Group) { g.Surge = 1 })
			}
		}),
		"it worked":                           func(*world) {},
		"it waited":                           configure(func(s *awssim.Settings) { s.WhileSuspended = awssim.TerminationWaits }),
		"process is suspended for group":      configure(func(s *awssim.Settings) { s.WhileSuspended = awssim.TerminationRefused }),
		"2 to 0; the repeat was accepted":     func(*world) {},
		"2 to 1; the repeat was refused":      configure(func(s *awssim.Settings) { s.CreatedTiming.Shutdown = awssim.AtOnce; s.Latency = time.Second }),
		"failed 8 s after the increase":       func(*world) {},
		"failed 60 s after the increase":      configure(func(s *awssim.Settings) { s.RaiseKeepsRetryDelay = true }),
		"it went from 0 to 1":                 configure(func(s *awssim.Settings) { s.LaunchAnswersEarly = true }),
		"it went from 0 to 0":                 configure(func(s *awssim.Settings) { s.LaunchRaises = awssim.RaisesNothing }),
		"started 1; desired capacity is 2":    configure(func(s *awssim.Settings) { s.LaunchIgnoresMax = true }),
		"Pending and Pending it was accepted": func(*world) {},
		"Pending and Pending it was refused":  configure(func(s *awssim.Settings) { s.NoBatchTerminate = true }),
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld()
				change(w)
				code, output := w.run(t.Context(), measurements)
				if code != 0 || !strings.Contains(output, want) {
					t.Errorf("exit %d:\n%s", code, output)
				}
				w.expectUntouched(t, output)
			})
		})
	}
}

func forgetTokens(w *world) {
	w.Configure(func(s *awssim.Settings) { s.LaunchIgnoresMax = true })
	forget := middleware.InitializeMiddlewareFunc("Forget", func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		if launch, is := in.Parameters.(*autoscaling.LaunchInstancesInput); is {
			launch.ClientToken = new(rand.Text())
		}
		return next.HandleInitialize(ctx, in)
	})
	w.config.APIOptions = append(w.config.APIOptions, func(stack *middleware.Stack) error { return stack.Initialize.Add(forget, middleware.Before) })
}

func TestABrokenAssumptionFailsTheRunAndNamesTheGuarantee(t *testing.T) {
	for name, c := range map[string]struct {
		breakIt func(*world)
		atStake string
	}{
		"stale-reads":   {lag(33 * time.Second), keepsNodes},
		"hidden-launch": {configure(func(s *awssim.Settings) { s.CreatedTiming.Launch = 28 * time.Second }), keepsNodes},
		"suspension": {onCall("autoscaling:SetDesiredCapacity", func(w *world, g *awsapi.Group) {
			w.Edit(g.Name, func(g *awssim.Group) { g.Suspended = nil })
		}), keepsNodes},
		"batch-termination": {onCall("autoscaling:TerminateInstanceInAutoScalingGroup", func(w *world, g *awsapi.Group) {
			w.Edit(g.Name, func(g *awssim.Group) { g.Desired-- })
		}), decrementOnce},
		"retry-delay": {onCall("autoscaling:SetDesiredCapacity", func(w *world, g *awsapi.Group) {
			w.Edit(g.Name, func(g *awssim.Group) { g.Suspended = []string{awsapi.ProcessLaunch} })
		}), seesFailures},
		"launch-instances": {forgetTokens, writesAddUp},
		"pass-role":        {configure(func(s *awssim.Settings) { s.LaunchNeedsPassRole = true }), launchesAtOnce},
		"unhealthy": {onCall("autoscaling:ResumeProcesses", func(w *world, g *awsapi.Group) {
			w.Edit(g.Name, func(g *awssim.Group) { g.Suspended = []string{awsapi.ProcessLaunch} })
		}), healsAfterFence},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld()
				c.breakIt(w)
				code, output := w.run(t.Context(), where+withProfile+" -only="+name)
				if code != 1 || !strings.Contains(output, "BROKEN     "+name) || !strings.Contains(output, "at stake: "+c.atStake) {
					t.Errorf("exit %d:\n%s", code, output)
				}
				w.expectUntouched(t, output)
				if name == "suspension" {
					expectDocumented(t, output)
				}
			})
		})
	}
}

// expectDocumented checks the docs' example of a report.
func expectDocumented(t *testing.T, output string) {
	page, err := os.ReadFile("../../docs/acceptance.md")
	_, example, _ := strings.Cut(string(page), "```text\n")
	if example, _, _ = strings.Cut(example, "```"); example == "" || !strings.Contains(output, example) {
		t.Errorf("docs/acceptance.md (%v) shows\n%s\nwhich is not in\n%s", err, example, output)
	}
}

func TestPassRoleHoldsIfTheLaunchWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		code, output := w.run(t.Context(), where+withProfile+" -only=pass-role")
		if code != 0 || !strings.Contains(output, "held       pass-role") || len(w.Denials()) > 0 {
			t.Errorf("exit %d, denied %v:\n%s", code, w.Denials(), output)
		}
		w.expectUntouched(t, output)
	})
}

// The bystanders use 6 vCPUs.
func TestTheRunFitsTheQuota(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*world)
		code   int
		most   int64
		want   string
	}{
		"a new account's": {func(w *world) { w.SetVCPUQuota(standardQuota, 6+5) }, 0, 2, "at most 2 t3.nano"},
		"too small":       {func(w *world) { w.SetVCPUQuota(standardQuota, 6+3) }, 1, 0, "nothing was created: suspension needs 4 vCPUs, and the On-Demand quota L-1216C47A has 3 of 9 free"},
		"unknown": {func(w *world) {
			w.beforeEveryCall = func(action string) awssim.Fault {
				if action == "servicequotas:GetServiceQuota" {
					return awssim.Fault{Before: simtest.Denied()}
				}
				return awssim.Fault{}
			}
		}, 0, 2, "a new account's is assumed"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld()
				c.change(w)
				code, output := w.run(t.Context(), measurements)
				created := w.Calls()["ec2:CreateLaunchTemplate"] > 0
				if code != c.code || created != (code == 0) || w.mostInstances.Load() != c.most || !strings.Contains(output, c.want) {
					t.Errorf("exit %d, with %d instances at once:\n%s", code, w.mostInstances.Load(), output)
				}
				w.expectUntouched(t, output)
			})
		})
	}
}

func TestTheSuitesPolicyChangesNothingOfOthers(t *testing.T) {
	w := newWorld()
	a, err := openAccount(t.Context(), w.config, awssim.Account)
	if err != nil {
		t.Fatal(err)
	}
	for what, err := range map[string]error{
		"resizing a group":           a.SetDesired(t.Context(), "workers", 0),
		"tagging a group":            a.PutTags(t.Context(), "workers", map[string]string{prefix: "x"}),
		"ending an instance":         a.Terminate(t.Context(), "workers", []string{w.Group("workers").Instances[0].ID}, true),
		"deleting a group":           a.deleteGroup(t.Context(), "only-tagged"),
		"changing a launch template": a.breakTemplate(t.Context(), "workers"),
		"deleting a launch template": a.deleteTemplate(t.Context(), "workers"),
	} {
		if awsapi.KindOf(err) != awsapi.Denied {
			t.Errorf("%s: got %v, want a denial", what, err)
		}
	}
	w.expectUntouched(t, "")
}

func TestEachGuaranteeIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/guarantees.md")
	for _, guarantee := range []string{keepsNodes, decrementOnce, writesAddUp, killable} {
		if !strings.Contains(string(page), guarantee) {
			t.Errorf("docs/guarantees.md lacks %q (%v)", guarantee, err)
		}
	}
}

// The first calls, which create things, are each tried; later ones are sampled.
func moments() []int64 { return []int64{6, 7, 8, 9, 10, 11, 12, 14, 15, 20, 30, 45, 70, 100, 140, 190} }

func TestAnInterruptedRunLeavesNothing(t *testing.T) {
	for _, moment := range moments() {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld()
			w.Configure(func(s *awssim.Settings) { s.Latency = 200 * time.Millisecond })
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			var calls atomic.Int64
			w.beforeEveryCall = func(string) awssim.Fault {
				if calls.Add(1) == moment {
					interrupt()
				}
				return awssim.Fault{}
			}
			code, output := w.run(ctx, measurements)
			if code != 1 || !strings.Contains(output, "Nothing is left.") {
				t.Errorf("interrupted at call %d: exit %d:\n%s", moment, code, output)
			}
			w.expectUntouched(t, output)
		})
	}
}

func TestAnOutageWithLostRepliesLeavesNothing(t *testing.T) {
	for _, moment := range moments() {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld()
			var calls atomic.Int64
			w.beforeEveryCall = func(string) awssim.Fault {
				if call := calls.Add(1); call >= moment && call < moment+40 {
					return awssim.Fault{After: awssim.Unavailable()}
				}
				return awssim.Fault{}
			}
			_, output := w.run(t.Context(), measurements)
			w.expectUntouched(t, output)
		})
	}
}

func TestCleanRemovesWhatARunCouldNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		w.beforeEveryCall = func(action string) awssim.Fault {
			if action == "autoscaling:DeleteAutoScalingGroup" {
				return awssim.Fault{Before: simtest.Denied()}
			}
			return awssim.Fault{}
		}
		if code, output := w.run(t.Context(), measurements); code != 1 || !strings.Contains(output, "run make clean-aws") || w.instances() == 0 {
			t.Fatalf("exit %d with %d instances:\n%s", code, w.instances(), output)
		}
		w.beforeEveryCall = nil
		if _, output := w.run(t.Context(), where+" -clean -run="+prefix+"-another"); w.instances() == 0 {
			t.Errorf("cleaning another run removed this one:\n%s", output)
		}
		code, output := w.run(t.Context(), "-clean -region=US-East-1 -account=1234-5678-9012")
		if code != 0 {
			t.Errorf("exit %d:\n%s", code, output)
		}
		w.expectUntouched(t, output)
	})
}

func TestNothingIsWrittenUnlessAllIsInOrder(t *testing.T) {
	for line, want := range map[string]string{
		"":                                      "set ACCOUNT",
		"-clean -region=us-east-1":              "set ACCOUNT",
		"-account=" + awssim.Account:            "set REGION",
		where + " -subnets=":                    "set SUBNETS",
		where + " -account=210987654321":        "another account",
		where + " -clean -account=210987654321": "another account",
		where + " -type=p5.48xlarge":            "t3.nano or t3.micro",
		where + " -only=kil":                    "stale-reads, kill",
		where + " -only=pass-role":              "needs both ROLE and INSTANCE_PROFILE",
		where + " -profile=node":                "needs both ROLE and INSTANCE_PROFILE",
		where + " -server=./absent":             "run make build",
		measurements + " -subnets=subnet-z":     "no subnet subnet-z",
		measurements + " -policy=../../deploy/iam/full.json -role=" + awssim.Role + "2": "cannot assume ROLE",
	} {
		w := newWorld()
		code, output := w.run(t.Context(), line)
		if code != 1 || !strings.Contains(output, want) {
			t.Errorf("%q: exit %d, %s", line, code, output)
		}
		for action := range w.Calls() {
			if !strings.HasPrefix(action, "sts:") && !strings.Contains(action, ":Describe") && !strings.Contains(action, ":Get") {
				t.Errorf("%q called %s", line, action)
			}
		}
		w.expectUntouched(t, output)
	}
}

func TestTheServersSessionIsLimitedToThePolicyAndTheRun(t *testing.T) {
	const own = prefix + "-own"
	w := newWorld()
	o, _ := parseOptions(strings.Fields(measurements + " -policy=../../deploy/iam/full.json -role=" + awssim.Role))
	a, err := openAccount(t.Context(), w.config, awssim.Account)
	if err != nil {
		t.Fatal(err)
	}
	s, err := prepare(t.Context(), o, a, nil)
	if err == nil {
		err = s.create(t.Context(), own, 1, "")
	}
	if err != nil {
		t.Fatal(err)
	}
	session := s.session
	got := []awsapi.ErrorKind{
		awsapi.KindOf(session.SetDesired(t.Context(), own, 0)),
		awsapi.KindOf(session.PutTags(t.Context(), own, map[string]string{scale.FenceTag: "x"})),
		awsapi.KindOf(session.PutTags(t.Context(), own, map[string]string{"team": "x"})),
		awsapi.KindOf(session.SetDesired(t.Context(), "workers", 0)),
	}
	if want := []awsapi.ErrorKind{awsapi.OK, awsapi.OK, awsapi.Denied, awsapi.Denied}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
