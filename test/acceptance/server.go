package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
	"github.com/asgprovider/asg-provider/test/process"
)

// rpcTimeout is generous: the suite tests what the server does, not how fast.
const rpcTimeout = time.Minute

// server is the real binary, managing one trial's group.
type server struct {
	pb.CloudProviderClient
	t              *trial
	metricsAddress string
	stop           context.CancelFunc
	exited         chan struct{}
	log            bytes.Buffer
}

func (t *trial) freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	t.must(err)
	defer listener.Close()
	return listener.Addr().String()
}

func (t *trial) startServer(flags ...string) *server {
	address, metricsAddress := t.freeAddress(), t.freeAddress()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			ctx, cancel := context.WithTimeout(ctx, rpcTimeout)
			defer cancel()
			return invoke(ctx, method, in, out, conn, options...)
		}))
	t.must(err)

	alive, stop := context.WithCancel(t.ctx)
	p := &server{CloudProviderClient: pb.NewCloudProviderClient(conn), t: t, metricsAddress: metricsAddress, stop: stop, exited: make(chan struct{})}
	command := process.Command(alive, t.server, append(flags, "--address="+address, "--metrics-address="+metricsAddress, "--log-format=console",
		"--cluster-name="+t.name, "--node-group-auto-discovery=asg:tag="+groupTag+"="+t.group)...)
	command.Env, command.Stderr = append(os.Environ(), t.serverEnv...), &p.log
	t.servers = append(t.servers, p)
	go func() {
		defer close(p.exited)
		defer conn.Close()
		fmt.Fprintln(&p.log, "ended:", command.Run())
	}()
	t.until("the server to list the group", func() bool {
		select {
		case <-p.exited:
			t.abandon("the server ended")
		default:
		}
		conn.ResetConnectBackoff()
		reply, _ := p.NodeGroups(t.ctx, &pb.NodeGroupsRequest{}) // It fails until the server is ready.
		return len(reply.GetNodeGroups()) == 1
	})
	return p
}

// kill ends the server as a crash would.
func (p *server) kill() {
	p.stop()
	<-p.exited
}

// logTail is the end of the log of a server that has been killed.
func (p *server) logTail() (tail string) {
	lines := slices.Collect(strings.Lines(strings.ReplaceAll(p.log.String(), "\t", " ")))
	for _, line := range lines[max(0, len(lines)-10):] {
		tail += "\nlog: " + strings.TrimSpace(line)
	}
	return tail
}

func (p *server) increase() {
	_, err := p.NodeGroupIncreaseSize(p.t.ctx, &pb.NodeGroupIncreaseSizeRequest{Id: p.t.group, Delta: 1})
	p.t.must(err)
}

func (p *server) delete(node *pb.Instance) {
	_, err := p.NodeGroupDeleteNodes(p.t.ctx, &pb.NodeGroupDeleteNodesRequest{Id: p.t.group, Nodes: []*pb.ExternalGrpcNode{{ProviderID: node.GetId()}}})
	p.t.must(err)
}

func (p *server) target() int {
	reply, err := p.NodeGroupTargetSize(p.t.ctx, &pb.NodeGroupTargetSizeRequest{Id: p.t.group})
	p.t.must(err)
	return int(reply.GetTargetSize())
}

// nodes starts with Refresh, as each of the autoscaler's loops does.
func (p *server) nodes() []*pb.Instance {
	_, err := p.Refresh(p.t.ctx, &pb.RefreshRequest{})
	p.t.must(err)
	reply, err := p.NodeGroupNodes(p.t.ctx, &pb.NodeGroupNodesRequest{Id: p.t.group})
	p.t.must(err)
	return reply.GetInstances()
}

func (p *server) untilNode(what string, condition func(*pb.Instance) bool) (node *pb.Instance) {
	p.t.until(what, func() bool {
		nodes := p.nodes()
		if i := slices.IndexFunc(nodes, condition); i >= 0 {
			node = nodes[i]
		}
		return node != nil
	})
	return node
}

// assumeRole gives the servers a session that may do only what both the role
// and the shipped policy allow, on this run's groups.
func (s *suite) assumeRole(ctx context.Context) error {
	text, err := os.ReadFile(s.policy)
	if err != nil {
		return err
	}
	policy, err := compactPolicy(bytes.ReplaceAll(text, []byte("CLUSTER_NAME"), []byte(s.name)))
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", s.policy, err)
	}
	out, err := s.sts.AssumeRole(ctx, &sts.AssumeRoleInput{RoleArn: &s.role, RoleSessionName: &s.name, Policy: &policy})
	if err != nil {
		return fmt.Errorf("cannot assume ROLE: %s", awsapi.Describe(err))
	}
	key := aws.ToString(out.Credentials.AccessKeyId)
	secret := aws.ToString(out.Credentials.SecretAccessKey)
	token := aws.ToString(out.Credentials.SessionToken)
	s.serverEnv = append(s.serverEnv, "AWS_ACCESS_KEY_ID="+key, "AWS_SECRET_ACCESS_KEY="+secret, "AWS_SESSION_TOKEN="+token)
	limited := s.config
	limited.Credentials = credentials.NewStaticCredentialsProvider(key, secret, token)
	s.session = newClient(limited)
	return nil
}

// compactPolicy joins the statements that differ only in their actions, because
// STS takes at most 2,048 characters.
func compactPolicy(text []byte) (string, error) {
	type statement struct {
		Effect    string
		Action    []string
		Resource  json.RawMessage
		Condition map[string]map[string]json.RawMessage `json:",omitempty"`
	}
	var policy struct {
		Version   string
		Statement []statement
	}
	if err := json.Unmarshal(text, &policy); err != nil {
		return "", err
	}
	var joined []statement
	for _, next := range policy.Statement {
		i := slices.IndexFunc(joined, func(s statement) bool {
			return s.Effect == next.Effect && bytes.Equal(s.Resource, next.Resource) && reflect.DeepEqual(s.Condition, next.Condition)
		})
		if i < 0 {
			joined = append(joined, next)
		} else {
			joined[i].Action = append(joined[i].Action, next.Action...)
		}
	}
	policy.Statement = joined
	text, err := json.Marshal(policy)
	return string(text), err
}
