package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	binaryPath = "provider-server"
	// rootsPath is the first place where Go looks for CA roots on Linux.
	rootsPath = "etc/ssl/certs/ca-certificates.crt"
	// user is numeric so that the kubelet can verify runAsNonRoot.
	user = "65532:65532"
)

// buildIndex makes one image for each OS/ARCH=BINARY argument. It records no
// times, so the same binaries give the same digest.
func buildIndex(version string, targets []string) (v1.ImageIndex, error) {
	roots, err := fileLayer(rootsPath, 0o644, rootsPEM())
	if err != nil {
		return nil, err
	}
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, target := range targets {
		name, binary, _ := strings.Cut(target, "=")
		platform, err := v1.ParsePlatform(name)
		if err != nil || platform.Architecture == "" || binary == "" {
			return nil, fmt.Errorf("%q is not OS/ARCH=BINARY", target)
		}
		image, err := buildImage(version, platform, roots, binary)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index, nil
}

func buildImage(version string, platform *v1.Platform, roots v1.Layer, binary string) (v1.Image, error) {
	content, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	program, err := fileLayer(binaryPath, 0o755, content)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           platform.OS,
		Architecture: platform.Architecture,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/" + binaryPath},
			// `kubectl exec ... -- provider-server check` needs a search path.
			Env:  []string{"PATH=/"},
			User: user,
			Labels: map[string]string{
				"org.opencontainers.image.title":   "asg-provider",
				"org.opencontainers.image.source":  "https://github.com/asgprovider/asg-provider",
				"org.opencontainers.image.version": version,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, roots, program)
}

// rootsPEM returns Mozilla's roots, less those whose limits a PEM file cannot express.
func rootsPEM() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}

// fileLayer holds one file and its directories, owned by root and readable by
// any user id, since OpenShift picks its own.
func fileLayer(name string, mode int64, content []byte) (v1.Layer, error) {
	headers := []*tar.Header{{Name: name, Mode: mode, Size: int64(len(content))}}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		headers = append([]*tar.Header{{Name: dir + "/", Mode: 0o755, Typeflag: tar.TypeDir}}, headers...)
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, header := range headers {
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	if _, err := writer.Write(content); err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
