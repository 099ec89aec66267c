// Command image packs provider-server binaries into a multi-platform OCI image.
// It needs no container engine and no base image. `make image` runs it.
//
//	image -layout DIR [-version VERSION] [-push REFERENCE] OS/ARCH=BINARY...
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

type options struct {
	version, layout, push string
	targets               []string
}

func main() {
	var o options
	flag.StringVar(&o.version, "version", "dev", "version to record in the image")
	flag.StringVar(&o.layout, "layout", "", "directory for the OCI image layout")
	flag.StringVar(&o.push, "push", "", "REGISTRY/REPOSITORY:TAG to push to, with the credentials that docker login saved")
	flag.Parse()
	o.targets = flag.Args()
	if err := run(o, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(o options, out io.Writer) error {
	if o.layout == "" || len(o.targets) == 0 {
		return errors.New("give -layout and at least one linux/ARCH=BINARY")
	}
	index, err := buildIndex(o.version, o.targets)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	dir, err := layout.Write(o.layout, empty.Index)
	if err != nil {
		return err
	}
	if err := dir.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": o.version})); err != nil {
		return err
	}
	fmt.Fprintf(out, "wrote %s (%s)\n", o.layout, digest)
	if o.push == "" {
		return nil
	}

	// Strict, so that a name without a registry is not sent to Docker Hub.
	tag, err := name.NewTag(o.push, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("push to REGISTRY/REPOSITORY:TAG: %w", err)
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("push %s: %w", tag, err)
	}
	fmt.Fprintf(out, "pushed %s@%s\n", tag, digest)
	return nil
}
