// Package movetest plays a cluster around a servertest.World: kubelets, controllers,
// a scheduler and an autoscaler. It shares no rule with the provider, and weighs pods
// by memory alone. Only test/e2e proves that the real ones behave so.
package movetest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
)

// GroupLabel is on every node, and holds its group's name.
const GroupLabel = "pool"

// ScanInterval is the length of one Loop.
const ScanInterval = 10 * time.Second

// Cluster is the provider with everything around it.
type Cluster struct {
	*servertest.World
	// EditNode, if set, changes each Node before it registers. False keeps it from joining.
	EditNode func(group string, node *corev1.Node) bool
	// NoScaleDown is an autoscaler whose scale-down never gets its turn, and NoDrains one that removes only empty nodes.
	NoScaleDown, NoDrains bool
	// Sickens, if set, picks the nodes on which no pod becomes ready.
	Sickens func(*Node) bool
	// EachSecond, if set, is called so often.
	EachSecond func()

	// Peak is the most instances that have counted towards their groups' sizes, and
	// SlotsSeen the open slots that the autoscaler has been shown.
	Peak, SlotsSeen int
	// Lost counts the pods that were on a node when it vanished.
	Lost int

	// Nodes is by name, which is "node-" and the instance's id.
	Nodes              map[string]*Node
	workloads          []*Workload
	serial, searchFrom int
}

// Node is a registered node.
type Node struct {
	Object                *corev1.Node
	Instance, Group, Zone string
	Pods                  []*Pod
	// EmptySince is zero while it has pods.
	EmptySince    time.Time
	unneededSince time.Time
	// drainingIn is the node group that it is being deleted from, or "".
	drainingIn string
}

// Pod is one of a workload's.
type Pod struct {
	Object   *corev1.Pod
	Workload *Workload
	Node     *Node
}

// Workload is a ReplicaSet. Change Replicas at any time.
type Workload struct {
	Name     string
	Replicas int
	// GiB is each pod's request, 2 by default. An m5.xlarge holds seven of those.
	GiB int
	// Group and Zone restrict its pods, by a selector and by a volume.
	Group, Zone string
	// Among restricts them to some groups, by node affinity.
	Among []string
	// Stays is a pod that the autoscaler will not evict, for a reason that Edit gives it.
	Stays bool
	Edit  func(*corev1.Pod)
	// MaxUnavailable, if set, is its disruption budget.
	MaxUnavailable *int

	Evictions int
	pods      []*Pod
}

// Run runs a test on an empty account and cluster, and fails it if AWS chose an instance to end.
func Run(t *testing.T, test func(*Cluster)) {
	servertest.Run(t, func(w *servertest.World) {
		w.Latency(50 * time.Millisecond)
		test(New(w))
		servertest.Equal(w, "instances that AWS chose to end", len(w.Sim.Victims()), 0)
	})
}

// New is a cluster with no pods.
func New(w *servertest.World) *Cluster { return &Cluster{World: w, Nodes: map[string]*Node{}} }

// AddGroup adds a group of one type, whose user data gives its nodes GroupLabel.
func (c *Cluster) AddGroup(group awsapi.Group, instanceType string, edits ...func(*awssim.Group)) {
	live := awssim.Group{Group: group}
	if live.Tags == nil {
		live.Tags = map[string]string{}
	}
	for _, edit := range edits {
		edit(&live)
	}
	label := live.Name[:min(len(live.Name), 63)]
	simtest.Add(c.Sim, live, awsapi.LaunchTemplate{InstanceType: instanceType, UserData: awssim.NodeConfig("--max-pods=50", "--node-labels="+GroupLabel+"="+label)})
}

// Deploy adds a workload, and schedules its pods on the nodes that there are.
func (c *Cluster) Deploy(w Workload) *Workload {
	w.GiB = cmp.Or(w.GiB, 2)
	w.Name = cmp.Or(w.Name, fmt.Sprint("app", len(c.workloads)))
	c.workloads = append(c.workloads, &w)
	if w.Zone != "" {
		c.Kube.Put(
			&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: w.Name}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: w.Name}},
			&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: w.Name, Labels: map[string]string{corev1.LabelTopologyZone: w.Zone}}})
	}
	c.settle()
	return &w
}

// Running counts the workload's pods by group, in fmt's form of a map.
func (w *Workload) Running() string {
	counts := map[string]int{}
	for _, pod := range w.pods {
		if pod.Node != nil {
			counts[pod.Node.Group]++
		}
	}
	return fmt.Sprint(counts)
}

func (w *Workload) allowed() int {
	pending := slices.DeleteFunc(slices.Clone(w.pods), func(p *Pod) bool {
		return p.Node != nil && p.Object.Status.Conditions[0].Status == corev1.ConditionTrue
	})
	return max(0, *w.MaxUnavailable-len(pending)-(w.Replicas-len(w.pods)))
}

// settle does the work of the kubelets, the controllers and the scheduler.
func (c *Cluster) settle() {
	c.syncNodes()
	for _, w := range c.workloads {
		for len(w.pods) > w.Replicas {
			c.deletePod(w.pods[0])
		}
		for len(w.pods) < w.Replicas {
			c.createPod(w)
		}
		for _, pod := range w.pods {
			if pod.Node == nil {
				c.schedule(pod)
			}
		}
		if w.MaxUnavailable != nil {
			c.Kube.Put(&policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: w.Name},
				Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": w.Name}}},
				Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: int32(w.allowed())},
			})
		}
	}
	for _, n := range c.Nodes {
		if len(n.Pods) > 0 {
			n.EmptySince = time.Time{}
		} else if n.EmptySince.IsZero() {
			n.EmptySince = time.Now()
		}
	}
}

func (c *Cluster) syncNodes() {
	inService := map[string]bool{}
	for _, group := range c.Sim.Groups() {
		for _, instance := range group.Instances {
			name := "node-" + instance.ID
			if inService[name] = instance.State == "InService"; !inService[name] || c.Nodes[name] != nil {
				continue
			}
			object := nodeOf(name, group.Name, instance)
			if c.EditNode == nil || c.EditNode(group.Name, object) {
				c.Nodes[name] = &Node{Object: object, Instance: instance.ID, Group: group.Name, Zone: instance.Zone}
				c.Kube.Put(object)
			}
		}
	}
	for name, n := range c.Nodes {
		if !inService[name] {
			c.Lost += len(n.Pods)
			for len(n.Pods) > 0 {
				c.deletePod(n.Pods[0])
			}
			delete(c.Nodes, name)
			c.Kube.Delete(n.Object)
		}
	}
}

func nodeOf(name, group string, instance awsapi.Instance) *corev1.Node {
	_, size, _ := strings.Cut(instance.Type, ".")
	cores := map[string]int64{"large": 2, "xlarge": 4, "2xlarge": 8, "4xlarge": 16}[size]
	resources := func(gib int64) corev1.ResourceList {
		return corev1.ResourceList{"cpu": *resource.NewQuantity(cores, resource.DecimalSI), "memory": *resource.NewQuantity(gib<<30, resource.BinarySI), "pods": resource.MustParse("50")}
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Now(), Labels: map[string]string{GroupLabel: group, corev1.LabelTopologyZone: instance.Zone}},
		Spec:       corev1.NodeSpec{ProviderID: "aws:///" + instance.Zone + "/" + instance.ID},
		Status: corev1.NodeStatus{
			Capacity: resources(4 * cores), Allocatable: resources(cores * 7 / 2),
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func (c *Cluster) createPod(w *Workload) {
	c.serial++
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: fmt.Sprintf("%s-%d", w.Name, c.serial), Labels: map[string]string{"app": w.Name}, CreationTimestamp: metav1.Now(),
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: w.Name, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"memory": *resource.NewQuantity(int64(w.GiB)<<30, resource.BinarySI)},
		}}}},
		Status: corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}},
	}
	if w.Group != "" {
		pod.Spec.NodeSelector = map[string]string{GroupLabel: w.Group}
	}
	if w.Among != nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: GroupLabel, Operator: corev1.NodeSelectorOpIn, Values: w.Among}}}},
		}}}
	}
	if w.Zone != "" {
		pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: w.Name}}}}
	}
	if w.Edit != nil {
		w.Edit(pod)
	}
	w.pods = append(w.pods, &Pod{Object: pod, Workload: w})
	c.Kube.Put(pod)
}

func (c *Cluster) deletePod(pod *Pod) {
	isIt := func(other *Pod) bool { return other == pod }
	pod.Workload.pods = slices.DeleteFunc(pod.Workload.pods, isIt)
	if pod.Node != nil {
		pod.Node.Pods = slices.DeleteFunc(pod.Node.Pods, isIt)
	}
	c.Kube.Delete(pod.Object)
}

// schedule picks the node with the largest share free, as the real scheduler does.
func (c *Cluster) schedule(pod *Pod) {
	nodes := slices.DeleteFunc(c.sortedNodes(), func(n *Node) bool { return !n.admits(pod) || n.freeGiB() < pod.Workload.GiB })
	if len(nodes) == 0 {
		return
	}
	pod.Node = slices.MinFunc(nodes, func(a, b *Node) int { return cmp.Compare(a.utilisation(), b.utilisation()) })
	pod.Node.Pods = append(pod.Node.Pods, pod)
	pod.Object.Spec.NodeName = pod.Node.Object.Name
	pod.Object.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	if c.Sickens != nil && c.Sickens(pod.Node) {
		pod.Object.Status.Conditions[0].Status = corev1.ConditionFalse
	}
	c.Kube.Put(pod.Object)
}

func (c *Cluster) sortedNodes() (nodes []*Node) {
	for _, name := range slices.Sorted(maps.Keys(c.Nodes)) {
		nodes = append(nodes, c.Nodes[name])
	}
	return nodes
}

func (n *Node) admits(pod *Pod) bool {
	w := pod.Workload
	return len(n.Object.Spec.Taints) == 0 && n.Object.Status.Conditions[0].Status == corev1.ConditionTrue &&
		cmp.Or(w.Group, n.Group) == n.Group && cmp.Or(w.Zone, n.Zone) == n.Zone && (w.Among == nil || slices.Contains(w.Among, n.Group))
}

func (n *Node) allGiB() int { return int(n.Object.Status.Allocatable.Memory().Value() >> 30) }

func (n *Node) freeGiB() int {
	free := n.allGiB()
	for _, pod := range n.Pods {
		free -= pod.Workload.GiB
	}
	return free
}

func (n *Node) utilisation() float64 { return 1 - float64(n.freeGiB())/float64(n.allGiB()) }

// RunFor runs loops for so long.
func (c *Cluster) RunFor(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		c.Loop()
	}
}

// RunUntil runs loops, for three hours at most.
func (c *Cluster) RunUntil(what string, done func() bool) {
	c.Helper()
	for end := time.Now().Add(3 * time.Hour); !done(); c.Loop() {
		if time.Now().After(end) {
			c.Fatal("gave up waiting for", what)
		}
	}
}

// Status is that of a group's move.
func (c *Cluster) Status(group string) move.Status {
	status, _ := c.Provider.Moves.Status(group)
	return status
}

// Sizes lists the groups' desired capacities.
func (c *Cluster) Sizes(groups ...string) (sizes []int) {
	for _, name := range groups {
		sizes = append(sizes, c.Sim.Group(name).Desired)
	}
	return sizes
}

// Restart kills the provider and starts another.
func (c *Cluster) Restart() {
	c.Kill()
	c.Start()
}
