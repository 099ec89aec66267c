package server

import (
	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/view"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

const (
	fakeNodeReason = "k8s.io/cluster-autoscaler/fake-node-reason"

	classOutOfResources = 1
	classOther          = 99
	// fullMessages keeps thousands of failed slots within the client's 4 MiB.
	fullMessages = 500
)

var deleteReasons = map[string]scale.DeleteReason{"unregistered": scale.Unregistered, "create-error": scale.ReportedFailed}

func toNodeGroup(g view.Group, minimum int) *pb.NodeGroup {
	return &pb.NodeGroup{Id: g.ID, MinSize: int32(minimum), MaxSize: int32(g.Max), Debug: g.Summary()}
}

func toNodeRef(node *pb.ExternalGrpcNode) asg.NodeRef {
	return asg.NodeRef{ProviderID: node.GetProviderID(), Name: node.GetName(), Reason: deleteReasons[node.GetAnnotations()[fakeNodeReason]]}
}

func toInstances(nodes []nodegroup.Node) []*pb.Instance {
	plain := [...]*pb.InstanceStatus{
		capacity.Starting: {InstanceState: pb.InstanceStatus_instanceCreating},
		capacity.Running:  {InstanceState: pb.InstanceStatus_instanceRunning},
		capacity.Leaving:  {InstanceState: pb.InstanceStatus_instanceDeleting},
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
