package server

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/asgprovider/asg-provider/internal/templates"
	"github.com/asgprovider/asg-provider/internal/view"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

func toDefaults(defaults *pb.NodeGroupAutoscalingOptions) view.Defaults {
	return view.Defaults{
		// Release 1.35 added the start-up time, and stopped sending the old form of a duration.
		HasStartupTime:       defaults.GetScaleDownUnneededDuration() != nil && defaults.GetScaleDownUnneededTime() == nil,
		MaxNodeProvisionTime: defaults.GetMaxNodeProvisionDuration().AsDuration(),
		ZeroOrMaxNodeScaling: defaults.GetZeroOrMaxNodeScaling(),
	}
}

// mergeOptions is nil without overrides, because any message at all costs the
// group those of the autoscaler's options that the protocol cannot carry.
func mergeOptions(defaults *pb.NodeGroupAutoscalingOptions, overrides *templates.Options) *pb.NodeGroupAutoscalingOptions {
	if overrides == nil {
		return nil
	}
	// The reply replaces the defaults whole, so it must echo the fields that a later release adds.
	merged := &pb.NodeGroupAutoscalingOptions{}
	proto.Merge(merged, defaults)
	merged.ScaleDownUtilizationThreshold = valueOr(overrides.ScaleDownUtilizationThreshold, merged.ScaleDownUtilizationThreshold)
	merged.ScaleDownGpuUtilizationThreshold = valueOr(overrides.ScaleDownGPUUtilizationThreshold, merged.ScaleDownGpuUtilizationThreshold)
	merged.ZeroOrMaxNodeScaling = valueOr(overrides.ZeroOrMaxNodeScaling, merged.ZeroOrMaxNodeScaling)
	merged.IgnoreDaemonSetsUtilization = valueOr(overrides.IgnoreDaemonSetsUtilization, merged.IgnoreDaemonSetsUtilization)
	merged.ScaleDownUnneededTime, merged.ScaleDownUnneededDuration =
		bothDurations(overrides.ScaleDownUnneededTime, merged.ScaleDownUnneededTime, merged.ScaleDownUnneededDuration)
	merged.ScaleDownUnreadyTime, merged.ScaleDownUnreadyDuration =
		bothDurations(overrides.ScaleDownUnreadyTime, merged.ScaleDownUnreadyTime, merged.ScaleDownUnreadyDuration)
	merged.MaxNodeProvisionTime, merged.MaxNodeProvisionDuration =
		bothDurations(overrides.MaxNodeProvisionTime, merged.MaxNodeProvisionTime, merged.MaxNodeProvisionDuration)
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
