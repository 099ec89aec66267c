package cluster_test

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/asgprovider/asg-provider/internal/cluster"
	"github.com/asgprovider/asg-provider/internal/cluster/clustertest"
)

func pod(name, node string, phase corev1.PodPhase) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name}, Spec: corev1.PodSpec{NodeName: node}, Status: corev1.PodStatus{Phase: phase}}
}

func TestReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := clustertest.New()
		client := server.Client()
		server.Put(pod("here", "one", corev1.PodRunning), pod("over", "one", corev1.PodSucceeded), pod("there", "two", corev1.PodRunning),
			&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "ours"}},
			&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "b", Name: "theirs"}})
		for i := range 600 {
			server.Put(pod(fmt.Sprint("waiting-", i), "", corev1.PodPending))
		}
		if pods, err := client.PodsOn(t.Context(), "one"); err != nil || len(pods) != 1 || pods[0].Name != "here" {
			t.Errorf("pods on a node: %v, %v", pods, err)
		}
		pending := 0
		if err := client.EachPendingPod(t.Context(), func(*corev1.Pod) { pending++ }); err != nil || pending != 600 {
			t.Errorf("pending pods: %d, %v", pending, err)
		}
		if budgets, err := client.Budgets(t.Context(), "a"); err != nil || len(budgets) != 1 {
			t.Errorf("budgets: %v, %v", budgets, err)
		}
		if node, err := client.Node(t.Context(), "gone"); node != nil || err != nil {
			t.Errorf("a missing node: %v, %v", node, err)
		}
		server.Forbid("nodes")
		if _, err := client.Node(t.Context(), "one"); err == nil || !strings.Contains(err.Error(), "forbidden") {
			t.Errorf("a refusal: %v", err)
		}
	})
}

func TestCallsStayUnderFiveASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := clustertest.New()
		client := server.Client()
		for start := time.Now(); time.Since(start) < time.Minute && server.Calls() < 1000; {
			if _, err := client.Node(t.Context(), "one"); err != nil {
				t.Fatal(err)
			}
		}
		if server.Calls() >= 300 {
			t.Errorf("%d calls in a minute", server.Calls())
		}
	})
}

func TestAnEventIsNotRepeated(t *testing.T) {
	server := clustertest.New()
	for _, message := range []string{"one", "one", "two"} {
		if err := server.Client().Warn(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}, "Reason", message); err != nil {
			t.Fatal(err)
		}
	}
	if events := server.Events(); len(events) != 2 {
		t.Errorf("events: %v", events)
	}
}

func TestOnlyCommandsReadTheHomeDirectory(t *testing.T) {
	server := clustertest.New()
	listening := httptest.NewServer(server)
	defer listening.Close()
	path := filepath.Join(t.TempDir(), "config")
	text := "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '" + listening.URL + "'}}]}"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	defer func(home string) { clientcmd.RecommendedHomeFile = home }(clientcmd.RecommendedHomeFile)
	clientcmd.RecommendedHomeFile = path
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBECONFIG", "")
	reaches := func(client *cluster.Client, err error) {
		t.Helper()
		if err == nil {
			_, err = client.StorageClasses(t.Context())
		}
		if err != nil {
			t.Error(err)
		}
	}
	if _, err := cluster.Open(""); !errors.Is(err, cluster.ErrNoCluster) {
		t.Errorf("with only a home directory's file: %v", err)
	}
	reaches(cluster.OpenLikeKubectl(""))
	reaches(cluster.Open(path))
	t.Setenv("KUBECONFIG", path)
	reaches(cluster.Open(""))
	if _, err := cluster.Open(path + ".missing"); err == nil || !strings.Contains(err.Error(), "config.missing") {
		t.Errorf("with a missing file: %v", err)
	}
}
