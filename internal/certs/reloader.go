// Package certs provides a mutual TLS server configuration that follows its
// files on disk, so that certificates rotate without a restart.
package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
)

// pollInterval bounds how long a change goes unused: two polls. Polling, unlike
// file notifications, needs no care for the symlink swaps of Kubernetes Secrets.
const pollInterval = 2 * time.Second

// Reloader serves the last good set of TLS files. It is a prometheus.Collector
// of their expiry times.
type Reloader struct {
	files   Files
	allowed allowList
	log     *zap.Logger
	expiry  *prometheus.Desc
	current atomic.Pointer[material]

	// The rest belongs to the goroutine in Run.
	inUse       contents
	previous    contents
	lastFailure string
}

// Load reads the files once and fails unless all three are usable. A client
// must have one of allowedClients as its common name, a DNS name or a URI; an
// empty list admits every client that the authority signed.
func Load(files Files, allowedClients []string, log *zap.Logger) (*Reloader, error) {
	if files.Cert == "" || files.Key == "" || files.CA == "" {
		return nil, errors.New("mutual TLS needs all of --cert, --key-cert and --ca-cert")
	}
	allowed, err := newAllowList(allowedClients)
	if err != nil {
		return nil, err
	}
	r := &Reloader{
		files:   files,
		allowed: allowed,
		log:     log,
		expiry: prometheus.NewDesc("asg_provider_certificate_expiry_timestamp_seconds",
			"Unix time at which the server's certificate chain, or the first of the client authorities, expires.",
			[]string{"certificate"}, nil),
	}
	read, err := files.read()
	if err != nil {
		return nil, err
	}
	if err := r.adopt(read); err != nil {
		return nil, err
	}
	return r, nil
}

// Run follows the files until ctx ends. Call it once.
func (r *Reloader) Run(ctx context.Context) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			r.poll()
		}
	}
}

func (r *Reloader) poll() {
	err := r.reload()
	if err == nil {
		r.lastFailure = ""
		return
	}
	if err.Error() != r.lastFailure {
		r.lastFailure = err.Error()
		r.log.Warn("TLS files are unusable; keeping the last good set", zap.Error(err))
	}
}

// reload adopts a change only after two equal readings. A reading that
// straddles a swap, or a bundle cut between two certificates, parses well.
func (r *Reloader) reload() error {
	read, err := r.files.read()
	if err != nil {
		return err
	}
	settled := read == r.previous
	r.previous = read
	if read == r.inUse || !settled {
		return nil
	}
	return r.adopt(read)
}

func (r *Reloader) adopt(read contents) error {
	parsed, err := r.files.parse(read)
	if err != nil {
		return err
	}
	r.current.Store(parsed)
	r.inUse = read
	r.log.Info("loaded TLS files",
		zap.Time("server_expiry", parsed.serverExpiry),
		zap.Time("authority_expiry", parsed.authorityExpiry))
	return nil
}

// TLSConfig returns a configuration for gRPC's credentials.NewTLS. Each
// handshake uses the files in force at that moment.
func (r *Reloader) TLSConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			current := r.current.Load()
			return &tls.Config{
				MinVersion:   tls.VersionTLS12,
				Certificates: []tls.Certificate{current.pair},
				ClientCAs:    current.authorities,
				ClientAuth:   tls.RequireAndVerifyClientCert,
				// This replaces the outer configuration, and gRPC insists on ALPN.
				NextProtos: []string{"h2"},
				// Every connection must show a certificate that is trusted now.
				SessionTicketsDisabled: true,
				VerifyConnection:       r.verifyClient,
			}, nil
		},
	}
}

func (r *Reloader) verifyClient(state tls.ConnectionState) error {
	err := r.allowed.admit(state.PeerCertificates[0])
	if err != nil {
		r.log.Warn("refused a client; see --allowed-client", zap.Error(err))
	}
	return err
}

// Describe implements prometheus.Collector.
func (r *Reloader) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- r.expiry
}

// Collect implements prometheus.Collector.
func (r *Reloader) Collect(metrics chan<- prometheus.Metric) {
	current := r.current.Load()
	metrics <- prometheus.MustNewConstMetric(r.expiry, prometheus.GaugeValue, float64(current.serverExpiry.Unix()), "server")
	metrics <- prometheus.MustNewConstMetric(r.expiry, prometheus.GaugeValue, float64(current.authorityExpiry.Unix()), "authority")
}
