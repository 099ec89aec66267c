// Package cluster reads Kubernetes on demand, and writes nothing but events. It
// keeps no cache and no watch, so it costs nothing until it is asked. It is the
// only user of client-go, and links just the API groups that it reads.
package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	// The burst lets a small cluster be read at once. Over any minute, calls stay
	// under five a second.
	callsPerSecond, burst = 4, 40
	callTimeout           = 15 * time.Second
)

// ErrNoCluster is the answer where nothing says how to reach one.
var ErrNoCluster = errors.New("there is no service account token, --kubeconfig or KUBECONFIG")

// Client is safe for concurrent use.
type Client struct{ rest *rest.RESTClient }

// Open uses the named kubeconfig, or else KUBECONFIG, or else the pod's service
// account. It never reads a home directory's file, which could lead a server to
// some other cluster. It calls nothing.
func Open(kubeconfig string) (*Client, error) {
	return open(&clientcmd.ClientConfigLoadingRules{
		ExplicitPath: kubeconfig,
		Precedence:   filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)),
	})
}

// OpenLikeKubectl is Open for a person's command, which also tries ~/.kube/config.
func OpenLikeKubectl(kubeconfig string) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil // They would copy files about.
	return open(rules)
}

func open(rules *clientcmd.ClientConfigLoadingRules) (*Client, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoCluster
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return New(config)
}

// New talks to the given API server.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = callsPerSecond
	config.Burst = burst
	config.Timeout = callTimeout
	config.UserAgent = "asg-provider"
	config.WarningHandler = rest.NoWarnings{}
	config.ContentType = runtime.ContentTypeProtobuf
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = Codecs().WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return &Client{client}, nil
}

// Codecs knows the kinds that a Client reads and writes.
func Codecs() serializer.CodecFactory {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, policyv1.AddToScheme, storagev1.AddToScheme)
	utilruntime.Must(groups.AddToScheme(scheme))
	return serializer.NewCodecFactory(scheme)
}
