package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/asgprovider/asg-provider/internal/cluster"
	"github.com/asgprovider/asg-provider/internal/inspect"
)

// podChoice is the flags that say which pods to explain.
type podChoice struct {
	pod, kubeconfig string
	pending         bool
}

func (c *podChoice) register(flags *pflag.FlagSet) {
	flags.BoolVar(&c.pending, "pending", false, "try the Pending pods of the cluster, or of --pod's file")
	flags.StringVar(&c.pod, "pod", "", "try this `pod`: NAMESPACE/NAME in the cluster, a YAML or JSON file, or - for standard input")
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "reach the cluster with this `file`; by default, as kubectl does")
}

// read returns nil if no pod is chosen.
func (c *podChoice) read(cmd *cobra.Command) (*inspect.Manifests, error) {
	if c.pod == "" && !c.pending {
		return nil, nil
	}
	namespace, name, named := podName(c.pod)
	if c.pod != "" && !named {
		return c.readFile(cmd)
	}
	client, err := cluster.OpenLikeKubectl(c.kubeconfig)
	if err != nil && named {
		return nil, fmt.Errorf("%s is no file, and cannot be read from the cluster: %w", c.pod, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read pods from the cluster: %w", err)
	}
	if !named {
		return inspect.ReadPendingPods(cmd.Context(), client)
	}
	pods, err := inspect.ReadPod(cmd.Context(), client, namespace, name)
	if err == nil && c.pending {
		pods.KeepPending()
	}
	return pods, err
}

func (c *podChoice) readFile(cmd *cobra.Command) (*inspect.Manifests, error) {
	pods, err := readFile(cmd, c.pod, inspect.ReadManifests)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; name a pod of the cluster as NAMESPACE/NAME", err)
	} else if err != nil {
		return nil, err
	}
	if c.pending {
		pods.KeepPending()
	}
	if !pods.LacksStorage() {
		return pods, nil
	}
	// Nobody asked for the cluster, so a home directory's kubeconfig is left alone.
	client, err := cluster.Open(c.kubeconfig)
	if err == nil {
		pods.AddStorageFrom(cmd.Context(), client)
	} else if c.kubeconfig != "" {
		return nil, err
	}
	return pods, nil
}

// podName reads NAMESPACE/NAME, unless that is a file or looks like one.
func podName(text string) (namespace, name string, named bool) {
	if _, err := os.Stat(text); err == nil {
		return "", "", false
	}
	namespace, name, _ = strings.Cut(strings.ToLower(strings.TrimSpace(text)), "/")
	valid := len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) == 0
	return namespace, name, valid && !slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name))
}
