package main

import (
	"archive/tar"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeTargets returns one stand-in binary per architecture, holding its name.
func fakeTargets(t *testing.T, architectures ...string) []string {
	t.Helper()
	var targets []string
	for _, arch := range architectures {
		binary := filepath.Join(t.TempDir(), arch)
		check(t, os.WriteFile(binary, []byte(arch), 0o600))
		targets = append(targets, "linux/"+arch+"="+binary)
	}
	return targets
}

func filesOf(t *testing.T, image v1.Image) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	archive := tar.NewReader(mutate.Extract(image))
	for header, err := archive.Next(); !errors.Is(err, io.EOF); header, err = archive.Next() {
		check(t, err)
		if header.Mode&0o004 == 0 || header.Mode&0o022 != 0 {
			t.Errorf("%s has mode %o, want readable by all and writable by root alone", header.Name, header.Mode)
		}
		files[header.Name], err = io.ReadAll(archive)
		check(t, err)
	}
	return files
}

func rootNames(t *testing.T, bundle []byte) []string {
	t.Helper()
	var names []string
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		root, err := x509.ParseCertificate(block.Bytes)
		check(t, err)
		names = append(names, root.Subject.CommonName)
	}
	return names
}

func TestPushedImageServesEachPlatform(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/asg-provider:v1")
	check(t, err)
	check(t, run(options{version: "v1", layout: t.TempDir(), push: tag.String(), targets: fakeTargets(t, "amd64", "arm64")}, io.Discard))

	for _, arch := range []string{"amd64", "arm64"} {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		check(t, err)
		check(t, validate.Image(image))
		config, err := image.ConfigFile()
		check(t, err)
		if config.Architecture != arch || config.Config.User != "65532:65532" {
			t.Errorf("%s: got architecture %q and user %q", arch, config.Architecture, config.Config.User)
		}
		files := filesOf(t, image)
		if got := string(files[strings.TrimPrefix(config.Config.Entrypoint[0], "/")]); got != arch {
			t.Errorf("%s: the entry point is the binary for %q", arch, got)
		}
		if !slices.Contains(rootNames(t, files[rootsPath]), "Amazon Root CA 1") {
			t.Errorf("%s: Amazon's root is not trusted", arch)
		}
	}
}

func TestSameBinariesGiveTheSameDigest(t *testing.T) {
	digest := func() v1.Hash {
		index, err := buildIndex("v1", fakeTargets(t, "amd64"))
		check(t, err)
		hash, err := index.Digest()
		check(t, err)
		return hash
	}
	if first, second := digest(), digest(); first != second {
		t.Errorf("got %s, then %s", first, second)
	}
}

func TestBadArguments(t *testing.T) {
	for want, o := range map[string]options{
		"at least one":            {},
		"not OS/ARCH=BINARY":      {targets: []string{"linux/amd64"}},
		"no such file":            {targets: []string{"linux/amd64=missing"}},
		"REGISTRY/REPOSITORY:TAG": {targets: fakeTargets(t, "amd64"), push: "127.0.0.1:1/untagged"},
	} {
		o.layout = t.TempDir()
		if err := run(o, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("run(%+v) = %v, want an error with %q", o, err, want)
		}
	}
}
