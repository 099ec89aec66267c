package move

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/fit"
)

var testTime = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// nodeWith holds four pods. Each of its pods is "" for one that runs anywhere, or
// else the pool or zone that it selects.
func nodeWith(name, pool, zone string, pods ...string) *node {
	all := corev1.ResourceList{"cpu": resource.MustParse("4"), "pods": resource.MustParse("10")}
	n := &node{instance: name, group: pool, zone: zone}
	for i, selects := range pods {
		spec := corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}}}}}
		if selects != "" {
			spec.NodeSelector = map[string]string{selects: "yes"}
		}
		n.occupants = append(n.occupants, fit.NewPod(fmt.Sprint(name, "/", i), &corev1.Pod{Spec: spec}))
	}
	n.Node = fit.NewNode(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{pool: "yes", zone: "yes"}},
		Status:     corev1.NodeStatus{Capacity: all, Allocatable: all, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}, nil).With(n.occupants...)
	return n
}

var full = []string{"", "", "", ""}

func (f *facts) addOld(zone string, pods ...string) *oldNode {
	n := nodeWith(fmt.Sprint("old", len(f.old)), "od", zone, pods...)
	old := &oldNode{node: n, leaving: n.occupants}
	f.old = append(f.old, old)
	f.plan.old = append(f.plan.old, n.instance)
	f.size++
	f.spare++
	return old
}

func (f *facts) addFull(count int) {
	for range count {
		f.addOld("a", full...)
	}
}

func (f *facts) addReady(count int, zone string, pods ...string) {
	for range count {
		n := nodeWith(fmt.Sprint("new", len(f.rooms)), "spot", zone, pods...)
		f.rooms = append(f.rooms, room{shapes: shapes{n.Node}, node: n})
		if len(pods) == 0 {
			f.idle++
		}
	}
}

func (f *facts) addSupply(zone string) {
	f.supplies = append(f.supplies, &supply{shapes: shapes{nodeWith("", "spot", zone).Node}, group: "spot-" + zone, zone: zone, zones: []string{zone}, room: 100, atOnce: 100})
}

func (f *facts) since(p phase, ago time.Duration) {
	f.record = record{phase: p, since: testTime.Add(-ago), nodes: f.size, target: "spot-a"}
}

func (f *facts) inPlace() { f.plan.targets[0].Group.Name = "od" }

func (f *facts) underBudget(allowed int) {
	for _, n := range f.old {
		n.budgets = map[budget]int{{"web", allowed}: len(n.leaving)}
	}
}

// summary is what the decision does, in a form that a table can hold.
func (d decision) summary() string {
	words := []string{string(d.state), "phase=" + string(d.record.phase)}
	if d.buy != nil {
		words = append(words, fmt.Sprint("buy=", d.buy.nodes, ":", d.buy.group))
	}
	if d.giveUp > 0 {
		words = append(words, fmt.Sprint("give-up=", d.giveUp))
	}
	for _, n := range d.offered {
		words = append(words, n.Name)
	}
	if len(d.outlook.blocked) > 0 {
		words = append(words, fmt.Sprint("blocked=", len(d.outlook.blocked)))
	}
	return strings.Join(words, " ")
}

func TestRules(t *testing.T) {
	for _, c := range []struct {
		name, want string
		edit       func(*facts)
	}{
		{"buys for as many nodes as the bound", "launching phase=launching buy=3:spot-a", func(f *facts) { f.addFull(8) }},
		{"buys only the room that pods need", "launching phase=launching buy=1:spot-a", func(f *facts) {
			f.addOld("a", "", "")
			f.addOld("a", "")
		}},
		{"buys only what is missing, and offers what has room", "draining phase=launching buy=2:spot-a old0", func(f *facts) {
			f.addFull(8)
			f.addReady(2, "a", "", "")
		}},
		{"a percentage is of the size when the step began", "launching phase=launching buy=5:spot-a", func(f *facts) {
			f.addFull(8)
			f.plan.Extra = Bound{25, true}
			f.since(moving, 0)
			f.record.nodes = 20
		}},
		{"others' empty nodes count towards the bound", "launching phase=launching buy=1:spot-a", func(f *facts) {
			f.addOld("a", "a", "a", "a", "a")
			f.addOld("a", "a", "a", "a", "a")
			f.addReady(2, "b")
		}},
		{"other moves' nodes count towards the total", "launching phase=launching buy=1:spot-a", func(f *facts) { f.addFull(8); f.share = 1 }},
		{"pods that must finish earn nothing", "waiting phase= blocked=1", func(f *facts) { f.addOld("a", "").kept = &Obstacle{Reason: "must finish"} }},
		{"a job that selects the source earns nothing", "waiting phase= blocked=1", func(f *facts) {
			f.addOld("a", "od", "od", "od", "od")
			f.addOld("a")
		}},
		{"its empty nodes are left to ordinary scale-down", "waiting phase=", func(f *facts) { f.addOld("a") }},
		{"an empty node goes before it draws evicted pods", "draining phase=launching buy=1:spot-a old1", func(f *facts) {
			f.addFull(1)
			f.addOld("a")
		}},
		{"pods are not shuffled within the source", "waiting phase= blocked=2", func(f *facts) {
			f.addOld("a", "od", "od")
			f.addOld("a", "od", "od")
		}},
		{"a pod that selects the source may go to another of its nodes, which then stays", "draining phase=moving old0", func(f *facts) {
			f.addOld("a", "od", "")
			f.addOld("a", "od", "")
			f.addReady(1, "a")
		}},
		{"it blocks its node once there is no room there", "waiting phase= blocked=2", func(f *facts) {
			f.addOld("a", "od", "", "", "")
			f.addOld("a", "od", "", "", "")
			f.addReady(2, "a")
		}},
		{"buys in the zone that the pods need", "launching phase=launching buy=1:spot-b", func(f *facts) {
			f.addSupply("b")
			f.addOld("b", "b")
			f.addReady(1, "a")
		}},
		{"a dry zone holds up no other", "launching phase=launching buy=1:spot-b", func(f *facts) {
			f.addSupply("b")
			f.supplies[0].obstacle = "dry"
			for _, zone := range []string{"a", "a", "a", "b"} {
				f.addOld(zone, zone)
			}
		}},
		{"the last place under the cluster's limit stays free", "launching phase=launching buy=1:spot-a", func(f *facts) {
			f.addFull(8)
			f.headroom.left = size{nodesLimit: 2}
		}},
		{"pending pods come first", "waiting phase=", func(f *facts) {
			f.addFull(8)
			f.headroom = headroom{size{coresLimit: 11}, 2}
		}},
		{"a step that times out offers and buys nothing", "backing-off phase=stalled", func(f *facts) {
			f.addFull(8)
			f.addReady(3, "a", "")
			f.since(moving, 20*time.Minute)
		}},
		{"a drain that is under way outlasts the timeout", "draining phase=moving old0", func(f *facts) {
			f.addOld("a", "").draining = true
			f.since(moving, 20*time.Minute)
		}},
		{"a node that went is progress", "draining phase=moving old0", func(f *facts) {
			f.addFull(1)
			f.addReady(1, "a")
			f.since(moving, 20*time.Minute)
			f.progressAt = testTime
		}},
		{"new pods that fill a step's nodes earn more", "launching phase=launching buy=3:spot-a", func(f *facts) {
			f.addFull(8)
			f.addReady(3, "a", full...)
			f.since(moving, time.Minute)
		}},
		{"but not after an offer was left untaken", "waiting phase=", func(f *facts) {
			f.addFull(8)
			f.addReady(3, "a", full...)
			f.since(moving, time.Minute)
			f.refused = true
		}},
		{"after a stall, one node is tried", "launching phase=launching buy=1:spot-a", func(f *facts) {
			f.addFull(8)
			f.since(stalled, firstPause)
			f.record.stalls = 1
		}},
		{"several are offered if no budget is at stake", "draining phase=moving old0 old1 old2", func(f *facts) { f.addFull(8); f.addReady(3, "a") }},
		{"one is offered under a tight budget", "draining phase=moving old0", func(f *facts) { f.addFull(8); f.addReady(3, "a"); f.underBudget(1) }},
		{"two under one that allows for both", "draining phase=moving old0 old1", func(f *facts) { f.addFull(8); f.addReady(3, "a"); f.underBudget(8) }},
		{"an exhausted budget earns nothing", "waiting phase=", func(f *facts) { f.addOld("a", "").waits = &Obstacle{} }},
		{"the source's minimum holds", "draining phase=moving old0", func(f *facts) { f.addFull(8); f.addReady(3, "a"); f.spare = 1 }},
		{"a failed launch gives up its slots", "backing-off phase=launching give-up=2", func(f *facts) {
			f.addFull(8)
			f.since(launching, time.Minute)
			f.launch = &launch{open: 2, failure: "no capacity"}
		}},
		{"and ends once AWS has let them go", "backing-off phase=failed", func(f *facts) {
			f.addFull(8)
			f.since(launching, time.Minute)
			f.launch = &launch{failure: "no capacity"}
		}},
		{"slots that the autoscaler has taken over stay", "waiting phase=", func(f *facts) {
			f.addFull(8)
			f.since(launching, time.Minute)
			f.launch = &launch{open: 2, failure: "no capacity", takenOver: true}
			f.supplies[0].obstacle = "is being resized"
		}},
		{"an unreadable record is not acted on", "blocked phase=", func(f *facts) {
			f.addFull(8)
			f.plan.targets = nil
			f.plan.block("unreadable")
		}},
		{"in place, a group at its minimum grows although there is room", "launching phase=launching buy=1:spot-a", func(f *facts) {
			f.inPlace()
			f.addOld("a")
			f.addReady(5, "a")
			f.spare = 0
		}},
		{"a gate has the last word on offers", "waiting phase=", func(f *facts) {
			f.addFull(1)
			f.addReady(1, "a")
			f.plan.gate = func([]*oldNode, int, *facts) ([]*oldNode, string) { return nil, "closed" }
		}},
	} {
		f := &facts{now: testTime, share: 10, total: 10, plan: &plan{
			source: "od", Settings: Settings{Extra: Bound{Number: 3}, Timeout: defaultTimeout}, targets: []*nodegroup.NodeGroup{{Group: &awsapi.Group{Name: "spot"}}},
		}}
		f.addSupply("a")
		c.edit(f)
		if d := f.decide(); d.summary() != c.want {
			t.Errorf("%s: got %q (%s), want %q", c.name, d.summary(), d.message, c.want)
		}
	}
}

func TestWhatTheAutoscalerWillNotDrain(t *testing.T) {
	const (
		owned    = "ownerReferences: [{kind: ReplicaSet, controller: true}]"
		custom   = "ownerReferences: [{kind: Workflow, controller: true}]"
		unsafe   = "annotations: {" + safeToEvict + ": 'false'}"
		young    = "namespace: kube-system, creationTimestamp: '2026-03-01T11:30:00Z'"
		aged     = "namespace: kube-system, creationTimestamp: '2026-03-01T10:30:00Z'"
		emptyDir = "volumes: [{name: tmp, emptyDir: {}}]"
		endsWith = "ends with its node"
	)
	for _, c := range []struct {
		metadata, spec string
		hasBudget      bool
		flags          func(*Autoscaler)
		want           string
	}{
		{metadata: owned},
		{want: "no controller"},
		{metadata: "annotations: {" + safeToEvict + ": 'true'}", spec: emptyDir},
		{metadata: owned + ", " + unsafe, want: "=false"},
		{metadata: owned + ", annotations: {" + safeToEvict + ": on-completion}", want: "must finish"},
		{metadata: custom, want: "belongs to a Workflow"},
		{metadata: custom, flags: func(a *Autoscaler) { a.SkipCustomControllerPods = false }},
		{metadata: owned + ", " + young, want: "kube-system"},
		{metadata: owned + ", " + young, hasBudget: true},
		{metadata: owned + ", " + young, flags: func(a *Autoscaler) { a.SkipSystemPods = false }},
		{metadata: owned + ", " + aged + ", " + unsafe, spec: emptyDir},
		{metadata: owned + ", " + aged + ", " + unsafe, hasBudget: true, want: "=false"},
		{metadata: owned, spec: emptyDir, want: "volume tmp"},
		{metadata: owned, spec: "volumes: [{name: logs, hostPath: {path: /}}]", want: "volume logs"},
		{metadata: owned, spec: "volumes: [{name: tmp, emptyDir: {medium: Memory}}]"},
		{metadata: owned + ", annotations: {" + safeLocalVolumes + ": 'a,tmp'}", spec: emptyDir},
		{metadata: owned, spec: emptyDir, flags: func(a *Autoscaler) { a.SkipLocalStorage = false }},
		{metadata: "ownerReferences: [{kind: DaemonSet, controller: true}], " + unsafe, want: endsWith},
		{metadata: "annotations: {" + annotationPrefix + "daemonset-pod: 'true'}", want: endsWith},
		{metadata: "annotations: {kubernetes.io/config.mirror: x}", want: endsWith},
		{spec: "priority: -11", want: endsWith},
		{spec: "priority: -10", want: "no controller"},
		{metadata: "deletionTimestamp: '2026-03-01T11:58:59Z'", want: endsWith},
		{metadata: "deletionTimestamp: '2026-03-01T11:59:01Z'", want: "no controller"},
	} {
		var pod corev1.Pod
		if err := yaml.UnmarshalStrict([]byte("{metadata: {"+c.metadata+"}, spec: {"+c.spec+"}}"), &pod); err != nil {
			t.Fatal(err)
		}
		a, got := DefaultAutoscaler(), endsWith
		if c.flags != nil {
			c.flags(&a)
		}
		if a.occupies(&pod, testTime) {
			got = a.podKept(&pod, c.hasBudget, testTime)
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s; %s: got %q, want %q", c.metadata, c.spec, got, c.want)
		}
	}
	node := nodeWith("n", "od", "a").Node.Node
	node.Annotations = map[string]string{scaleDownDisabled: "true"}
	if got := nodeKept(node); !strings.Contains(got, scaleDownDisabled) {
		t.Errorf("a node with scale-down disabled: %q", got)
	}
}

func TestTheAutoscalersLimitsAreReadAsItReadsThem(t *testing.T) {
	parse := func(args ...string) (a Autoscaler, err error) {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		a.Register(flags)
		return a, flags.Parse(args)
	}
	a, err := parse("--cores-total=0:64", "--memory-total= 1 : 2", "--gpu-total=a10g:0:8")
	if want := (size{coresLimit: 64, memoryLimit: 2 << 30, gpuLimit("a10g"): 8}); err != nil || !maps.Equal(a.limits, want) {
		t.Errorf("limits %v, %v", a.limits, err)
	}
	if count, limit := (headroom{left: a.limits}).allows(size{coresLimit: 4, gpuLimit("a10g"): 4}); count != 1 || limit != "--gpu-total for a10g" {
		t.Errorf("%d nodes, by %s", count, limit)
	}
	for _, bad := range []string{"--cores-total=64", "--cores-total=9:1", "--memory-total=0:1Gi", "--gpu-total=0:8"} {
		if _, err := parse(bad); err == nil {
			t.Errorf("%s is accepted", bad)
		}
	}
}

func TestInstancesThatAreEndingAreNoOldNodes(t *testing.T) {
	group := &awsapi.Group{Name: "od", Instances: []awsapi.Instance{{ID: "a", State: "Terminating:Retained"}, {ID: "b", State: "Terminating:Wait"}, {ID: "c", State: "InService"}}}
	var p plan
	p.planMove(&Route{Source: "od"}, snapshot{byGroup: map[string][]*nodegroup.NodeGroup{"od": {{Group: group}}}})
	if fmt.Sprint(p.old) != "[c]" || p.hold != "" {
		t.Errorf("old nodes %v, and hold %q", p.old, p.hold)
	}
}
