package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// Files names the PEM files that mutual TLS needs.
type Files struct {
	// Cert is the server's certificate, followed by any intermediates.
	Cert string
	// Key is the server's private key.
	Key string
	// CA holds the authorities that sign client certificates.
	CA string
}

// contents is one reading of the files, comparable with the next.
type contents struct{ cert, key, ca string }

// material is a complete, consistent set of parsed files.
type material struct {
	pair            tls.Certificate
	authorities     *x509.CertPool
	serverExpiry    time.Time
	authorityExpiry time.Time
}

func (f Files) read() (contents, error) {
	cert, certErr := os.ReadFile(f.Cert)
	key, keyErr := os.ReadFile(f.Key)
	ca, caErr := os.ReadFile(f.CA)
	for _, err := range []error{certErr, keyErr, caErr} {
		if err != nil {
			return contents{}, fmt.Errorf("read TLS file: %w", err)
		}
	}
	return contents{cert: string(cert), key: string(key), ca: string(ca)}, nil
}

func (f Files) parse(c contents) (*material, error) {
	chain, err := parseCertificates([]byte(c.cert))
	if err != nil {
		return nil, fmt.Errorf("certificate %s: %w", f.Cert, err)
	}
	pair, err := tls.X509KeyPair([]byte(c.cert), []byte(c.key))
	if err != nil {
		return nil, fmt.Errorf("key %s for certificate %s: %w", f.Key, f.Cert, err)
	}
	authorities, err := parseCertificates([]byte(c.ca))
	if err != nil {
		return nil, fmt.Errorf("authority %s: %w", f.CA, err)
	}
	pool := x509.NewCertPool()
	for _, authority := range authorities {
		pool.AddCert(authority)
	}
	return &material{
		pair:            pair,
		authorities:     pool,
		serverExpiry:    firstExpiry(chain),
		authorityExpiry: firstExpiry(authorities),
	}, nil
}

// parseCertificates is stricter than the standard library, which skips a
// truncated block and would so drop an authority from a half-written bundle.
func parseCertificates(data []byte) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	blocks := 0
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		blocks++
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, certificate)
	}
	if blocks != bytes.Count(data, []byte("-----BEGIN")) {
		return nil, errors.New("a PEM block is incomplete or damaged")
	}
	if len(certificates) == 0 {
		return nil, errors.New("no PEM certificate found")
	}
	return certificates, nil
}

func firstExpiry(certificates []*x509.Certificate) time.Time {
	return slices.MinFunc(certificates, func(a, b *x509.Certificate) int {
		return a.NotAfter.Compare(b.NotAfter)
	}).NotAfter
}
