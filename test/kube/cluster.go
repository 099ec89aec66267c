//go:build deploy || e2e

// Package kube runs a real Kubernetes control plane on loopback for tests: etcd,
// kube-apiserver and optionally kube-scheduler, all taken from PATH. There is no
// kubelet and no controller manager, so tests create Nodes and Pods themselves.
package kube

import (
	"crypto/rand"
	"net"
	"os"
	"path/filepath"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/asgprovider/asg-provider/internal/certs/certstest"
	"github.com/asgprovider/asg-provider/test/process"
)

// Options selects the optional parts of a cluster.
type Options struct {
	// Scheduler also starts kube-scheduler.
	Scheduler bool
}

// Cluster is a running control plane with RBAC and Pod Security admission on.
type Cluster struct {
	// Client has administrator rights and no rate limit.
	Client kubernetes.Interface
	// Config is Client's configuration.
	Config *rest.Config
	// Kubeconfig is the path of the administrator's kubeconfig.
	Kubeconfig string

	url, authority string
}

// Start returns a ready cluster that stops when the test ends.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	dir := t.TempDir()
	set, err := certstest.Issue(dir)
	check(t, err)
	token := rand.Text()
	tokens := filepath.Join(dir, "tokens.csv")
	check(t, os.WriteFile(tokens, []byte(token+",admin,admin,system:masters\n"), 0o600))

	etcd := startEtcd(t)
	address := process.FreeAddress(t)
	host, port, err := net.SplitHostPort(address)
	check(t, err)
	server := process.Start(t, nil, "kube-apiserver",
		"--etcd-servers="+etcd,
		"--bind-address="+host,
		"--advertise-address="+host,
		"--secure-port="+port,
		// The reconciler refuses to publish a loopback address.
		"--endpoint-reconciler-type=none",
		"--tls-cert-file="+set.Server.Cert,
		"--tls-private-key-file="+set.Server.Key,
		"--token-auth-file="+tokens,
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://"+address,
		"--service-account-key-file="+set.Server.Cert,
		"--service-account-signing-key-file="+set.Server.Key,
		"--service-cluster-ip-range=10.96.0.0/16",
		// These save CPU, of which many clusters at once need much.
		"--enable-priority-and-fairness=false",
		"--runtime-config=admissionregistration.k8s.io/v1=false,autoscaling/v1=false,autoscaling/v2=false,certificates.k8s.io/v1=false,flowcontrol.apiserver.k8s.io/v1=false",
		"--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ValidatingAdmissionPolicy,MutatingAdmissionPolicy",
		// Both wait for work that only the controller manager does.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
	)

	c := &Cluster{url: "https://" + address, authority: set.CA}
	c.Kubeconfig = c.writeKubeconfig(t, token)
	c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	check(t, err)
	c.Config.QPS = -1
	c.Config.ContentType = runtime.ContentTypeProtobuf
	c.Client, err = kubernetes.NewForConfig(c.Config)
	check(t, err)
	server.WaitUntil(t, func() error {
		if err := c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error(); err != nil {
			return err
		}
		_, err := c.Client.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})

	if options.Scheduler {
		process.Start(t, nil, "kube-scheduler", "--kubeconfig="+c.Kubeconfig, "--leader-elect=false", "--secure-port=0")
	}
	return c
}

// ServiceAccountKubeconfig returns the path of a kubeconfig that has only the
// rights of an existing service account.
func (c *Cluster) ServiceAccountKubeconfig(t testing.TB, namespace, name string) string {
	t.Helper()
	issued, err := c.Client.CoreV1().ServiceAccounts(namespace).
		CreateToken(t.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	check(t, err)
	return c.writeKubeconfig(t, issued.Status.Token)
}

func (c *Cluster) writeKubeconfig(t testing.TB, token string) string {
	t.Helper()
	const name = "test"
	path := filepath.Join(t.TempDir(), "kubeconfig")
	check(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: c.url, CertificateAuthority: c.authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path))
	return path
}

// startEtcd returns the client URL.
func startEtcd(t testing.TB) string {
	t.Helper()
	address, peer := process.FreeAddress(t), "http://"+process.FreeAddress(t)
	client := "http://" + address
	process.Start(t, nil, "etcd",
		"--data-dir="+filepath.Join(t.TempDir(), "etcd"),
		"--listen-client-urls="+client,
		"--advertise-client-urls="+client,
		"--listen-peer-urls="+peer,
		"--initial-advertise-peer-urls="+peer,
		"--initial-cluster=default="+peer,
		"--unsafe-no-fsync",
	).WaitUntil(t, func() error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return client
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
