// Package server serves the provider over gRPC, and its health and metrics
// over HTTP.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/asgprovider/asg-provider/internal/provider"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
	statuspb "github.com/asgprovider/asg-provider/proto/status"
)

// Limits on clients.
const (
	// maxRequestBytes has room to delete thousands of labelled nodes at once.
	maxRequestBytes = 16 << 20
	// maxStreams leaves room for reads beside hundreds of writes that wait for AWS.
	maxStreams = 256
	// A connection is pinged after silence for so long, and closed if as long again brings
	// no answer. That frees the replies that wait for a client that has stopped reading.
	pingAfter        = 15 * time.Second
	maxIdle          = 15 * time.Minute
	handshakeTimeout = 10 * time.Second
	// window is fixed, which spares a ping for each request.
	window = 1 << 20
	// streamWorkers spare each call a new goroutine, whose stack would have to grow.
	streamWorkers = 2
	// shutdownTimeout fits within a pod's default 30 s of grace.
	shutdownTimeout = 20 * time.Second
)

// Server serves one provider.
type Server struct {
	// Version and Selection, the flags that choose groups, are for the status. Set them before Serve.
	Version   string
	Selection []string

	provider    *provider.Provider
	service     *service
	security    *tls.Config
	log         *zap.Logger
	started     time.Time
	interceptor *interceptor
	health      *health.Server
	http        *http.Server
}

// New builds a server and registers its metrics. security is nil for plaintext.
func New(p *provider.Provider, security *tls.Config, log *zap.Logger, registry *prometheus.Registry) *Server {
	s := &Server{provider: p, security: security, log: log, started: time.Now(), interceptor: newInterceptor(log, registry), health: health.NewServer()}
	s.service = &service{Provider: p, log: log}
	s.setHealth(healthpb.HealthCheckResponse_NOT_SERVING)
	s.http = &http.Server{Handler: s.httpHandler(registry), ReadHeaderTimeout: handshakeTimeout, IdleTimeout: maxIdle}
	return s
}

// grpcServers gives each listener its own server, since they differ in security and services.
func (s *Server) grpcServers(on Listeners) map[net.Listener]*grpc.Server {
	servers := map[net.Listener]*grpc.Server{}
	add := func(listener net.Listener, options ...grpc.ServerOption) *grpc.Server {
		options = append(options, grpc.UnaryInterceptor(s.interceptor.intercept), grpc.StatsHandler(connections{}))
		server := grpc.NewServer(append(TransportOptions(), options...)...)
		healthpb.RegisterHealthServer(server, s.health)
		reflection.Register(server)
		// AWS's messages can name accounts and roles.
		if isLocal(listener.Addr()) {
			statuspb.RegisterStatusServer(server, statusService{server: s})
		}
		servers[listener] = server
		return server
	}
	for _, listener := range on.RPCs {
		var options []grpc.ServerOption
		// On a socket the autoscaler would want a certificate for the name "unix".
		if s.security != nil && !isSocket(listener.Addr()) {
			options = append(options, grpc.Creds(credentials.NewTLS(s.security)))
		}
		pb.RegisterCloudProviderServer(add(listener, options...), s.service)
	}
	if on.Status != nil {
		add(on.Status)
	}
	return servers
}

// TransportOptions are the server's limits and tuning.
func TransportOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxConcurrentStreams(maxStreams), grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: maxIdle, Time: pingAfter, Timeout: pingAfter}),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
	}
}

func (s *Server) httpHandler(registry *prometheus.Registry) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.interceptor.ready.Load() {
			http.Error(w, "waiting for the first sync with AWS", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

func (s *Server) setHealth(state healthpb.HealthCheckResponse_ServingStatus) {
	s.health.SetServingStatus("", state)
	s.health.SetServingStatus(pb.CloudProvider_ServiceDesc.ServiceName, state)
}

// Serve runs until ctx ends, and then lets writes in flight finish.
func (s *Server) Serve(ctx context.Context, on Listeners) error {
	addresses := func(key string, listeners ...net.Listener) zap.Field {
		return zap.String(key, strings.Join(targets(listeners...), " "))
	}
	s.log.Info("serving", addresses("address", on.RPCs...), addresses("status_address", on.Status), addresses("metrics_address", on.Metrics))
	tasks, ctx := errgroup.WithContext(ctx)
	servers := s.grpcServers(on)
	for listener, server := range servers {
		tasks.Go(func() error { return unless(grpc.ErrServerStopped, server.Serve(listener)) })
	}
	if on.Metrics != nil {
		tasks.Go(func() error { return unless(http.ErrServerClosed, s.http.Serve(on.Metrics)) })
	}
	s.provider.Run(ctx, func() {
		s.interceptor.ready.Store(true)
		s.setHealth(healthpb.HealthCheckResponse_SERVING)
		s.log.Info("ready", zap.Int("node_groups", len(s.provider.Groups.NodeGroups())))
	})

	s.log.Info("shutting down")
	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	s.health.Shutdown()
	var stopping sync.WaitGroup
	for _, server := range servers {
		stopping.Go(func() {
			// A health watch or a reflection stream would hold a graceful stop for ever.
			defer time.AfterFunc(shutdownTimeout/2, server.Stop).Stop()
			server.GracefulStop()
		})
	}
	stopping.Wait()
	s.provider.Groups.Close(deadline)
	s.http.Close()
	return tasks.Wait()
}

func unless(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
