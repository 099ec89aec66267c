package server

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/templates"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

const (
	fakeNodeReason = "k8s.io/cluster-autoscaler/fake-node-reason"

	classOutOfResources = 1
	classOther          = 99
	// fullMessages keeps thousands of failed slots within the client's 4 MiB.
	fullMessages = 500
)

// toNodeGroup gives an empty id, which means "not ours", for nil.
func toNodeGroup(n *asg.NodeGroup) *pb.NodeGroup {
	if n == nil {
		return &pb.NodeGroup{}
	}
	return &pb.NodeGroup{Id: n.ID, MinSize: int32(n.Min), MaxSize: int32(n.Max), Debug: n.Summary}
}

func toNodeRef(node *pb.ExternalGrpcNode) asg.NodeRef {
	return asg.NodeRef{ProviderID: node.GetProviderID(), Name: node.GetName(), CreateError: node.GetAnnotations()[fakeNodeReason] == "create-error"}
}

func toInstances(nodes []asg.Node) []*pb.Instance {
	plain := [...]*pb.InstanceStatus{
		asg.Starting: {InstanceState: pb.InstanceStatus_instanceCreating},
		asg.Running:  {InstanceState: pb.InstanceStatus_instanceRunning},
		asg.Leaving:  {InstanceState: pb.InstanceStatus_instanceDeleting},
	}
	instances, storage, failed := make([]*pb.Instance, len(nodes)), make([]pb.Instance, len(nodes)), 0
	for i, node := range nodes {
		instances[i] = &storage[i]
		instances[i].Id, instances[i].Status = node.ProviderID, plain[node.Phase]
		if node.Failure == nil {
			continue
		}
		info := &pb.InstanceErrorInfo{ErrorCode: string(node.Failure.Reason), InstanceErrorClass: classOther}
		if node.Failure.Reason.OutOfResources() {
			info.InstanceErrorClass = classOutOfResources
		}
		if failed++; failed <= fullMessages {
			info.ErrorMessage = node.Failure.Message
		}
		instances[i].Status = &pb.InstanceStatus{InstanceState: pb.InstanceStatus_instanceCreating, ErrorInfo: info}
	}
	return instances
}

// mergeOptions is nil without overrides, because any message at all costs the
// group those of the autoscaler's options that the protocol cannot carry.
func mergeOptions(defaults *pb.NodeGroupAutoscalingOptions, overrides *templates.Options) *pb.NodeGroupAutoscalingOptions {
	if overrides == nil {
		return nil
	}
	merged := &pb.NodeGroupAutoscalingOptions{
		ScaleDownUtilizationThreshold:    valueOr(overrides.ScaleDownUtilizationThreshold, defaults.GetScaleDownUtilizationThreshold()),
		ScaleDownGpuUtilizationThreshold: valueOr(overrides.ScaleDownGPUUtilizationThreshold, defaults.GetScaleDownGpuUtilizationThreshold()),
		ZeroOrMaxNodeScaling:             valueOr(overrides.ZeroOrMaxNodeScaling, defaults.GetZeroOrMaxNodeScaling()),
		IgnoreDaemonSetsUtilization:      valueOr(overrides.IgnoreDaemonSetsUtilization, defaults.GetIgnoreDaemonSetsUtilization()),
	}
	merged.ScaleDownUnneededTime, merged.ScaleDownUnneededDuration =
		bothDurations(overrides.ScaleDownUnneededTime, defaults.GetScaleDownUnneededTime(), defaults.GetScaleDownUnneededDuration())
	merged.ScaleDownUnreadyTime, merged.ScaleDownUnreadyDuration =
		bothDurations(overrides.ScaleDownUnreadyTime, defaults.GetScaleDownUnreadyTime(), defaults.GetScaleDownUnreadyDuration())
	merged.MaxNodeProvisionTime, merged.MaxNodeProvisionDuration =
		bothDurations(overrides.MaxNodeProvisionTime, defaults.GetMaxNodeProvisionTime(), defaults.GetMaxNodeProvisionDuration())
	return merged
}

// bothDurations accepts a default in either form, and answers in both.
func bothDurations(override *time.Duration, legacy *pb.LegacyDuration, current *durationpb.Duration) (*pb.LegacyDuration, *durationpb.Duration) {
	duration := time.Duration(legacy.GetNanoseconds())
	if current != nil {
		duration = current.AsDuration()
	}
	duration = valueOr(override, duration)
	return &pb.LegacyDuration{Nanoseconds: new(int64(duration))}, durationpb.New(duration)
}

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}
