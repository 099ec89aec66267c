package server

import (
	"context"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/provider"
	"github.com/asgprovider/asg-provider/internal/templates"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

// service answers the autoscaler's RPCs. The interceptor turns the errors of
// its methods into status codes.
type service struct {
	pb.UnimplementedCloudProviderServer
	*provider.Provider
	log *zap.Logger
}

func (s *service) Refresh(ctx context.Context, _ *pb.RefreshRequest) (*pb.RefreshResponse, error) {
	return &pb.RefreshResponse{}, s.View.BeginLoop(ctx, connectionOf(ctx))
}

// Cleanup does nothing: the same server must serve the next autoscaler.
func (*service) Cleanup(context.Context, *pb.CleanupRequest) (*pb.CleanupResponse, error) {
	return &pb.CleanupResponse{}, nil
}

func (*service) GPULabel(context.Context, *pb.GPULabelRequest) (*pb.GPULabelResponse, error) {
	return &pb.GPULabelResponse{Label: templates.AcceleratorLabel}, nil
}

// GetAvailableGPUTypes affects only the labels of the autoscaler's metrics.
func (*service) GetAvailableGPUTypes(context.Context, *pb.GetAvailableGPUTypesRequest) (*pb.GetAvailableGPUTypesResponse, error) {
	types := map[string]*anypb.Any{}
	for _, model := range []string{"tesla-k80", "tesla-p100", "tesla-v100", "tesla-t4", "tesla-a100", "a10g", "l4", "l40s", "h100", "h200", "b200"} {
		types["nvidia-"+model] = &anypb.Any{}
	}
	return &pb.GetAvailableGPUTypesResponse{GpuTypes: types}, nil
}

func (s *service) NodeGroups(ctx context.Context, _ *pb.NodeGroupsRequest) (*pb.NodeGroupsResponse, error) {
	groups := s.View.List(connectionOf(ctx))
	reply := &pb.NodeGroupsResponse{NodeGroups: make([]*pb.NodeGroup, len(groups))}
	for i, g := range groups {
		reply.NodeGroups[i] = toNodeGroup(g, g.Min)
	}
	return reply, nil
}

func (s *service) NodeGroupForNode(ctx context.Context, request *pb.NodeGroupForNodeRequest) (*pb.NodeGroupForNodeResponse, error) {
	node := asg.NodeRef{ProviderID: request.GetNode().GetProviderID(), Name: request.GetNode().GetName()}
	g, found := s.View.GroupOf(connectionOf(ctx), node)
	if !found {
		// An empty id means "not ours".
		return &pb.NodeGroupForNodeResponse{NodeGroup: &pb.NodeGroup{}}, nil
	}
	return &pb.NodeGroupForNodeResponse{NodeGroup: toNodeGroup(g, g.MinFor(node))}, nil
}

func (s *service) NodeGroupTargetSize(ctx context.Context, request *pb.NodeGroupTargetSizeRequest) (*pb.NodeGroupTargetSizeResponse, error) {
	g, err := s.View.Group(request.GetId())
	if err != nil {
		return nil, err
	}
	return &pb.NodeGroupTargetSizeResponse{TargetSize: int32(s.View.TargetSize(connectionOf(ctx), g))}, nil
}

func (s *service) NodeGroupNodes(_ context.Context, request *pb.NodeGroupNodesRequest) (*pb.NodeGroupNodesResponse, error) {
	g, err := s.View.Group(request.GetId())
	if err != nil {
		return nil, err
	}
	return &pb.NodeGroupNodesResponse{Instances: toInstances(s.Groups.Nodes(g.NodeGroup))}, nil
}

func (s *service) NodeGroupTemplateNodeInfo(ctx context.Context, request *pb.NodeGroupTemplateNodeInfoRequest) (*pb.NodeGroupTemplateNodeInfoResponse, error) {
	g, err := s.View.Group(request.GetId())
	if err != nil {
		return nil, err
	}
	node, err := s.View.Template(connectionOf(ctx), g)
	if err != nil {
		return nil, noTemplate(g.ID, err)
	}
	return &pb.NodeGroupTemplateNodeInfoResponse{NodeInfo: node, NodeBytes: node}, nil
}

func (s *service) NodeGroupGetOptions(ctx context.Context, request *pb.NodeGroupAutoscalingOptionsRequest) (*pb.NodeGroupAutoscalingOptionsResponse, error) {
	g, err := s.View.Group(request.GetId())
	if err != nil {
		return nil, err
	}
	overrides := s.View.Options(connectionOf(ctx), g, toDefaults(request.GetDefaults()))
	return &pb.NodeGroupAutoscalingOptionsResponse{NodeGroupAutoscalingOptions: mergeOptions(request.GetDefaults(), overrides)}, nil
}

func (s *service) NodeGroupIncreaseSize(ctx context.Context, request *pb.NodeGroupIncreaseSizeRequest) (*pb.NodeGroupIncreaseSizeResponse, error) {
	return &pb.NodeGroupIncreaseSizeResponse{}, s.write(ctx, request.GetId(), "increase", zap.Int32("delta", request.GetDelta()), func() error {
		return s.View.Increase(ctx, request.GetId(), int(request.GetDelta()))
	})
}

func (s *service) NodeGroupDecreaseTargetSize(ctx context.Context, request *pb.NodeGroupDecreaseTargetSizeRequest) (*pb.NodeGroupDecreaseTargetSizeResponse, error) {
	return &pb.NodeGroupDecreaseTargetSizeResponse{}, s.write(ctx, request.GetId(), "decrease", zap.Int32("delta", request.GetDelta()), func() error {
		return s.Groups.Decrease(ctx, request.GetId(), int(request.GetDelta()))
	})
}

func (s *service) NodeGroupDeleteNodes(ctx context.Context, request *pb.NodeGroupDeleteNodesRequest) (*pb.NodeGroupDeleteNodesResponse, error) {
	nodes := make([]asg.NodeRef, len(request.GetNodes()))
	for i, node := range request.GetNodes() {
		nodes[i] = toNodeRef(node)
	}
	return &pb.NodeGroupDeleteNodesResponse{}, s.write(ctx, request.GetId(), "delete", zap.Int("nodes", len(nodes)), func() error {
		return s.View.Delete(ctx, request.GetId(), nodes)
	})
}
