// Package certstest issues throwaway certificates for tests and benchmarks.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

// ClientName is the common name of the client certificate that Issue writes.
const ClientName = "cluster-autoscaler"

const (
	authorityLifetime = 48 * time.Hour
	leafLifetime      = 24 * time.Hour
)

// Pair holds the paths of a certificate and its key.
type Pair struct{ Cert, Key string }

// Identity is what a client certificate says of its holder.
type Identity struct {
	CommonName string
	DNSNames   []string
	URIs       []*url.URL
}

// Set is an authority with one server and one client certificate, on disk.
type Set struct {
	// CA is the path of the authority's certificate.
	CA string
	// Server is valid for localhost and the loopback addresses.
	Server Pair
	// Client is named ClientName.
	Client Pair

	dir       string
	authority *x509.Certificate
	key       *ecdsa.PrivateKey
}

// Issue writes a new authority (ca.crt), server pair (server.crt, server.key)
// and client pair (client.crt, client.key) into dir, replacing earlier ones.
func Issue(dir string) (*Set, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	s := &Set{CA: filepath.Join(dir, "ca.crt"), dir: dir, key: key, authority: &x509.Certificate{
		Subject:               pkix.Name{CommonName: "test authority"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}}
	if s.authority, err = s.sign(s.CA, s.authority, key, authorityLifetime); err != nil {
		return nil, err
	}
	s.Server, err = s.issue("server", &x509.Certificate{
		Subject:     pkix.Name{CommonName: "provider-server"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if err != nil {
		return nil, err
	}
	if s.Client, err = s.IssueClient("client", Identity{CommonName: ClientName}); err != nil {
		return nil, err
	}
	return s, nil
}

// IssueClient writes a further client pair, name.crt and name.key.
func (s *Set) IssueClient(name string, id Identity) (Pair, error) {
	return s.issue(name, &x509.Certificate{
		Subject:     pkix.Name{CommonName: id.CommonName},
		DNSNames:    id.DNSNames,
		URIs:        id.URIs,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// ClientConfig returns a configuration that trusts the authority and presents client.
func (s *Set) ClientConfig(client Pair) (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(client.Cert, client.Key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(s.authority)
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots, Certificates: []tls.Certificate{pair}}, nil
}

func (s *Set) issue(name string, template *x509.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Pair{}, err
	}
	pair := Pair{Cert: filepath.Join(s.dir, name+".crt"), Key: filepath.Join(s.dir, name+".key")}
	template.KeyUsage = x509.KeyUsageDigitalSignature
	_, err = s.sign(pair.Cert, template, key, leafLifetime)
	return pair, errors.Join(err, writePEM(pair.Key, "PRIVATE KEY", encodedKey))
}

func (s *Set) sign(path string, template *x509.Certificate, holder *ecdsa.PrivateKey, lifetime time.Duration) (*x509.Certificate, error) {
	template.NotBefore = time.Now().Add(-time.Minute)
	template.NotAfter = time.Now().Add(lifetime)
	der, err := x509.CreateCertificate(rand.Reader, template, s.authority, holder.Public(), s.key)
	if err != nil {
		return nil, fmt.Errorf("sign %s: %w", path, err)
	}
	if err := writePEM(path, "CERTIFICATE", der); err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
