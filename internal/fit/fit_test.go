package fit_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/asgprovider/asg-provider/internal/fit"
)

// The tests of explain --pod, in inspect, cover what a new node can take.

func parse[T any](t *testing.T, text string) *T {
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func emptyNode(t *testing.T) *fit.Node {
	return fit.NewNode(parse[corev1.Node](t, "status: {allocatable: {cpu: 4, memory: 8Gi, pods: 10}}"), nil)
}

func TestAPlacementLeavesTheNodeAsItWas(t *testing.T) {
	pod := fit.NewPod("big", parse[corev1.Pod](t, "spec: {containers: [{resources: {requests: {cpu: 3, memory: 2Gi}}}]}"))
	empty := emptyNode(t)
	busy := empty.With(pod)
	if !empty.Fits(pod) || busy.Fits(pod) || empty.FreeShare() != 1 || busy.FreeShare() != 0.5 {
		t.Errorf("empty: %v, %v; busy: %v, %v", empty.Obstacles(pod), empty.FreeShare(), busy.Obstacles(pod), busy.FreeShare())
	}
}

func TestAntiAffinityHoldsBothWays(t *testing.T) {
	for _, c := range []struct {
		scope, other string
		apart        bool
	}{
		{"", "namespace: a, labels: {app: db}", true},
		{"", "namespace: a, labels: {app: web}", false},
		{"", "namespace: b, labels: {app: db}", false},
		{"namespaces: [b],", "namespace: b, labels: {app: db}", true},
		{"namespaces: [b],", "namespace: a, labels: {app: db}", false},
		{"namespaceSelector: {},", "namespace: b, labels: {app: db}", true},
	} {
		shy := fit.NewPod("shy", parse[corev1.Pod](t, "{metadata: {namespace: a}, spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{"+
			c.scope+" topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}}}}"))
		other := fit.NewPod("other", parse[corev1.Pod](t, "metadata: {"+c.other+"}"))
		for _, pair := range [][2]*fit.Pod{{shy, other}, {other, shy}} {
			got := strings.Join(emptyNode(t).With(pair[0]).Obstacles(pair[1]), "")
			if (got == "may not share a node with "+pair[0].Title) != c.apart {
				t.Errorf("%+v, with %s there first: %q", c, pair[0].Title, got)
			}
		}
	}
}
