//go:build e2e

// Package e2e_test runs the unchanged Cluster Autoscaler, a real control plane
// and the real provider against a simulated AWS. Run it with `make e2e`.
package e2e_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/test/chart"
	"github.com/asgprovider/asg-provider/test/kube"
	"github.com/asgprovider/asg-provider/test/process"
)

// stack is everything that one scenario runs. The provider and the autoscaler
// get the arguments that the chart renders, and the autoscaler only its RBAC.
type stack struct {
	*testing.T
	cluster *kube.Cluster
	sim     *awssim.Sim
	aws     *awssim.Server
	binary  string
	local   chart.Local
	// editAutoscalerArgs, if set before start, has the last word on the command line.
	editAutoscalerArgs func([]string) []string
	// editNode, if set before start, changes each Node before it registers.
	editNode func(*corev1.Node)
	// joins, if set before start, says which instances become Nodes.
	joins func(awsapi.Instance) bool

	// beforeAutoscaler, if set before start, runs once the Nodes are being registered.
	beforeAutoscaler func()
	// podIsReady, if set before start, says whether a workload's pod becomes ready on its node.
	podIsReady func(*corev1.Pod) bool

	// providerKubeconfig has only the rights that the chart gives the provider.
	providerKubeconfig   string
	controllers          *controllers
	workloads            []*workload
	provider, autoscaler *process.Process
}

// newStack makes its test parallel, so call it first, and once for each test or
// subtest. A test that only holds subtests calls t.Parallel itself.
func newStack(t *testing.T) *stack { return newLongStack(t, 0) }

// newLongStack is newStack for a scenario that takes minutes. The longest start first.
func newLongStack(t *testing.T, takes time.Duration) *stack {
	t.Parallel()
	awaitTurn(t, takes)
	s := &stack{T: t, cluster: startCluster(t), sim: awssim.New(), binary: providerBinary}
	s.sim.Configure(func(settings *awssim.Settings) { settings.Latency = 100 * time.Millisecond })
	var err error
	s.aws, err = s.sim.Listen()
	s.ok(err)
	t.Cleanup(func() { s.aws.Close() })
	return s
}

func (s *stack) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// addGroup adds an empty AL2023 group whose label and taint are in its user
// data alone.
func (s *stack) addGroup(group awssim.Group, instanceType string) {
	if group.Tags == nil {
		group.Tags = map[string]string{}
	}
	group.Tags["k8s.io/cluster-autoscaler/my-cluster"] = "owned"
	simtest.Add(s.sim, group, awsapi.LaunchTemplate{
		InstanceType: instanceType, UserData: awssim.NodeConfig("--node-labels=workload=batch", "--register-with-taints=workload=batch:NoSchedule"),
	})
}

// start installs the chart with the given values, and runs what it describes.
func (s *stack) start(values ...string) {
	m := chart.Render(s.T, append(releaseValues(), values...)...)
	objects := filepath.Join(s.TempDir(), "objects.json")
	s.ok(os.WriteFile(objects, m.BuiltIn(s.T), 0o600))
	chart.Run(s.T, "kubectl", "--kubeconfig="+s.cluster.Kubeconfig, "--cache-dir="+s.TempDir(), "apply", "--filename="+objects)
	s.local = m.Localize(s.T)
	s.providerKubeconfig = s.cluster.ServiceAccountKubeconfig(s, "kube-system", m.Provider(s.T).Pod.Spec.ServiceAccountName)
	s.startProvider()
	s.runKubelets()
	if s.beforeAutoscaler != nil {
		s.beforeAutoscaler()
	}
	s.provider.WaitUntil(s, s.everyPodWasTried)
	kubeconfig := s.cluster.ServiceAccountKubeconfig(s, "kube-system", m.Autoscaler(s.T).Pod.Spec.ServiceAccountName)
	args := slices.Concat(s.local.AutoscalerArgs, []string{"--kubeconfig=" + kubeconfig, "--address=" + process.FreeAddress(s), "--v=1"})
	if s.editAutoscalerArgs != nil {
		args = s.editAutoscalerArgs(args)
	}
	s.autoscaler = process.Start(s, s.aws.Environ(), os.Getenv(autoscalerVariable), args...)
	s.until("the autoscaler's first loop", func() bool { return s.rpcs("Refresh") > 0 })
}

// everyPodWasTried holds the autoscaler back until its first loop will see all of
// the waiting pods. It overlooks those that the scheduler has yet to turn down.
func (s *stack) everyPodWasTried() error {
	pods, err := s.cluster.Client.CoreV1().Pods("default").List(s.Context(), metav1.ListOptions{})
	s.ok(err)
	for _, pod := range pods.Items {
		if len(pod.Status.Conditions) == 0 {
			return fmt.Errorf("the scheduler has not tried %s", pod.Name)
		}
	}
	return nil
}

func (s *stack) startProvider() {
	s.provider = process.Start(s, s.aws.Environ(), s.binary, append(slices.Clip(s.local.ProviderArgs), "--kubeconfig="+s.providerKubeconfig)...)
	s.provider.WaitForPage(s, s.local.MetricsAddress, "/readyz")
}

// until returns how long the wait was.
func (s *stack) until(what string, done func() bool) time.Duration {
	s.Helper()
	start := time.Now()
	s.autoscaler.WaitUntil(s, func() error {
		if !done() {
			time.Sleep(150 * time.Millisecond) // Many scenarios poll at once.
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
	return time.Since(start).Round(100 * time.Millisecond)
}

// await is until, for waits of up to a quarter of an hour.
func (s *stack) await(what string, done func() bool) time.Duration {
	s.Helper()
	start := time.Now()
	for ; !done(); time.Sleep(time.Second) {
		if time.Since(start) > 15*time.Minute {
			s.Fatalf("gave up waiting for %s", what)
		}
	}
	return time.Since(start).Round(time.Second)
}

// every calls work so often, until the test ends.
func (s *stack) every(pause time.Duration, work func(context.Context) error) {
	var running sync.WaitGroup
	s.Cleanup(running.Wait)
	running.Go(func() {
		for ctx := s.Context(); ctx.Err() == nil; {
			if err := work(ctx); err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) {
				s.Error(err)
			}
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
	})
}

// rpcs counts the provider's answers to a method, whatever their code.
func (s *stack) rpcs(method string) (count int) {
	metrics, err := process.Get(s.local.MetricsAddress, "/metrics")
	s.ok(err)
	for _, match := range regexp.MustCompile(`grpc_requests_total\{code="\w+",method="`+method+`"\} (\d+)`).FindAllStringSubmatch(metrics, -1) {
		n, _ := strconv.Atoi(match[1])
		count += n
	}
	return count
}

// moreLoops gives the autoscaler the chance to do something further.
func (s *stack) moreLoops() {
	seen := s.rpcs("Refresh")
	s.until("two more loops", func() bool { return s.rpcs("Refresh") > seen+2 })
}

func (s *stack) desired(group string) int { return s.sim.Group(group).Desired }

func batchPod(memory string) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta: metav1.TypeMeta{Kind: "Pod", APIVersion: "v1"}, ObjectMeta: metav1.ObjectMeta{GenerateName: "work-"},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{"workload": "batch"},
			Tolerations:  []corev1.Toleration{{Key: "workload", Value: "batch", Effect: corev1.TaintEffectNoSchedule}},
			Containers: []corev1.Container{{Name: "work", Image: "work", Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse(memory)},
			}}},
		},
	}
}

func (s *stack) create(count int, pod *corev1.Pod) {
	for range count {
		_, err := s.cluster.Client.CoreV1().Pods("default").Create(s.Context(), pod, metav1.CreateOptions{})
		s.ok(err)
	}
}

func (s *stack) deletePods() {
	s.ok(s.cluster.Client.CoreV1().Pods("default").DeleteCollection(s.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
}

// placed lists the pods that the scheduler has bound.
func (s *stack) placed() []corev1.Pod {
	pods, err := s.cluster.Client.CoreV1().Pods("default").List(s.Context(), metav1.ListOptions{})
	s.ok(err)
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
}

func (s *stack) untilPlaced(count int) time.Duration {
	s.Helper()
	return s.until(fmt.Sprint(count, " placed pods"), func() bool { return len(s.placed()) == count })
}

func (s *stack) expect(what string, got, want any) {
	s.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.Errorf("%s: got %v, want %v", what, got, want)
	}
}
