package inspect_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/yaml"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/cluster"
	"github.com/asgprovider/asg-provider/internal/cluster/clustertest"
	"github.com/asgprovider/asg-provider/internal/inspect"
)

func decoded[T any](text string, args ...any) *T {
	object := new(T)
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, text, args...), object); err != nil {
		panic(err)
	}
	return object
}

func podWithVolume(volume string) *corev1.Pod {
	return decoded[corev1.Pod]("{kind: Pod, metadata: {namespace: shop, name: db-0, uid: one}, spec: {containers: [{name: db}], volumes: [{name: data, %s}]}}", volume)
}

func replica(name, owner, cpu string) *corev1.Pod {
	return decoded[corev1.Pod]("{metadata: {namespace: shop, name: %s, ownerReferences: [{kind: %s, name: web, controller: true}]}, "+
		"spec: {containers: [{name: web, resources: {requests: {cpu: %s}}}]}}", name, owner, cpu)
}

// shop is a cluster with a volume in us-east-1c, and a default class for us-east-1b.
func shop(objects ...clustertest.Object) *clustertest.Server {
	server := clustertest.New()
	server.Put(
		decoded[corev1.PersistentVolumeClaim]("{metadata: {namespace: shop, name: db-0-data}, spec: {volumeName: pv}}"),
		decoded[corev1.PersistentVolumeClaim]("{metadata: {namespace: shop, name: unbound}}"),
		decoded[corev1.PersistentVolume]("{metadata: {name: pv, labels: {topology.kubernetes.io/zone: us-east-1c}}}"),
		decoded[storagev1.StorageClass]("{metadata: {name: gp3, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}, "+
			"allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [us-east-1b]}]}]}"),
	)
	server.Put(objects...)
	return server
}

type podReader func(context.Context, *cluster.Client) (*inspect.Manifests, error)

// explainLive tries a cluster's pods on an m5.large in us-east-1a.
func explainLive(t *testing.T, server *clustertest.Server, read podReader) (text string) {
	synctest.Test(t, func(t *testing.T) {
		s := newSetUp()
		s.template = awsapi.LaunchTemplate{}
		pods, err := read(t.Context(), server.Client())
		if err != nil {
			text = err.Error()
			return
		}
		var out strings.Builder
		s.survey(t, "").Fit(t.Context(), pods).WriteText(&out)
		text = strings.Join(strings.Fields(out.String()), " ")
	})
	return text
}

func byName(name string) podReader {
	return func(ctx context.Context, client *cluster.Client) (*inspect.Manifests, error) {
		return inspect.ReadPod(ctx, client, "shop", name)
	}
}

// piped reads a pod as kubectl get pod prints it.
func piped(pod *corev1.Pod) podReader {
	return func(ctx context.Context, client *cluster.Client) (*inspect.Manifests, error) {
		text, _ := json.Marshal(pod)
		pods, err := inspect.ReadManifests(strings.NewReader(string(text)))
		if err == nil {
			pods.AddStorageFrom(ctx, client)
		}
		return pods, err
	}
}

func TestAPodOfTheClusterComesWithItsVolumes(t *testing.T) {
	const elsewhere = "g no - - volume pv of claim db-0-data needs topology.kubernetes.io/zone In [us-east-1c]"
	for _, c := range []struct{ volume, forbidden, want string }{
		{"persistentVolumeClaim: {claimName: db-0-data}", "", elsewhere},
		{"persistentVolumeClaim: {claimName: unbound}", "", "g no - - storage class gp3 of claim unbound needs"},
		{"persistentVolumeClaim: {claimName: typo}", "", "g no - - claim typo does not exist"},
		{"ephemeral: {volumeClaimTemplate: {spec: {}}}", "", elsewhere},
		{"emptyDir: {}", "persistentvolumeclaims", "g yes 29 0.0960 limited by pods"},
		{"persistentVolumeClaim: {claimName: db-0-data}", "persistentvolumes", "g yes, but 29 0.0960 limited by pods; the zone of its volume is unknown"},
		{"persistentVolumeClaim: {claimName: db-0-data}", "persistentvolumes", "Note: cannot read the pods' volumes: persistentvolumes \"pv\" is forbidden"},
		{"persistentVolumeClaim: {claimName: db-0-data}", "daemonsets", elsewhere},
	} {
		pod := podWithVolume(c.volume)
		for how, read := range map[string]podReader{"pending": inspect.ReadPendingPods, "by name": byName("db-0"), "piped": piped(pod)} {
			server := shop(pod)
			server.Forbid(c.forbidden)
			if got := explainLive(t, server, read); !strings.Contains(got, c.want) {
				t.Errorf("%s, %s:\ngot  %s\nwant %s", c.volume, how, got, c.want)
			}
		}
	}
}

func TestAPodFromAnotherClusterGetsNoneOfThisOnesVolumes(t *testing.T) {
	ours := podWithVolume("persistentVolumeClaim: {claimName: db-0-data}")
	theirs := ours.DeepCopy()
	theirs.UID = "two"
	if got := explainLive(t, shop(ours), piped(theirs)); !strings.Contains(got, "g yes, but") {
		t.Error(got)
	}
}

func TestPendingPodsThatAreAlikeShareOneAnswer(t *testing.T) {
	running := replica("running", "ReplicaSet", "1")
	running.Spec.NodeName = "one"
	server := shop(running, replica("agent", "DaemonSet", "1"), replica("large", "ReplicaSet", "1500m"),
		decoded[appsv1.DaemonSet]("{metadata: {namespace: system, name: logs}, spec: {template: {spec: {containers: [{name: logs, resources: {limits: {cpu: 500m}}}]}}}}"))
	for i := range 300 {
		server.Put(replica(fmt.Sprint("web-", i), "ReplicaSet", "500m"))
	}
	const heading = " GROUP FITS PER NODE PRICE/H WHY "
	want := "Pod/large in shop requests 1500m cpu" + heading + "g no - - needs 1500m cpu, node has 1430m after DaemonSets " +
		"Pod/web-0 in shop, like 299 more, requests 500m cpu" + heading + "g yes 2 0.0960 limited by cpu " +
		"Note: room was left for DaemonSet/logs in system"
	if got := explainLive(t, server, inspect.ReadPendingPods); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestWhatCannotBeExplainedIsSaid(t *testing.T) {
	crowded, closed := shop(), shop()
	for i := range 60 {
		crowded.Put(replica(fmt.Sprint("web-", i), "ReplicaSet", fmt.Sprint(i+1, "m")))
	}
	closed.Forbid("pods")
	for want, got := range map[string]string{
		"No pod is pending.":               explainLive(t, shop(), inspect.ReadPendingPods),
		"10 more pods are Pending":         explainLive(t, crowded, inspect.ReadPendingPods),
		"cannot list the Pending pods":     explainLive(t, closed, inspect.ReadPendingPods),
		"no pod web in the namespace shop": explainLive(t, shop(), byName("web")),
		"belongs to a DaemonSet":           explainLive(t, shop(replica("agent", "DaemonSet", "1")), byName("agent")),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in: %s", want, got)
		}
	}
}
