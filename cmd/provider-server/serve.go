package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/certs"
	"github.com/asgprovider/asg-provider/internal/cluster"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/server"
)

// serving is the flags of a server.
type serving struct {
	selection
	addresses           server.Addresses
	insecurePlaintext   bool
	tls                 certs.Files
	allowedClients      []string
	logLevel, logFormat string
	maxExtraNodes       move.Bound
	kubeconfig          string
	autoscaler          move.Autoscaler
	// simulated keeps the demo away from any real cluster.
	simulated bool
}

func (s *serving) register(flags *pflag.FlagSet, logFormat string) {
	s.selection.register(flags)
	flags.StringArrayVar(&s.addresses.RPCs, "address", []string{defaultAddress}, "serve gRPC on this `address`, HOST:PORT or unix:///PATH; repeatable. A socket has mode 0660 and never uses TLS")
	flags.StringVar(&s.addresses.Status, "status-address", "", "also answer the status command, without TLS, on this loopback or socket `address`")
	flags.StringVar(&s.addresses.Metrics, "metrics-address", "127.0.0.1:8087", "serve /metrics, /healthz and /readyz on this `HOST:PORT`; empty for none")
	flags.StringVar(&s.tls.Cert, "cert", "", "mutual TLS: the server's certificate `file`")
	flags.StringVar(&s.tls.Key, "key-cert", "", "mutual TLS: the server's key `file`")
	flags.StringVar(&s.tls.CA, "ca-cert", "", "mutual TLS: the `file` of authorities that sign clients")
	flags.StringArrayVar(&s.allowedClients, "allowed-client", nil, "admit only clients with this common `name`, DNS name or URI; repeatable")
	flags.BoolVar(&s.insecurePlaintext, "insecure-plaintext", false, "serve without TLS off loopback, so that anyone who can connect can delete nodes")
	flags.BoolVar(&s.config.ReadOnly, "read-only", false, "log and refuse every write")
	flags.BoolVar(&s.config.SyncSizeLimits, "sync-size-limits", false, "write the limits in --nodes to the groups, never so as to terminate an instance")
	flags.DurationVar(&s.config.StuckLaunchTimeout, "stuck-launch-timeout", asg.DefaultStuckLaunchTimeout, "report an instance as failed once it has been pending this long")
	s.maxExtraNodes = move.DefaultMaxExtraNodes
	flags.Var(&s.maxExtraNodes, "max-move-extra-nodes", "bound the nodes that all moves together add ahead of their pods to this `number`, or to a percentage of all managed nodes")
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "read the cluster for moves with this `file`, in place of KUBECONFIG or the pod's service account")
	s.autoscaler.Register(flags)
	flags.StringVar(&s.logLevel, "log-level", "info", "least `level` to log: debug, info, warn or error")
	flags.StringVar(&s.logFormat, "log-format", logFormat, "log `format`: json or console")
}

func serveCommand() *cobra.Command {
	var flags serving
	cmd := &cobra.Command{
		Use:   "provider-server",
		Short: "Serve AWS Auto Scaling groups to the Kubernetes Cluster Autoscaler",
		Long: `Serve AWS Auto Scaling groups to the Kubernetes Cluster Autoscaler, over externalgrpc.

The region and credentials come from the AWS SDK's standard settings, such as AWS_REGION.`,
		Example: "  provider-server --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/my-cluster\n  provider-server demo",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.serve(cmd, awsapi.LoadConfig, func(server.Listeners) {})
		},
	}
	flags.register(cmd.Flags(), "json")
	return cmd
}

func (s *serving) serve(cmd *cobra.Command, loadAccount func(context.Context) (aws.Config, error), listening func(server.Listeners)) error {
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	log, err := newLogger(cmd.ErrOrStderr(), s.logLevel, s.logFormat)
	if err != nil {
		return err
	}
	config, err := s.parse()
	if err != nil {
		return err
	}
	if config.StuckLaunchTimeout <= 0 {
		return errors.New("--stuck-launch-timeout must be positive, such as 15m")
	}
	registry := newRegistry()
	if s.tagsFile != nil {
		go s.tagsFile.Watch(ctx, log)
		registry.MustRegister(s.tagsFile.Collector())
	}
	var security *tls.Config
	if s.tls != (certs.Files{}) || len(s.allowedClients) > 0 {
		reloader, err := certs.Load(s.tls, s.allowedClients, log)
		if err != nil {
			return err
		}
		go reloader.Run(ctx)
		registry.MustRegister(reloader)
		security = reloader.TLSConfig()
	}
	account, err := loadAccount(ctx)
	if err != nil {
		return err
	}
	s.addresses.AnyInterface = security != nil || s.insecurePlaintext
	listeners, err := server.Listen(s.addresses)
	if err != nil {
		return err
	}
	listening(listeners)
	p := s.newProvider(config, account, log, registry)
	p.Moves.MaxExtraNodes = s.maxExtraNodes
	p.Moves.Autoscaler = s.autoscaler
	// Scaling does not depend on the cluster, so a fault here only blocks moves.
	if !s.simulated {
		p.Moves.Cluster, p.Moves.NoCluster = cluster.Open(s.kubeconfig)
	}
	srv := server.New(p, security, log, registry)
	srv.Version, srv.Selection = buildVersion(), selectionArgs(cmd.Flags())
	return srv.Serve(ctx, listeners)
}

func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	promauto.With(registry).NewGauge(prometheus.GaugeOpts{
		Name: "asg_provider_build_info", Help: "Always 1.",
		ConstLabels: prometheus.Labels{"version": buildVersion(), "goversion": runtime.Version()},
	}).Set(1)
	return registry
}

func newLogger(out io.Writer, levelName, format string) (*zap.Logger, error) {
	level, err := zapcore.ParseLevel(strings.ToLower(strings.TrimSpace(levelName)))
	if err != nil {
		return nil, fmt.Errorf("--log-level=%q is unknown: use debug, info, warn or error", levelName)
	}
	fields := zap.NewProductionEncoderConfig()
	fields.EncodeTime, fields.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder, known := map[string]func(zapcore.EncoderConfig) zapcore.Encoder{
		"json": zapcore.NewJSONEncoder, "console": zapcore.NewConsoleEncoder,
	}[strings.ToLower(strings.TrimSpace(format))]
	if !known {
		return nil, fmt.Errorf("--log-format=%q is unknown: use json or console", format)
	}
	return zap.New(zapcore.NewCore(encoder(fields), zapcore.Lock(zapcore.AddSync(logLines{out})), level)), nil
}
