package main

import (
	"context"
	"log"
	"runtime"

	"google.golang.org/grpc"

	"github.com/asgprovider/asg-provider/internal/server"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

// empty answers the RPCs of a loop with nothing: what is left is the transport.
type empty struct {
	pb.UnimplementedCloudProviderServer
}

func serveFloor(address string) {
	runtime.GOMAXPROCS(1) // As the provider does.
	s := grpc.NewServer(server.TransportOptions()...)
	pb.RegisterCloudProviderServer(s, empty{})
	log.Fatal(s.Serve(must(server.Listen(server.Addresses{RPCs: []string{address}})).RPCs[0]))
}

func (empty) Refresh(context.Context, *pb.RefreshRequest) (*pb.RefreshResponse, error) {
	return &pb.RefreshResponse{}, nil
}

func (empty) NodeGroups(context.Context, *pb.NodeGroupsRequest) (*pb.NodeGroupsResponse, error) {
	return &pb.NodeGroupsResponse{}, nil
}

func (empty) NodeGroupForNode(context.Context, *pb.NodeGroupForNodeRequest) (*pb.NodeGroupForNodeResponse, error) {
	return &pb.NodeGroupForNodeResponse{}, nil
}

func (empty) NodeGroupGetOptions(context.Context, *pb.NodeGroupAutoscalingOptionsRequest) (*pb.NodeGroupAutoscalingOptionsResponse, error) {
	return &pb.NodeGroupAutoscalingOptionsResponse{}, nil
}

func (empty) NodeGroupTargetSize(context.Context, *pb.NodeGroupTargetSizeRequest) (*pb.NodeGroupTargetSizeResponse, error) {
	return &pb.NodeGroupTargetSizeResponse{}, nil
}

func (empty) NodeGroupNodes(context.Context, *pb.NodeGroupNodesRequest) (*pb.NodeGroupNodesResponse, error) {
	return &pb.NodeGroupNodesResponse{}, nil
}

func (empty) NodeGroupTemplateNodeInfo(context.Context, *pb.NodeGroupTemplateNodeInfoRequest) (*pb.NodeGroupTemplateNodeInfoResponse, error) {
	return &pb.NodeGroupTemplateNodeInfoResponse{}, nil
}
