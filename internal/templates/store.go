// Package templates predicts the Node that a group's next launch will produce.
package templates

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// Cloud is the part of AWS that templates are made from.
type Cloud interface {
	LaunchTemplate(ctx context.Context, ref awsapi.TemplateRef) (awsapi.LaunchTemplate, error)
	InstanceTypes(ctx context.Context, names []string) (map[string]awsapi.InstanceType, error)
}

// Template is a predicted Node.
type Template struct {
	// Bytes is the Node in protobuf form.
	Bytes []byte
}

// Options are the autoscaling options that a group overrides.
type Options struct {
	ScaleDownUtilizationThreshold, ScaleDownGPUUtilizationThreshold   *float64
	ScaleDownUnneededTime, ScaleDownUnreadyTime, MaxNodeProvisionTime *time.Duration
	IgnoreDaemonSetsUtilization, ZeroOrMaxNodeScaling                 *bool
}

// Store holds the template of every group.
type Store struct {
	cloud  Cloud
	region string
	log    *zap.Logger
	built  sync.Map
}

// NewStore returns a store that knows no groups.
func NewStore(cloud Cloud, region string, log *zap.Logger) *Store {
	return &Store{cloud: cloud, region: region, log: log}
}

// Update builds a template for each group from its instance type.
func (s *Store) Update(ctx context.Context, groups []*awsapi.Group) {
	for _, group := range groups {
		launch, err := s.cloud.LaunchTemplate(ctx, group.Template)
		if err != nil {
			continue
		}
		if group.Mixed != nil && len(group.Mixed.Overrides) > 0 {
			launch.InstanceType = group.Mixed.Overrides[0].InstanceType
		}
		types, _ := s.cloud.InstanceTypes(ctx, []string{launch.InstanceType})
		machine, found := types[launch.InstanceType]
		if !found {
			continue
		}
		var node corev1.Node
		node.Name = group.Name
		node.Labels = map[string]string{corev1.LabelInstanceTypeStable: machine.Name, corev1.LabelTopologyRegion: s.region}
		node.Status.Capacity = corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewQuantity(int64(machine.VCPUs), resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(int64(machine.MemoryMiB)<<20, resource.BinarySI),
			corev1.ResourcePods:   *resource.NewQuantity(110, resource.DecimalSI),
		}
		node.Status.Allocatable = node.Status.Capacity
		if data, err := node.Marshal(); err == nil {
			s.built.Store(group.Name, &Template{Bytes: data})
		}
	}
}

// Get returns a group's template, or says why there is none.
func (s *Store) Get(group, _ string) (*Template, error) {
	if template, found := s.built.Load(group); found {
		return template.(*Template), nil
	}
	return nil, errors.New("the group has no template")
}

// Options is nil: option tags are not read yet.
func (s *Store) Options(string) *Options { return nil }

// Problems is empty: nothing is checked yet.
func (s *Store) Problems(string) []Problem { return nil }
