package main

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/cluster/clustertest"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/move/movetest"
	"github.com/asgprovider/asg-provider/internal/outdated"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
)

// scenes bring a server to the states whose status the docs show.
var scenes = map[string]func(*servertest.World){
	"trouble":  troubleScene,
	"shortage": shortageScene,
	"move":     moveScene,
	"rollout":  rolloutScene,
}

// loop runs the autoscaler's loop, with a Node for each instance of the named groups.
func loop(w *servertest.World, d time.Duration, joined ...string) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Second) {
		w.OK(w.BeginLoop())
		for _, group := range joined {
			for _, instance := range w.Instances(group) {
				w.GroupOf(instance.GetId())
			}
		}
	}
}

func troubleScene(w *servertest.World) {
	w.Add(awsapi.Group{Name: "batch"})
	w.Add(awsapi.Group{Name: "general", Desired: 3, Max: 3})
	w.Start()
	loop(w, 2*time.Minute, "general")
	w.OK(w.Increase("batch", 1))
	loop(w, 8*time.Minute, "general")
}

func shortageScene(w *servertest.World) {
	w.Add(awsapi.Group{Name: "on-demand"})
	w.Add(awsapi.Group{Name: "spot-2", Desired: 8, Mixed: simtest.Spot("m5.large")})
	w.AddLive(awssim.Group{Group: awsapi.Group{Name: "spot-1", Mixed: simtest.Spot("m5.large")}, FailWith: awssim.NoSpotCapacity})
	w.Start()
	loop(w, 2*time.Minute, "spot-2")
	w.OK(w.Increase("spot-1", 2))
	loop(w, 20*time.Second, "spot-2")
	_, slots := w.Members("spot-1")
	w.OK(w.Delete("spot-1", slots...))
	w.OK(w.Increase("on-demand", 2))
	loop(w, 90*time.Second, "spot-2", "on-demand")
}

func moveScene(w *servertest.World) {
	c := movetest.New(w)
	c.AddGroup(awsapi.Group{Name: "on-demand", Desired: 8, Tags: map[string]string{move.Tag: "^spot-"}}, "m5.xlarge")
	c.AddGroup(awsapi.Group{Name: "spot-1", Mixed: simtest.Spot("m5.xlarge")}, "m5.xlarge")
	c.Deploy(movetest.Workload{Name: "report", Replicas: 1, Stays: true, Edit: func(pod *corev1.Pod) {
		pod.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
	}})
	c.Deploy(movetest.Workload{Name: "web", Replicas: 55, MaxUnavailable: new(5)})
	c.Start()
	c.RunFor(2 * time.Minute)
}

func rolloutScene(w *servertest.World) {
	c := movetest.New(w)
	c.AddGroup(awsapi.Group{Name: "workers", Desired: 8, Tags: map[string]string{outdated.ReplaceTag: "true"}}, "m5.xlarge")
	c.Deploy(movetest.Workload{Name: "web", Replicas: 56, MaxUnavailable: new(5)})
	version := c.Sim.AddVersion("workers", awsapi.LaunchTemplate{InstanceType: "m5.xlarge"})
	c.Sim.Edit("workers", func(g *awssim.Group) { g.Template = version })
	c.Start()
	c.RunFor(2 * time.Minute)
}

func decoded[T any](text string) *T {
	object := new(T)
	must(0, yaml.UnmarshalStrict([]byte(text), object))
	return object
}

// demoCluster has a Pending pod whose volume is in another zone than its group.
func demoCluster() *clustertest.Server {
	server := clustertest.New()
	server.Put(
		decoded[corev1.Pod](`
metadata: {namespace: shop, name: db-0}
spec:
  containers: [{name: db, resources: {requests: {cpu: 3, memory: 8Gi}}}]
  tolerations: [{key: workload, operator: Exists}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]`),
		decoded[corev1.PersistentVolumeClaim]("{metadata: {namespace: shop, name: data}, spec: {volumeName: pv-1}}"),
		decoded[corev1.PersistentVolume]("{metadata: {name: pv-1, labels: {topology.kubernetes.io/zone: us-east-1b}}}"),
		decoded[appsv1.DaemonSet](`
metadata: {namespace: kube-system, name: aws-node}
spec: {template: {spec: {containers: [{name: cni, resources: {requests: {cpu: 50m}}}], tolerations: [{operator: Exists}]}}}`),
	)
	return server
}
