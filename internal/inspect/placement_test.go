package inspect_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/inspect"
)

// explain is what explain --pod --pending prints, with single spaces. The group
// g is an untainted m5.large in us-east-1a, until spoil changes it.
func explain(t *testing.T, spoil func(*setUp), documents ...string) (text string) {
	synctest.Test(t, func(t *testing.T) {
		s := newSetUp()
		s.template = awsapi.LaunchTemplate{}
		if spoil != nil {
			spoil(s)
		}
		read, err := inspect.ReadManifests(strings.NewReader(strings.Join(documents, "\n---\n")))
		if err != nil {
			t.Fatal(err)
		}
		read.KeepPending()
		var out strings.Builder
		s.survey(t, "").Fit(t.Context(), read).WriteText(&out)
		text = strings.Join(strings.Fields(out.String()), " ")
	})
	return text
}

func TestVolumesBindAPodToTheirZone(t *testing.T) {
	const (
		pod     = "{kind: Pod, spec: {containers: [], volumes: [{persistentVolumeClaim: {claimName: data}}]}}"
		bound   = "{kind: PersistentVolumeClaim, metadata: {name: data, namespace: default}, spec: {volumeName: pv}}"
		unbound = "{kind: PersistentVolumeClaim, metadata: {name: data}}"
		class   = "{kind: StorageClass, metadata: {name: gp3, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}, " +
			"allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [us-east-1c]}]}]}"
		set = "{kind: StatefulSet, metadata: {name: db}, spec: {template: {spec: {containers: []}}, volumeClaimTemplates: [{metadata: {name: data}}]}}"
	)
	volume := func(name, zone, more string) string {
		return fmt.Sprintf("{kind: PersistentVolume, metadata: {name: %s}, spec: {%s nodeAffinity: {required: {nodeSelectorTerms: "+
			"[{matchExpressions: [{key: topology.ebs.csi.aws.com/zone, operator: In, values: [%s]}]}]}}}}", name, more, zone)
	}
	for _, c := range []struct {
		documents []string
		want      string
	}{
		{[]string{pod, bound, volume("pv", "us-east-1c", "")}, `g no - - volume pv of claim data needs topology.ebs.csi.aws.com/zone In [us-east-1c], node has "us-east-1a"`},
		{[]string{volume("pv", "us-east-1a", ""), bound, pod}, "g yes 29"},
		{[]string{pod, volume("pv", "us-east-1c", "claimRef: {name: data},")}, "g no"},
		{[]string{pod, bound, volume("pv", "us-east-1a", ""), volume("old", "us-east-1c", "claimRef: {name: data},")}, "g yes"},
		{[]string{pod, bound, "{kind: PersistentVolume, metadata: {name: pv, labels: {topology.kubernetes.io/zone: us-east-1b__us-east-1c}}}"}, "g no"},
		{[]string{pod, strings.Replace(bound, "default", "other", 1), volume("pv", "us-east-1c", "")}, "claim data (not in the input)"},
		{[]string{pod, strings.Replace(bound, "default", "' Default '", 1), volume("pv", "us-east-1c", "")}, "g no"},
		{[]string{pod, bound}, "g yes, but"},
		{[]string{pod, bound}, "volume pv of claim data (not in the input)"},
		{[]string{pod, unbound, class}, "g no - - storage class gp3 of claim data needs"},
		{[]string{set, class}, "g no - - storage class gp3 of claim data-db-0 needs"},
		{
			[]string{set, volume("a", "us-east-1a", "claimRef: {name: data-db-0},"), volume("c", "us-east-1c", "claimRef: {name: data-db-1},")},
			"(db-1) requests nothing GROUP FITS PER NODE PRICE/H WHY g no - - volume c",
		},
	} {
		if got := explain(t, nil, c.documents...); !strings.Contains(got, c.want) {
			t.Errorf("%q:\ngot  %s\nwant %s", c.documents, got, c.want)
		}
	}
	if got := explain(t, func(s *setUp) { s.Zones = simtest.Zones() }, pod, bound, volume("pv", "us-east-1a", "")); !strings.Contains(got, "may launch in a zone that") {
		t.Errorf("a group of three zones: %s", got)
	}
}

func TestDaemonSetsTakeRoomWhereTheyRun(t *testing.T) {
	const (
		pod   = "{kind: Pod, spec: {containers: [{ports: [{hostPort: 80}], resources: {requests: {cpu: 1500m}}}]}}"
		small = "{kind: Pod, spec: {containers: []}}"
	)
	daemonSet := func(spec string) string {
		return "{kind: DaemonSet, metadata: {name: agent}, spec: {template: {spec: {" + spec + "}}}}"
	}
	const heavy = "containers: [{resources: {requests: {cpu: 500m}}}]"
	const itsPod = "{kind: Pod, metadata: {ownerReferences: [{kind: DaemonSet, name: agent}]}, spec: {nodeName: one, " + heavy + ", affinity: {nodeAffinity: " +
		"{requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [one]}]}]}}}}}"
	for _, c := range []struct {
		documents []string
		want      string
	}{
		{[]string{pod, daemonSet(heavy)}, "g no - - needs 1500m cpu, node has 1430m after DaemonSets Note: room was left for DaemonSet/agent"},
		{[]string{pod, itsPod, itsPod}, "node has 1430m after DaemonSets"},
		{[]string{pod, itsPod, daemonSet(heavy + ", nodeSelector: {gpu: x}")}, "g yes 1"},
		{[]string{pod, daemonSet("hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]")}, "needs host port 80, which DaemonSet/agent takes"},
		{[]string{pod, daemonSet("containers: [{ports: [{hostPort: 80, protocol: UDP}]}]")}, "g yes 1"},
		{[]string{small, daemonSet("containers: []")}, "g yes 28"},
		{[]string{daemonSet(heavy)}, "DaemonSet/agent requests 500m cpu"},
	} {
		if got := explain(t, nil, c.documents...); !strings.Contains(got, c.want) {
			t.Errorf("%q:\ngot  %s\nwant %s", c.documents, got, c.want)
		}
	}
}

func TestAYesSaysWhatStandsInItsWay(t *testing.T) {
	for want, spoil := range map[string]func(*setUp){
		"a launch failed 1m ago (capacity)": func(s *setUp) { s.failed(awssim.NoSpotCapacity, time.Minute) },
		"does not exist":                    func(s *setUp) { s.sim.RemoveImage(awssim.ImageAL2023) },
		"Launch process is suspended":       func(s *setUp) { s.Suspended = []string{awsapi.ProcessLaunch} },
		"cannot grow past 1":                func(s *setUp) { s.Max, s.Desired = 1, 1 },
		"the template is incomplete":        func(s *setUp) { s.template.UserData = []byte("\x1f\x8b\x08") },
		"leaves max pods unknown": func(s *setUp) {
			s.template.UserData = []byte("#!/bin/sh\n/etc/eks/bootstrap.sh ours --kubelet-extra-args --max-pods=$(calculate)")
		},
	} {
		if got := explain(t, spoil, "spec: {containers: []}"); !strings.Contains(got, "g yes, but") || !strings.Contains(got, want) {
			t.Errorf("want %q in: %s", want, got)
		}
	}
}

func TestAListOfEveryPod(t *testing.T) {
	const running = `
- {kind: Pod, metadata: {name: web-0, namespace: live}, spec: {nodeName: one, containers: []}}
- {kind: Pod, metadata: {name: web-0, namespace: done}, spec: {containers: []}, status: {phase: Failed}}`
	got := explain(t, nil, "kind: List\nitems:"+running+`
- {kind: Pod, metadata: {name: web-0, namespace: shop}, spec: {containers: []}}
- {kind: Pod, metadata: {name: web-0, namespace: blog}, spec: {containers: []}}`)
	if strings.Count(got, "Pod/web-0") != 2 || !strings.Contains(got, "Pod/web-0 in shop") || !strings.Contains(got, "Pod/web-0 in blog") {
		t.Error(got)
	}
	if got := explain(t, nil, "kind: List\nitems:"+running); got != "No pod is pending." {
		t.Error(got)
	}
}
