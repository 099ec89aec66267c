//go:build e2e

package e2e_test

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
)

// runKubelets keeps one Node for each instance in service, until the test ends.
func (s *stack) runKubelets() {
	registered := map[string]bool{}
	s.every(200*time.Millisecond, func(ctx context.Context) error { return s.syncNodes(ctx, registered) })
}

func (s *stack) syncNodes(ctx context.Context, registered map[string]bool) error {
	nodes, inService := s.cluster.Client.CoreV1().Nodes(), map[string]bool{}
	for _, group := range s.sim.Groups() {
		for _, instance := range group.Instances {
			if inService[instance.ID] = isAlive(instance); !inService[instance.ID] || registered[instance.ID] {
				continue
			}
			if s.joins != nil && !s.joins(instance) {
				continue
			}
			// Under CSI-aware scheduling, a Node without a CSINode fails the autoscaler's loop.
			if _, err := s.cluster.Client.StorageV1().CSINodes().Create(ctx, &storagev1.CSINode{
				ObjectMeta: metav1.ObjectMeta{Name: instance.ID},
				Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: ebsDriver, NodeID: instance.ID}}},
			}, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
				return err
			}
			node := nodeOf(instance)
			if s.editNode != nil {
				s.editNode(node)
			}
			if _, err := nodes.Create(ctx, node, metav1.CreateOptions{}); err != nil {
				return err
			}
			registered[instance.ID] = true
		}
	}
	for id := range registered {
		if !inService[id] {
			delete(registered, id)
			if err := nodes.Delete(ctx, id, metav1.DeleteOptions{}); err != nil {
				return err
			}
		}
	}
	return nil
}

// isAlive is false for a reclaimed instance that AWS still lists, as it does while Terminate is suspended.
func isAlive(instance awsapi.Instance) bool {
	return instance.State == "InService" && !instance.Unhealthy
}

// nodeOf owes nothing to the provider's predictions. Its memory is a measured
// m5.xlarge's 15788Mi, less what AL2023 reserves.
func nodeOf(instance awsapi.Instance) *corev1.Node {
	resources := func(cpu, memory string) corev1.ResourceList {
		return corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory), "pods": resource.MustParse("58")}
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: instance.ID, Labels: map[string]string{
			"workload": "batch", corev1.LabelHostname: instance.ID, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
			corev1.LabelInstanceTypeStable: instance.Type, corev1.LabelTopologyRegion: awssim.Region, corev1.LabelTopologyZone: instance.Zone,
		}},
		Spec: corev1.NodeSpec{
			ProviderID: "aws:///" + instance.Zone + "/" + instance.ID,
			Taints:     []corev1.Taint{{Key: "workload", Value: "batch", Effect: corev1.TaintEffectNoSchedule}},
		},
		Status: corev1.NodeStatus{
			Capacity: resources("4", "15788Mi"), Allocatable: resources("3920m", "14795Mi"),
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now()}},
		},
	}
}
