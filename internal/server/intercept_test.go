package server

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

func TestAPanicFailsOneCall(t *testing.T) {
	// Without a provider, every handler that needs one panics.
	s := New(nil, nil, zap.NewNop(), prometheus.NewRegistry())
	s.interceptor.ready.Store(true)
	on, err := Listen("127.0.0.1:0", "", false)
	if err != nil {
		t.Fatal(err)
	}
	go s.grpc.Serve(on.RPCs) //nolint:errcheck // It ends with Stop.
	defer s.grpc.Stop()
	conn, err := grpc.NewClient(on.RPCs.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	client := pb.NewCloudProviderClient(conn)
	if _, err := client.NodeGroups(t.Context(), &pb.NodeGroupsRequest{}); status.Code(err) != codes.Internal {
		t.Errorf("the call that panics: %v", err)
	}
	if _, err := client.GPULabel(t.Context(), &pb.GPULabelRequest{}); err != nil {
		t.Errorf("the next call: %v", err)
	}
}
