package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/discovery"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/inspect"
	"github.com/asgprovider/asg-provider/internal/provider"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

var (
	ctx            = context.Background()
	defaultOptions = &pb.NodeGroupAutoscalingOptions{
		ScaleDownUtilizationThreshold: 0.5, ScaleDownGpuUtilizationThreshold: 0.5, ScaleDownUnneededDuration: durationpb.New(10 * time.Minute),
		ScaleDownUnreadyDuration: durationpb.New(20 * time.Minute), MaxNodeProvisionDuration: durationpb.New(15 * time.Minute),
	}
)

func (s *subject) refresh() {
	must(s.Refresh(ctx, &pb.RefreshRequest{}))
	s.firstRefresh = cmp.Or(s.firstRefresh, time.Now())
}

func (s *subject) listGroups() { must(s.NodeGroups(ctx, &pb.NodeGroupsRequest{})) }

func (s *subject) options(id string) {
	must(s.NodeGroupGetOptions(ctx, &pb.NodeGroupAutoscalingOptionsRequest{Id: id, Defaults: defaultOptions}))
}

func (s *subject) target(id string) {
	must(s.NodeGroupTargetSize(ctx, &pb.NodeGroupTargetSizeRequest{Id: id}))
}

func (s *subject) members(id string) []*pb.Instance {
	return must(s.NodeGroupNodes(ctx, &pb.NodeGroupNodesRequest{Id: id})).GetInstances()
}

func (s *subject) template(id string) []byte {
	return must(s.NodeGroupTemplateNodeInfo(ctx, &pb.NodeGroupTemplateNodeInfoRequest{Id: id})).GetNodeBytes()
}

// groupOf sends the whole node, as the autoscaler does. Our own request has no room for
// its labels, but a price request without a period has the same layout.
func (s *subject) groupOf(node *pb.ExternalGrpcNode) string {
	var reply pb.NodeGroupForNodeResponse
	check(s.conn.Invoke(ctx, pb.CloudProvider_NodeGroupForNode_FullMethodName, &pb.PricingNodePriceRequest{Node: node}, &reply))
	return reply.GetNodeGroup().GetId()
}

func (s *subject) increase(id string) error {
	_, err := s.NodeGroupIncreaseSize(ctx, &pb.NodeGroupIncreaseSizeRequest{Id: id, Delta: 1})
	return err
}

func (s *subject) delete(id string, nodes ...*pb.ExternalGrpcNode) error {
	_, err := s.NodeGroupDeleteNodes(ctx, &pb.NodeGroupDeleteNodesRequest{Id: id, Nodes: nodes})
	return err
}

// loop replays one autoscaler iteration, with or without its calls for each node.
func (s *subject) loop(perNode bool) {
	s.refresh()
	s.listGroups()
	for i, nodes := range s.nodes {
		id := groupName(i)
		for _, node := range nodes {
			if !perNode {
				break
			}
			if found := s.groupOf(node); found != id && s.setup != floor {
				panic(fmt.Errorf("%s puts a node of %s in %q", s.name, id, found))
			}
			s.options(id)
			s.options(id)
		}
		for range 3 {
			s.target(id)
		}
		s.members(id)
		s.template(id)
	}
}

// loopInProcess times the same questions as plain function calls.
func loopInProcess(account shape) time.Duration {
	sim := account.build()
	config := asg.Config{Selector: must(discovery.ParseSelector([]string{simtest.Discovery}, nil, "")), NoWatch: true}
	p := provider.New(config, simtest.Config(sim), zap.NewNop(), prometheus.NewRegistry())
	var nodes [][]*pb.ExternalGrpcNode
	for _, group := range must(inspect.Take(ctx, p, "")).Discovery.Groups {
		nodes = append(nodes, nodesOf(group))
	}
	return timed(func() {
		check(p.Groups.Refresh())
		for i, n := range p.Groups.NodeGroups() {
			for _, node := range nodes[i] {
				p.Groups.NodeGroupFor(nil, asg.NodeRef{ProviderID: node.GetProviderID(), Name: node.GetName()})
				p.Templates.Options(n.ID)
				p.Templates.Options(n.ID)
			}
			for range 3 {
				must(p.Groups.NodeGroup(n.ID))
			}
			p.Groups.Nodes(n)
			must(p.Templates.Node(n.ID, ""))
		}
	})
}
