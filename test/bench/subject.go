package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/certs/certstest"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

const (
	discoveryFlag = "--node-group-auto-discovery=" + simtest.Discovery
	// fencedFor outlasts the time after a connection's first call in which the provider fences its writes.
	fencedFor = 37 * time.Second
)

type program int

const (
	ourServer program = iota
	peerServer
	baselineServer
	emptyHandlers
)

type transport int

const (
	socket transport = iota
	tcp
	mutualTLS
)

// setup is a program, and how it is reached. Its name heads a column.
type setup struct {
	name      string
	program   program
	transport transport
}

var (
	sidecar  = setup{"Socket", ourServer, socket}
	oursTCP  = setup{"TCP", ourServer, tcp}
	oursTLS  = setup{"Mutual TLS", ourServer, mutualTLS}
	peer     = setup{"Peer", peerServer, tcp}
	peerTLS  = setup{"Peer, mutual TLS", peerServer, mutualTLS}
	baseline = setup{"Baseline", baselineServer, socket}
	floor    = setup{"Floor", emptyHandlers, socket}
)

// subject is a server process with an account of its own.
type subject struct {
	pb.CloudProviderClient
	setup
	shape                   shape
	sim                     *awssim.Sim
	aws                     *awssim.Server
	nodes                   [][]*pb.ExternalGrpcNode // By group.
	address, metricsAddress string
	// cluster is nil unless the account has moves or replacements.
	cluster *cluster
	// selection is the flags that choose groups.
	selection []string

	dir                   string
	command               *exec.Cmd
	conn                  *grpc.ClientConn
	started, firstRefresh time.Time
}

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func (o options) path(p program) string {
	return [...]string{ourServer: o.server, peerServer: o.peer, baselineServer: o.baseline, emptyHandlers: must(os.Executable())}[p]
}

// available leaves out the setups whose program was not given.
func (o options) available(setups ...setup) []setup {
	return slices.DeleteFunc(setups, func(s setup) bool { return o.path(s.program) == "" })
}

func (o options) start(how setup, account shape) *subject {
	s := &subject{setup: how, shape: account, sim: account.build(), address: freeAddress(), selection: []string{discoveryFlag}, dir: must(os.MkdirTemp("", "bench"))}
	s.aws = must(s.sim.Listen())
	for _, group := range s.sim.Groups() {
		s.nodes = append(s.nodes, nodesOf(group))
	}
	if account.fileEntries > 0 {
		s.selection = append(s.selection, "--group-tags="+s.write("tags.yaml", account.tagsFile()))
	}
	if how.transport == socket {
		s.address = "unix://" + filepath.Join(s.dir, "provider.sock")
	}
	args, security := append([]string{"--address=" + s.address}, s.selection...), insecure.NewCredentials()
	if how.transport == mutualTLS {
		set := must(certstest.Issue(s.dir))
		args = append(args, "--cert="+set.Server.Cert, "--key-cert="+set.Server.Key, "--ca-cert="+set.CA)
		security = credentials.NewTLS(must(set.ClientConfig(set.Client)))
	}
	if account.movers+account.replacers > 0 {
		if kubeconfig := s.serveCluster(); how.program == ourServer {
			args = append(args, "--kubeconfig="+kubeconfig)
		}
	}
	switch how.program {
	case ourServer, baselineServer:
		s.metricsAddress = freeAddress()
		args = append(args, "--metrics-address="+s.metricsAddress)
	case peerServer:
		args = append(args, "--cloud-provider=aws", "--cloud-config="+s.write("cloud.conf", []byte(s.aws.InTreeCloudConfig())))
	case emptyHandlers:
		args = []string{"-floor=" + s.address}
	}
	s.command = s.prepare(o.path(how.program), args...)
	s.started = time.Now()
	check(s.command.Start())
	s.conn = must(grpc.NewClient(s.address, grpc.WithTransportCredentials(security), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 5 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: time.Minute}),
		// Like the autoscaler's, every call carries a deadline.
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			return invoke(ctx, method, in, out, conn, options...)
		})))
	s.CloudProviderClient = pb.NewCloudProviderClient(s.conn)
	return s
}

// prepare gives a program the simulator, and a closed port for any other host.
func (s *subject) prepare(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Env = append(s.aws.Environ(), "HTTPS_PROXY=http://127.0.0.1:9", "HOME="+s.dir)
	return command
}

// write saves a file for the subject, and gives its path.
func (s *subject) write(name string, content []byte) string {
	path := filepath.Join(s.dir, name)
	check(os.WriteFile(path, content, 0o600))
	return path
}

func (s *subject) stop() {
	s.conn.Close()
	_ = s.command.Process.Kill() // It may have ended already.
	_ = s.command.Wait()
	s.aws.Close()
	if s.cluster != nil {
		s.cluster.listener.Close()
	}
	os.RemoveAll(s.dir)
}

// awaitTemplates returns the time from the start until each has been served.
func (s *subject) awaitTemplates() time.Duration {
	for i := range s.shape.groups {
		for {
			_, err := s.NodeGroupTemplateNodeInfo(context.Background(), &pb.NodeGroupTemplateNodeInfoRequest{Id: groupName(i)})
			if err == nil {
				break
			}
			if time.Since(s.started) > 3*time.Minute {
				panic(fmt.Errorf("%s serves no template: %w", s.name, err))
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
	return time.Since(s.started)
}

// settle goes on calling, as an autoscaler does, until writes need no fence.
func (s *subject) settle() {
	for s.refresh(); time.Since(s.firstRefresh) < fencedFor; s.refresh() {
		time.Sleep(time.Second)
	}
}

func (s *subject) cpuTime() (total time.Duration) {
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", s.command.Process.Pid))) {
		text, _ := os.ReadFile(path) // A thread may have ended.
		onCPU, _, _ := strings.Cut(string(text), " ")
		nanoseconds, _ := strconv.ParseInt(onCPU, 10, 64)
		total += time.Duration(nanoseconds)
	}
	return total
}

// numberAfter reads the value on the line that starts with name.
func numberAfter(name, text string) float64 {
	return must(strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + `\s+(\S+)`).FindStringSubmatch(text)[1], 64))
}

func (s *subject) peakMiB() float64 { return s.statusMiB("VmHWM:") }

func (s *subject) statusMiB(name string) float64 {
	return numberAfter(name, string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.command.Process.Pid))))) / 1024
}
