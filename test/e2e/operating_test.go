//go:build e2e

package e2e_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
)

func (s *stack) expectMatch(what string, text []byte, pattern string) {
	s.Helper()
	if !regexp.MustCompile(pattern).Match(text) {
		s.Errorf("%s: no %s in:\n%s", what, pattern, text)
	}
}

func TestOneCommandExplainsAPodWhoseVolumeIsInAnotherZone(t *testing.T) {
	s := newStack(t)
	s.addGroup(named("zone-a"), "m5.xlarge")
	s.addGroup(awssim.Group{Group: awsapi.Group{Name: "zone-c", Zones: []string{"us-east-1c"}}}, "m5.xlarge")
	s.sim.Edit("zone-c", func(g *awssim.Group) { g.Max = 0 })

	pod := s.podWithEBSVolume()
	pod.Name = "db-0"
	volumes := s.cluster.Client.CoreV1().PersistentVolumes()
	volume, err := volumes.Get(t.Context(), "data", metav1.GetOptions{})
	s.ok(err)
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{"us-east-1c"}}},
	}}}}
	_, err = volumes.Update(t.Context(), volume, metav1.UpdateOptions{})
	s.ok(err)
	labels := map[string]string{"app": "logs"}
	_, err = s.cluster.Client.AppsV1().DaemonSets("default").Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "logs"},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: batchPod("4Gi").Spec},
		},
	}, metav1.CreateOptions{})
	s.ok(err)
	s.create(1, pod)
	s.start()
	verdict := s.untilRefused()
	s.expect("the autoscaler blames the volume in: "+verdict, strings.Contains(strings.ToLower(verdict), "volume"), true)

	live, err := s.cluster.Client.CoreV1().Pods("default").Get(t.Context(), pod.Name, metav1.GetOptions{})
	s.ok(err)
	live.TypeMeta = pod.TypeMeta
	piped, err := json.Marshal(live)
	s.ok(err)
	asTheProvider := "--kubeconfig=" + s.cluster.ServiceAccountKubeconfig(t, "kube-system", "asg-provider")
	for _, flag := range []string{"--pending", "--pod=default/db-0", "--pod=-"} {
		answer := s.kubectlExec(piped, "explain", flag, asTheProvider)
		t.Logf("explain %s\n%s", flag, answer)
		s.expectMatch(flag, answer, `\nzone-a +no .* volume data of claim data needs topology.kubernetes.io/zone In \[us-east-1c\], node has "us-east-1a"\n`)
		// Seven would fit, but for the DaemonSet.
		s.expectMatch(flag, answer, `\nzone-c +yes, but +5 +0.1920 .*cannot grow past 0\n`)
	}
}

func TestStatusShowsANodeThatNeverJoins(t *testing.T) {
	s := newStack(t)
	s.addGroup(awssim.Group{Group: awsapi.Group{Name: "workers", Desired: 2}}, "m5.xlarge")
	healthy := s.sim.Group("workers").Instances
	s.joins = func(instance awsapi.Instance) bool {
		return instance.ID == healthy[0].ID || instance.ID == healthy[1].ID
	}
	s.create(3, batchPod("10Gi"))
	s.start()
	s.until("the status to show an instance with no Node", func() bool { return len(s.status().Groups[0].WithoutNode) > 0 })
	s.moreLoops()

	text := s.kubectlExec(nil, "status")
	t.Logf("\n%s", text)
	s.expectMatch("the table", text, `\nworkers +0 +20 +3 +0 +1 `)
	s.expectMatch("the note", text, `Note: workers: in service with no Node: `+s.sim.Group("workers").Instances[2].ID+` \(\w+\)\n`)
}
