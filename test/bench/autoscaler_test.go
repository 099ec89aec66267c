//go:build e2e

package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asgprovider/asg-provider/test/kube"
	"github.com/asgprovider/asg-provider/test/process"
)

// Loops are timed after the first few, which fill the autoscaler's caches.
const warmUpLoops, timedLoops = 3, 15

var serverPath = flag.String("server", "", "the absolute path of the provider to measure")

// TestTheAutoscalersLoop times the real autoscaler's loop in a busy cluster at rest, by its
// own metric: with the in-tree provider in its process, and with ours on a socket.
func TestTheAutoscalersLoop(t *testing.T) {
	s := options{server: *serverPath}.start(sidecar, shape{groups: 20, nodes: 1000})
	defer s.stop()
	s.awaitTemplates()
	cluster := kube.Start(t, kube.Options{})
	s.fill(cluster)

	var r results
	for _, provider := range []struct{ name, flag, config string }{
		{"In-tree", "aws", s.aws.InTreeCloudConfig()},
		{"asg-provider", "externalgrpc", "address: " + s.address},
	} {
		t.Run(provider.name, func(t *testing.T) {
			address := process.FreeAddress(t)
			autoscaler := process.Start(t, s.prepare("").Env, os.Getenv("CLUSTER_AUTOSCALER"),
				"--cloud-provider="+provider.flag, "--cloud-config="+s.write(provider.flag+".conf", []byte(provider.config)), discoveryFlag,
				"--kubeconfig="+cluster.Kubeconfig, "--address="+address, "--leader-elect=false", "--scan-interval=2s")
			var metrics string
			var before float64
			for loop := 1; loop <= warmUpLoops+timedLoops; loop++ {
				autoscaler.WaitUntil(t, func() (err error) {
					if metrics, err = process.Get(address, "/metrics"); err == nil && loopMetric(metrics, "count") < float64(loop) {
						err = fmt.Errorf("loop %d has not ended", loop)
					}
					return err
				})
				total := loopMetric(metrics, "sum")
				if loop > warmUpLoops {
					r.add("The autoscaler's loop (ms)", provider.name, (total-before)*1e3)
				}
				before = total
				time.Sleep(1500 * time.Millisecond) // Scraping would slow the next loop.
			}
			// A loop that ends early, or finds no groups, would be quick for the wrong reason.
			failures := regexp.MustCompile(`(?m)^cluster_autoscaler_errors_total.* [^0].*$`).FindAllString(metrics, -1)
			if !strings.Contains(metrics, `function="findUnneeded"`) || len(failures) > 0 {
				t.Error("the autoscaler's loops did not run to their end:", failures)
			}
			groups := numberAfter(`cluster_autoscaler_node_groups_count\{node_group_type="autoscaled"\}`, metrics)
			nodes := numberAfter(`cluster_autoscaler_nodes_count\{state="ready"\}`, metrics)
			if int(groups) != s.shape.groups || int(nodes) != s.shape.nodes {
				t.Errorf("the autoscaler sees %v groups and %v ready nodes", groups, nodes)
			}
		})
	}
	r.print()
}

// loopMetric is zero until the first loop has ended.
func loopMetric(metrics, kind string) float64 {
	if name := "cluster_autoscaler_function_duration_seconds_" + kind + `{function="main"}`; strings.Contains(metrics, name) {
		return numberAfter(strings.NewReplacer("{", `\{`, "}", `\}`).Replace(name), metrics)
	}
	return 0
}

// fill registers a Node for each instance, with pods that keep it too busy to remove.
func (s *subject) fill(cluster *kube.Cluster) {
	size := corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("15Gi"), "pods": resource.MustParse("58")}
	owner := metav1.NewControllerRef(&metav1.ObjectMeta{Name: "web", UID: "web"}, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
	work := corev1.Container{Name: "web", Image: "web", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("300m")}}}
	var creating errgroup.Group
	creating.SetLimit(8)
	for _, nodes := range s.nodes {
		for _, node := range nodes {
			creating.Go(func() error {
				_, err := cluster.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{
					ObjectMeta: metav1.ObjectMeta{Name: node.GetName(), Labels: node.GetLabels()},
					Spec:       corev1.NodeSpec{ProviderID: node.GetProviderID()},
					Status: corev1.NodeStatus{Capacity: size, Allocatable: size, Conditions: []corev1.NodeCondition{
						{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(time.Now().Add(-time.Hour))},
					}},
				}, metav1.CreateOptions{})
				for i := 0; i < podsPerNode && err == nil; i++ {
					_, err = cluster.Client.CoreV1().Pods("default").Create(ctx, &corev1.Pod{
						ObjectMeta: metav1.ObjectMeta{GenerateName: "web-", OwnerReferences: []metav1.OwnerReference{*owner}},
						Spec:       corev1.PodSpec{NodeName: node.GetName(), Containers: []corev1.Container{work}},
					}, metav1.CreateOptions{})
				}
				return err
			})
		}
	}
	check(creating.Wait())
}
