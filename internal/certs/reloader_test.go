package certs

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	"github.com/asgprovider/asg-provider/internal/certs/certstest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func issue(t *testing.T, dir string) *certstest.Set {
	t.Helper()
	set, err := certstest.Issue(dir)
	check(t, err)
	return set
}

func filesOf(set *certstest.Set) Files {
	return Files{Cert: set.Server.Cert, Key: set.Server.Key, CA: set.CA}
}

func clientOf(t *testing.T, set *certstest.Set, pair certstest.Pair) *tls.Config {
	t.Helper()
	config, err := set.ClientConfig(pair)
	check(t, err)
	return config
}

func text(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

// server is a gRPC health service behind a Reloader.
type server struct {
	*Reloader
	address string
	logs    *observer.ObservedLogs
}

func serve(t *testing.T, files Files, allowed ...string) server {
	t.Helper()
	core, logs := observer.New(zap.WarnLevel)
	reloader, err := Load(files, allowed, zap.New(core))
	check(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	rpc := grpc.NewServer(grpc.Creds(credentials.NewTLS(reloader.TLSConfig())))
	grpc_health_v1.RegisterHealthServer(rpc, health.NewServer())
	go func() { _ = rpc.Serve(listener) }()
	t.Cleanup(rpc.Stop)
	return server{Reloader: reloader, address: listener.Addr().String(), logs: logs}
}

// call makes one RPC on a new connection; a nil config means plaintext.
func (s server) call(t *testing.T, config *tls.Config, options ...grpc.CallOption) error {
	t.Helper()
	transport := insecure.NewCredentials()
	if config != nil {
		transport = credentials.NewTLS(config)
	}
	conn, err := grpc.NewClient(s.address, grpc.WithTransportCredentials(transport))
	check(t, err)
	defer func() { _ = conn.Close() }()
	_, err = grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}, options...)
	return err
}

func (s server) settle() {
	for range 3 {
		s.poll()
	}
}

func TestOnlyClientsOfTheAuthorityConnect(t *testing.T) {
	set, stranger := issue(t, t.TempDir()), issue(t, t.TempDir())
	s := serve(t, filesOf(set))
	check(t, s.call(t, clientOf(t, set, set.Client)))

	anonymous := clientOf(t, set, set.Client)
	anonymous.Certificates = nil
	for name, config := range map[string]*tls.Config{
		"no certificate":       anonymous,
		"another authority":    clientOf(t, set, stranger.Client),
		"a server certificate": clientOf(t, set, set.Server),
		"plaintext":            nil,
	} {
		if s.call(t, config) == nil {
			t.Errorf("a client with %s was served", name)
		}
	}
}

func TestAllowedClients(t *testing.T) {
	set := issue(t, t.TempDir())
	pair, err := set.IssueClient("named", certstest.Identity{
		CommonName: "autoscaler",
		DNSNames:   []string{"ca.kube-system.svc"},
		URIs:       []*url.URL{{Scheme: "spiffe", Host: "cluster.local", Path: "/sa/ca"}},
	})
	check(t, err)
	for served, names := range map[bool][]string{
		true:  {"autoscaler", " autoscaler\n", "CA.kube-system.svc", "spiffe://cluster.local/sa/ca"},
		false: {"auto", "*.kube-system.svc", "spiffe://cluster.local/sa/CA", "spiffe://cluster.local/sa"},
	} {
		for _, allowed := range names {
			s := serve(t, filesOf(set), "someone-else", allowed)
			if err := s.call(t, clientOf(t, set, pair)); (err == nil) != served {
				t.Errorf("allowing %q: call returned %v, want served=%t", allowed, err, served)
			}
			if logged := s.logs.Len() > 0; logged == served {
				t.Errorf("allowing %q: refusal logged=%t", allowed, logged)
			}
		}
	}
}

func TestRunFollowsReplacedFiles(t *testing.T) {
	dir := t.TempDir()
	old := issue(t, dir)
	oldClient := clientOf(t, old, old.Client)
	s := serve(t, filesOf(old))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	go s.Run(ctx)

	renewed := issue(t, dir)
	newClient := clientOf(t, renewed, renewed.Client)
	for s.call(t, newClient) != nil {
		check(t, ctx.Err())
		time.Sleep(100 * time.Millisecond)
	}
	oldClient.RootCAs = newClient.RootCAs
	if s.call(t, oldClient) == nil {
		t.Error("a client of the replaced authority was served")
	}
}

func TestSecretSymlinkSwap(t *testing.T) {
	mount, oldDir, newDir := t.TempDir(), t.TempDir(), t.TempDir()
	old, renewed := issue(t, oldDir), issue(t, newDir)
	publish := func(dir string) {
		check(t, os.Symlink(dir, filepath.Join(mount, "..data_tmp")))
		check(t, os.Rename(filepath.Join(mount, "..data_tmp"), filepath.Join(mount, "..data")))
	}
	link := func(name string) string {
		check(t, os.Symlink(filepath.Join("..data", name), filepath.Join(mount, name)))
		return filepath.Join(mount, name)
	}
	publish(oldDir)
	s := serve(t, Files{Cert: link("server.crt"), Key: link("server.key"), CA: link("ca.crt")})
	check(t, s.call(t, clientOf(t, old, old.Client)))

	publish(newDir)
	check(t, os.RemoveAll(oldDir))
	s.settle()
	check(t, s.call(t, clientOf(t, renewed, renewed.Client)))
}

func TestHalfWrittenFilesKeepTheLastGoodSet(t *testing.T) {
	next := issue(t, t.TempDir())
	cert, key, ca := text(t, next.Server.Cert), text(t, next.Server.Key), text(t, next.CA)
	for name, damage := range map[string]func(Files){
		"new certificate, old key": func(f Files) { write(t, f.Cert, cert) },
		"truncated key":            func(f Files) { write(t, f.Cert, cert); write(t, f.Key, key[:60]) },
		"truncated intermediate":   func(f Files) { write(t, f.Cert, cert+ca[:200]); write(t, f.Key, key) },
		"empty authority":          func(f Files) { write(t, f.CA, "") },
		"truncated bundle":         func(f Files) { write(t, f.CA, ca+text(t, f.CA)[:200]) },
		"missing key":              func(f Files) { check(t, os.Remove(f.Key)) },
	} {
		t.Run(name, func(t *testing.T) {
			set := issue(t, t.TempDir())
			files := filesOf(set)
			s := serve(t, files)
			damage(files)
			s.settle()
			check(t, s.call(t, clientOf(t, set, set.Client)))
			if s.logs.Len() != 1 {
				t.Errorf("got warnings %v, want one", s.logs.All())
			}

			write(t, files.Cert, cert)
			write(t, files.Key, key)
			write(t, files.CA, ca)
			s.settle()
			check(t, s.call(t, clientOf(t, next, next.Client)))
		})
	}
}

func TestBundleCaughtBetweenCertificatesIsNotUsed(t *testing.T) {
	set, next := issue(t, t.TempDir()), issue(t, t.TempDir())
	s := serve(t, filesOf(set))
	bundle := text(t, next.CA) + text(t, set.CA)

	write(t, set.CA, text(t, next.CA))
	s.poll()
	check(t, s.call(t, clientOf(t, set, set.Client)))

	write(t, set.CA, "# Saved on Windows\r\n"+strings.ReplaceAll(bundle, "\n", "\r\n"))
	s.settle()
	check(t, s.call(t, clientOf(t, set, set.Client)))
	check(t, s.call(t, clientOf(t, set, next.Client)))
}

func TestSessionsAreNotResumed(t *testing.T) {
	set := issue(t, t.TempDir())
	s := serve(t, filesOf(set))
	config := clientOf(t, set, set.Client)
	config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	check(t, s.call(t, config))

	var second peer.Peer
	check(t, s.call(t, config, grpc.Peer(&second)))
	if info, ok := second.AuthInfo.(credentials.TLSInfo); !ok || info.State.DidResume {
		t.Errorf("the second connection was not a full handshake: %+v", second.AuthInfo)
	}
}

func TestLoadNamesTheCause(t *testing.T) {
	set := issue(t, t.TempDir())
	good := filesOf(set)
	for _, tc := range []struct {
		files   Files
		allowed []string
		want    string
	}{
		{files: Files{Cert: good.Cert, Key: good.Key}, want: "--ca-cert"},
		{files: Files{Cert: good.Cert, Key: good.Key, CA: good.CA + ".gone"}, want: "ca.crt.gone"},
		{files: Files{Cert: good.Cert, Key: set.Client.Key, CA: good.CA}, want: "does not match"},
		{files: Files{Cert: good.Cert, Key: good.Key, CA: good.Key}, want: "no PEM certificate"},
		{files: good, allowed: []string{" "}, want: "name is empty"},
	} {
		if _, err := Load(tc.files, tc.allowed, zap.NewNop()); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("Load(%+v, %q) = %v, want an error with %q", tc.files, tc.allowed, err, tc.want)
		}
	}
}

func TestExpiryMetric(t *testing.T) {
	set := issue(t, t.TempDir())
	want := map[string]float64{}
	for label, path := range map[string]string{"server": set.Server.Cert, "authority": set.CA} {
		parsed, err := parseCertificates([]byte(text(t, path)))
		check(t, err)
		want[label] = float64(parsed[0].NotAfter.Unix())
	}

	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(serve(t, filesOf(set)).Reloader)
	families, err := registry.Gather()
	check(t, err)
	got := map[string]float64{}
	for _, metric := range families[0].GetMetric() {
		got[metric.GetLabel()[0].GetValue()] = metric.GetGauge().GetValue()
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("expiry (-want +got):\n%s", diff)
	}
}
