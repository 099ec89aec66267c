//go:build deploy

package deploy_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/asgprovider/asg-provider/test/chart"
	"github.com/asgprovider/asg-provider/test/kube"
)

// admit asks for the Deployment's pod. Pod Security only warns about Deployments.
func admit(t *testing.T, cluster *kube.Cluster, deployment appsv1.Deployment) error {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod.Name = deployment.Name
	_, err := cluster.Client.CoreV1().Pods(deployment.Namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func TestEveryVariantIsAcceptedAsRestricted(t *testing.T) {
	cluster := kube.Start(t, kube.Options{})
	for _, name := range []string{"kube-system", "openshift-autoscaler"} {
		namespace := applycorev1.Namespace(name).WithLabels(map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
		_, err := cluster.Client.CoreV1().Namespaces().Apply(t.Context(), namespace, metav1.ApplyOptions{FieldManager: "test"})
		check(t, err)
	}
	cache := t.TempDir()
	for name, m := range variants(t) {
		t.Run(name, func(t *testing.T) {
			chart.Run(t, "kubectl", "--kubeconfig="+cluster.Kubeconfig, "--cache-dir="+cache, "--warnings-as-errors",
				"apply", "--dry-run=server", "--validate=strict", "--filename="+tempFile(t, "objects.json", m.BuiltIn(t)))
			for _, deployment := range chart.OfKind[appsv1.Deployment](t, m, "Deployment") {
				check(t, admit(t, cluster, deployment))
			}
		})
	}

	t.Run("a root pod is refused, so the level is in force", func(t *testing.T) {
		deployment := chart.OfKind[appsv1.Deployment](t, chart.Render(t, "--set=pod.securityContext.runAsUser=0"), "Deployment")[0]
		if err := admit(t, cluster, deployment); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
			t.Errorf("got %v, want a Pod Security violation", err)
		}
	})
}

func TestPlaybookInstallsOnceAndUpgrades(t *testing.T) {
	cluster := kube.Start(t, kube.Options{})
	t.Setenv("ANSIBLE_HOME", t.TempDir())
	t.Setenv("KUBECACHEDIR", t.TempDir())
	example := strings.Replace(readFile(t, root, "deploy/openshift/inventory.yaml"), "~/.kube/config", cluster.Kubeconfig, 1)
	if !strings.Contains(example, cluster.Kubeconfig) {
		t.Fatal("the inventory does not point at the test's cluster")
	}
	play := func(inventory, wantRecap string) {
		t.Helper()
		// No kubelet runs here, so no pod would ever be ready.
		output := chart.Run(t, "ansible-playbook", "--inventory="+tempFile(t, "inventory.yaml", []byte(inventory)),
			"--extra-vars=kube_cli=kubectl wait_for_pods=false", "deploy/openshift/install.yaml")
		if !strings.Contains(output, wantRecap) {
			t.Errorf("want %s in:\n%s", wantRecap, output)
		}
	}
	play(example, "changed=2")
	play(example, "changed=0")
	play(strings.Replace(example, "asg-provider:dev", "asg-provider:next", 1), "changed=1")

	deployment, err := cluster.Client.AppsV1().Deployments("openshift-autoscaler").Get(t.Context(), "asg-provider-autoscaler", metav1.GetOptions{})
	check(t, err)
	pod := deployment.Spec.Template.Spec
	same(t, "image", "registry.example.com/asg-provider:next", pod.InitContainers[0].Image)
	same(t, "nodes", map[string]string{"kubernetes.io/os": "linux", "node-role.kubernetes.io/infra": ""}, pod.NodeSelector)
	check(t, admit(t, cluster, *deployment))
}
