package server

import (
	"cmp"
	"context"
	"regexp"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/pricing"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

// templateName is how the autoscaler names a group's template, whether it made
// it from ours or from a real node. Nothing else tells the group reliably.
var templateName = regexp.MustCompile(`(?s)^template-node-for-(.+)-\d+$`)

func (s *service) PricingNodePrice(_ context.Context, request *pb.PricingNodePriceRequest) (*pb.PricingNodePriceResponse, error) {
	hours, err := hoursOf(request)
	if err != nil {
		return nil, err
	}
	node := request.GetNode()
	if node == nil {
		return nil, status.Error(codes.InvalidArgument, "the request has no node")
	}
	var n *nodegroup.NodeGroup
	if match := templateName.FindStringSubmatch(node.GetName()); match != nil {
		n, _ = s.Groups.NodeGroup(match[1])
	}
	if n == nil {
		n = s.Groups.NodeGroupFor(nil, asg.NodeRef{ProviderID: node.GetProviderID()})
	}
	if n == nil {
		return &pb.PricingNodePriceResponse{Price: hours * s.Prices.InstanceType(node.GetLabels()[corev1.LabelInstanceTypeStable]).Hourly}, nil
	}
	return &pb.PricingNodePriceResponse{Price: hours * s.Prices.Group(n.Group, n.Zone).Hourly}, nil
}

func (*service) PricingPodPrice(_ context.Context, request *pb.PricingPodPriceRequest) (*pb.PricingPodPriceResponse, error) {
	hours, err := hoursOf(request)
	if err != nil {
		return nil, err
	}
	encoded := request.GetPodBytes()
	if len(encoded) == 0 {
		encoded = request.GetPod()
	}
	var pod corev1.Pod
	if err := pod.Unmarshal(encoded); err != nil || len(encoded) == 0 {
		return nil, status.Error(codes.InvalidArgument, "pod_bytes must hold a v1.Pod in protobuf form")
	}
	return &pb.PricingPodPriceResponse{Price: hours * pricing.Pod(&pod)}, nil
}

type period interface {
	GetStartTime() *timestamppb.Timestamp
	GetEndTime() *timestamppb.Timestamp
	GetStartTimestamp() *timestamppb.Timestamp
	GetEndTimestamp() *timestamppb.Timestamp
}

// hoursOf takes a request with no period to mean one hour.
func hoursOf(p period) (float64, error) {
	start, end := cmp.Or(p.GetStartTimestamp(), p.GetStartTime()), cmp.Or(p.GetEndTimestamp(), p.GetEndTime())
	if start == nil && end == nil {
		return 1, nil
	}
	if start == nil || end == nil || end.AsTime().Before(start.AsTime()) {
		return 0, status.Error(codes.InvalidArgument, "the period needs a start, and an end that is no earlier")
	}
	return end.AsTime().Sub(start.AsTime()).Hours(), nil
}
