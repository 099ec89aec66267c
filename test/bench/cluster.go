package main

import (
	"fmt"
	"maps"
	"net/http/httptest"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/cluster/clustertest"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

// podsPerNode fill a node.
const podsPerNode = 10

// cluster is a simulated API server, with the Nodes and pods of the account's groups.
type cluster struct {
	*clustertest.Server
	listener *httptest.Server
	// nodes is by group, and then by name.
	nodes map[string]map[string]*clusterNode
}

type clusterNode struct {
	*pb.ExternalGrpcNode
	object *corev1.Node
	pods   []*corev1.Pod
}

// serveCluster returns the path of a kubeconfig.
func (s *subject) serveCluster() string {
	s.cluster = &cluster{Server: clustertest.New(), nodes: map[string]map[string]*clusterNode{}}
	s.cluster.listener = httptest.NewServer(s.cluster)
	return s.write("kubeconfig", fmt.Appendf(nil, "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", s.cluster.listener.URL))
}

// register keeps a Node for each of a group's instances in service. The group's first ones are full.
func (s *subject) register(id string) []*clusterNode {
	before, isKnown := s.cluster.nodes[id]
	group, after := s.sim.Group(id), map[string]*clusterNode{}
	for i, node := range nodesOf(group) {
		if group.Instances[i].State != capacity.StateInService {
			continue
		}
		if after[node.GetName()] = before[node.GetName()]; before[node.GetName()] != nil {
			continue
		}
		n := &clusterNode{ExternalGrpcNode: node, object: &corev1.Node{}}
		after[node.GetName()] = n
		check(n.object.Unmarshal(s.template(id)))
		n.object.Name = node.GetName()
		n.object.Spec.ProviderID = node.GetProviderID()
		maps.Copy(n.object.Labels, node.GetLabels())
		s.cluster.Put(n.object)
		for !isKnown && len(n.pods) < podsPerNode {
			s.cluster.bind(podFor(n), n)
		}
	}
	for name, n := range before {
		if after[name] == nil {
			s.cluster.Delete(n.object)
		}
	}
	s.cluster.nodes[id] = after
	return slices.Collect(maps.Values(after))
}

// podFor is a pod of a few kilobytes that takes its share of the node.
func podFor(n *clusterNode) *corev1.Pod {
	container := corev1.Container{Name: "app", Image: "example.com/app:1", Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{"cpu": *resource.NewMilliQuantity(n.object.Status.Allocatable.Cpu().MilliValue()/podsPerNode, resource.DecimalSI)},
	}}
	container.Env = slices.Repeat([]corev1.EnvVar{{Name: "SOME_SETTING_OF_THE_APP", Value: "https://service.namespace.svc.cluster.local"}}, 30)
	return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{container}}, ObjectMeta: metav1.ObjectMeta{
		Namespace: "default", Name: fmt.Sprint(n.GetName(), "-", len(n.pods)), Labels: n.GetLabels(),
		OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "app", Controller: new(true)}},
	}}
}

func (c *cluster) bind(pod *corev1.Pod, n *clusterNode) {
	pod.Spec.NodeName = n.GetName()
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	n.pods = append(n.pods, pod)
	c.Put(pod)
}

// drain plays the autoscaler's part in a step: it asks about the Nodes of both groups,
// and empties and deletes one that is on offer. It returns how many it deleted.
func (s *subject) drain(source, target string) float64 {
	var offered *clusterNode
	to := s.register(target)
	for _, n := range to {
		s.groupOf(n.ExternalGrpcNode)
	}
	options := must(s.NodeGroupGetOptions(ctx, &pb.NodeGroupAutoscalingOptionsRequest{Id: source, Defaults: defaultOptions}))
	for _, n := range s.register(source) {
		request := &pb.NodeGroupForNodeRequest{Node: &pb.NodeIdentity{ProviderID: n.GetProviderID(), Name: n.GetName()}}
		group := must(s.NodeGroupForNode(ctx, request)).GetNodeGroup()
		if options.GetNodeGroupAutoscalingOptions().GetScaleDownUtilizationThreshold() > 1 && group.GetMinSize() < group.GetMaxSize() {
			offered = n
		}
	}
	if offered == nil {
		return 0
	}
	to = slices.DeleteFunc(to, func(n *clusterNode) bool { return n == offered })
	for ; len(offered.pods) > 0; offered.pods = offered.pods[1:] {
		emptiest := slices.MinFunc(to, func(a, b *clusterNode) int { return len(a.pods) - len(b.pods) })
		if len(emptiest.pods) >= podsPerNode {
			return 0
		}
		s.cluster.bind(offered.pods[0], emptiest)
	}
	if s.delete(source, offered.ExternalGrpcNode) != nil {
		return 0
	}
	return 1
}

// drainMovers takes each move one node forward, and returns how many went.
func (s *subject) drainMovers() (moved float64) {
	for source := 1; source <= s.shape.movers; source++ {
		moved += s.drain(groupName(source), groupName(s.shape.moveTarget(source)))
	}
	return moved
}

// drainReplacers does the same for each replacement.
func (s *subject) drainReplacers() (replaced float64) {
	for i := range s.shape.replacers {
		replaced += s.drain(groupName(i), groupName(i))
	}
	return replaced
}
