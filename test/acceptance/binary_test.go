//go:build interop && linux

package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/test/process"
)

// The tests here run the built suite and server on the real clock, on loopback.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// binaries is the built suite, and the flags that tell it where the rest is.
type binaries struct{ suite, flags string }

// start runs the suite with an environment that leads nowhere but to the endpoint.
func (b binaries) start(t *testing.T, endpoint *awssim.Server, line string) (*exec.Cmd, *strings.Builder) {
	var output strings.Builder
	command := process.Command(t.Context(), b.suite, strings.Fields(b.flags+" "+line)...)
	command.Env = append(endpoint.Environ(), "HTTPS_PROXY=http://127.0.0.1:9", "HOME="+t.TempDir())
	command.Stdout, command.Stderr = &output, &output
	// Ctrl-C reaches a whole process group: the suite and its servers.
	command.SysProcAttr.Setpgid = true
	must(0, command.Start())
	return command, &output
}

func listen(t *testing.T, w *world) *awssim.Server {
	endpoint := must(w.Listen())
	t.Cleanup(func() { endpoint.Close() })
	return endpoint
}

func TestBinary(t *testing.T) {
	b := binaries{filepath.Join(t.TempDir(), "acceptance"), "-policy=../../deploy/iam/full.json -server=" + process.BuildProvider(t)}
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", b.suite, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	// These mostly wait, so they run at once however few processors there are.
	var all sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"simulator": b.testSimulator(withProfile), "own credentials": b.testSimulator(""), "unfenced": b.testUnfenced, "moto": b.testMoto,
		"interrupt": b.testSignal(syscall.SIGINT), "kill": b.testSignal(syscall.SIGKILL),
	} {
		all.Go(func() { t.Run(name, test) })
	}
	all.Wait()
}

// testSimulator is the simulator's contract, at AWS's recorded pace.
func (b binaries) testSimulator(flags string) func(*testing.T) {
	return func(t *testing.T) {
		w := newWorld()
		command, output := b.start(t, listen(t, w), where+flags)
		if err := command.Wait(); err != nil {
			t.Error(err)
		}
		t.Log("\n" + output.String())
		w.expectUntouched(t, output.String())
		if denied := w.Denials(); len(denied) > 0 {
			t.Errorf("the policies lack %v", denied)
		}
		// Only a repeated termination, which the suite makes on purpose, may cost a node.
		for _, victim := range w.Victims() {
			if !strings.HasSuffix(victim.Group, "-suspension") {
				t.Errorf("AWS chose to end %+v", victim)
			}
		}
	}
}

// testUnfenced shows that a policy which lacks something fails the run.
func (b binaries) testUnfenced(t *testing.T) {
	w, policy := newWorld(), filepath.Join(t.TempDir(), "policy.json")
	full := string(must(os.ReadFile("../../deploy/iam/full.json")))
	must(0, os.WriteFile(policy, []byte(strings.ReplaceAll(full, ":SuspendProcesses", ":Other")), 0o600))
	command, output := b.start(t, listen(t, w), where+" -only=fence -role="+awssim.Role+" -policy="+policy)
	if err := command.Wait(); err == nil || !strings.Contains(output.String(), "at stake: "+keepsNodes) {
		t.Errorf("%v:\n%s", err, output)
	}
	w.expectUntouched(t, output.String())
}

// testSignal stops a run while a server has a fence up.
func (b binaries) testSignal(signal syscall.Signal) func(*testing.T) {
	return func(t *testing.T) {
		w := newWorld()
		endpoint := listen(t, w)
		command, output := b.start(t, endpoint, where)
		for start := time.Now(); !slices.ContainsFunc(w.Groups(), func(g *awsapi.Group) bool { return fenceIsUp(g) && len(g.Instances) > 0 }); time.Sleep(time.Second) {
			if time.Since(start) > patience {
				t.Fatal("no fence went up")
			}
		}
		// An impatient user sends it twice.
		for range 2 {
			_ = syscall.Kill(-command.Process.Pid, signal) // After SIGKILL there may be nobody left.
			time.Sleep(time.Second)
		}
		if command.Wait() == nil {
			t.Errorf("the run passed:\n%s", output)
		}
		if signal == syscall.SIGKILL {
			if w.instances() == 0 {
				t.Error("the killed run left nothing to clean")
			}
			if command, output = b.start(t, endpoint, where+" -clean"); command.Wait() != nil {
				t.Errorf("cleaning failed:\n%s", output)
			}
		}
		w.expectUntouched(t, output.String())
	}
}

// testMoto runs what moto can: it fails no launch, and lacks LaunchInstances and
// batches. It stores a suspension and ignores it, which the suite must notice.
func (b binaries) testMoto(t *testing.T) {
	address := process.FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	moto := &awssim.Server{URL: "http://" + address}
	process.Start(t, moto.Environ(), "moto_server", "-H", host, "-p", port).WaitForPage(t, address, "/moto-api/")
	machines := ec2.NewFromConfig(moto.Config())
	subnet := must(machines.DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{})).Subnets[0].SubnetId

	command, output := b.start(t, moto, where+" -subnets="+*subnet+" -role="+awssim.Role+" -only=stale-reads,from-zero,hidden-launch,suspension")
	_ = command.Wait() // The report says more than the exit code.
	t.Log("\n" + output.String())
	for _, want := range []string{"BROKEN     suspension", "Held: 4. Noted: 0. Broken: 1. Unfinished: 0.", "Nothing is left."} {
		if !strings.Contains(output.String(), want) {
			t.Errorf("the report lacks %q", want)
		}
	}
	groups := must(autoscaling.NewFromConfig(moto.Config()).DescribeAutoScalingGroups(t.Context(), &autoscaling.DescribeAutoScalingGroupsInput{})).AutoScalingGroups
	templates := must(machines.DescribeLaunchTemplates(t.Context(), &ec2.DescribeLaunchTemplatesInput{})).LaunchTemplates
	if len(groups)+len(templates) > 0 {
		t.Errorf("%d groups and %d launch templates are left", len(groups), len(templates))
	}
}
