// Package servertest runs a server through real gRPC, calling a simulated AWS
// through the real SDK. Its clock is synctest's, so durations are exact and cost nothing.
package servertest

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/asgprovider/asg-provider/deploy/iam"
	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/discovery"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/cluster/clustertest"
	"github.com/asgprovider/asg-provider/internal/provider"
	"github.com/asgprovider/asg-provider/internal/server"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

const (
	// Deadline is the autoscaler's default for every RPC.
	Deadline = 5 * time.Second
	// NextPoll is the promised time for a change in AWS to show.
	NextPoll = 30 * time.Second
)

type tags = map[string]string

// World is one replica of the provider, its client, and the account that it sees.
type World struct {
	*testing.T
	pb.CloudProviderClient
	Sim *awssim.Sim
	// Kube is the cluster, which only moves read.
	Kube *clustertest.Server
	// These are the server's flags, which Start reads.
	Config           asg.Config
	Discovery, Nodes []string
	Cluster          string
	// Prepare, if set, stands for the remaining flags.
	Prepare func(*provider.Provider)

	Provider *provider.Provider
	Conn     *grpc.ClientConn
	Metrics  *bufconn.Listener
	// Stop shuts the server down as SIGTERM does.
	Stop func()

	rpcs     *bufconn.Listener
	registry *prometheus.Registry
	logs     *observer.ObservedLogs
	// cutOff is set while the running process cannot reach AWS.
	cutOff *atomic.Bool
}

// Run runs a test, in parallel with others, on an empty account.
func Run(t *testing.T, test func(*World)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // Calls that were on their way to AWS arrive.
		test((&World{T: t, Sim: awssim.New(), Kube: clustertest.New(), Discovery: []string{simtest.Discovery}}).Replica())
	})
}

// Replica is another process, not yet started, with the same flags and account.
func (w *World) Replica() *World {
	replica := &World{T: w.T, Sim: w.Sim, Kube: w.Kube, Prepare: w.Prepare, Config: w.Config, Discovery: w.Discovery, Nodes: w.Nodes, Cluster: w.Cluster, Stop: func() {}}
	w.T.Cleanup(func() {
		if replica.Stop(); w.Failed() && replica.logs != nil {
			for _, entry := range replica.logs.All()[:min(replica.logs.Len(), 100)] {
				w.Log(entry.Time.Format("04:05.000"), entry.Message, entry.ContextMap())
			}
		}
	})
	return replica
}

// CutOff makes every call from this replica fail before it reaches AWS, or ends that.
func (w *World) CutOff(cut bool) { w.cutOff.Store(cut) }

// Kill ends the process with no chance to write anything more.
func (w *World) Kill() {
	w.CutOff(true)
	w.Stop()
}

type cuttable struct {
	aws.HTTPClient
	cut *atomic.Bool
}

func (c cuttable) Do(request *http.Request) (*http.Response, error) {
	if c.cut.Load() {
		return nil, syscall.ENETUNREACH
	}
	return c.HTTPClient.Do(request)
}

// Add creates a group that launches at AWS's own pace. See simtest.Add.
func (w *World) Add(group awsapi.Group) { w.AddLive(awssim.Group{Group: group}) }

// AddLive is Add for a group that behaves in some way of its own.
func (w *World) AddLive(group awssim.Group) { simtest.Add(w.Sim, group, awsapi.LaunchTemplate{}) }

// Latency sets the round trip of each call to AWS.
func (w *World) Latency(d time.Duration) {
	w.Sim.Configure(func(s *awssim.Settings) { s.Latency = d })
}

// ReadLag makes each read show a state so old.
func (w *World) ReadLag(d time.Duration) {
	w.Sim.Configure(func(s *awssim.Settings) { s.ReadLag = func() time.Duration { return d } })
}

// Loop begins a loop every ten seconds for so long, as a running autoscaler does.
func (w *World) Loop(d time.Duration) {
	w.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(min(10*time.Second, time.Until(end))) {
		w.OK(w.BeginLoop())
	}
}

// Before runs f just before the next call of an action takes effect.
func (w *World) Before(action string, f func() awssim.Fault) {
	var once sync.Once
	w.Sim.Configure(func(s *awssim.Settings) {
		s.Intercept = func(called string) (fault awssim.Fault) {
			if called == action {
				once.Do(func() { fault = f() })
			}
			return fault
		}
	})
}

// AllowPolicy limits the role to one of the shipped policies, plus some actions.
func (w *World) AllowPolicy(name string, extra ...string) {
	text, err := iam.Policies.ReadFile(name + ".json")
	w.OK(err)
	var policy struct{ Statement []struct{ Action []string } }
	w.OK(json.Unmarshal(text, &policy))
	for _, statement := range policy.Statement {
		extra = append(extra, statement.Action...)
	}
	w.Sim.Configure(func(s *awssim.Settings) { s.Allowed = extra })
}

// Start serves, and allows time for the first sync.
func (w *World) Start() {
	w.Stop()
	var err error
	w.Config.Selector, err = discovery.ParseSelector(w.Discovery, w.Nodes, w.Cluster)
	w.OK(err)
	core, logs := observer.New(zap.InfoLevel)
	log, rpcs := zap.New(core), bufconn.Listen(1<<20)
	w.logs, w.registry, w.Metrics = logs, prometheus.NewPedanticRegistry(), bufconn.Listen(1<<20)
	account := simtest.Config(w.Sim)
	w.cutOff = new(atomic.Bool)
	account.HTTPClient = cuttable{account.HTTPClient, w.cutOff}
	w.Provider = provider.New(w.Config, account, log, w.registry)
	w.Provider.Moves.Cluster = w.Kube.Client()
	if w.Prepare != nil {
		w.Prepare(w.Provider)
	}
	srv := server.New(w.Provider, nil, log, w.registry)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- srv.Serve(ctx, server.Listeners{RPCs: []net.Listener{rpcs}, Metrics: w.Metrics}) }()
	w.rpcs = rpcs
	w.connect()
	w.Stop = sync.OnceFunc(func() {
		cancel()
		if err := <-served; err != nil {
			w.Error(err)
		}
		w.Conn.Close()
	})
	for range 300 {
		if time.Sleep(100 * time.Millisecond); w.Logged("ready") > 0 {
			return
		}
	}
}

func (w *World) connect() {
	rpcs := w.rpcs
	conn, err := grpc.NewClient("passthrough:provider", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return rpcs.DialContext(ctx) }),
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			ctx, cancel := context.WithTimeout(ctx, Deadline)
			defer cancel()
			return invoke(ctx, method, in, out, conn, options...)
		}))
	w.OK(err)
	w.Conn, w.CloudProviderClient = conn, pb.NewCloudProviderClient(conn)
}

// Reconnect closes the client's connection. The next call opens another.
func (w *World) Reconnect() {
	w.Conn.Close()
	w.connect()
}

// Visit runs another client of the same server, on a connection that closes afterwards.
func (w *World) Visit(client func(*World)) {
	visitor := *w
	visitor.connect()
	defer visitor.Conn.Close()
	client(&visitor)
}
