//go:build deploy

// Package deploy_test checks what is shipped, with the real tools that consume it.
// Run it with `make test-deploy`.
package deploy_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// root is the repository. Commands run there, and paths are relative to it.
const root = "../.."

const (
	standalone = "--set=mode=standalone"
	everything = "--values=test/deploy/testdata/everything.yaml"
	openShift  = "--values=deploy/openshift/values.yaml"
	ownSecrets = "--set=standalone.tls.serverSecret=server,standalone.tls.clientSecret=client"
)

// manifest is a set of Kubernetes objects.
type manifest []unstructured.Unstructured

// variants returns every way of installing that the project documents.
// UPSTREAM_CHART, the path of the upstream chart, adds that one.
func variants(t *testing.T) map[string]manifest {
	t.Helper()
	all := map[string]manifest{
		"sidecar":                     render(t),
		"sidecar with everything":     render(t, everything),
		"sidecar with own account":    render(t, "--set=aws.roleArn=,serviceAccount.create=false"),
		"sidecar on OpenShift":        render(t, openShift, "--namespace=openshift-autoscaler"),
		"standalone":                  render(t, standalone),
		"standalone with everything":  render(t, standalone, everything),
		"standalone with own Secrets": render(t, standalone, ownSecrets, "--set=standalone.networkPolicy.enabled=false"),
		"standalone on OpenShift":     render(t, standalone, openShift, "--namespace=openshift-autoscaler"),
	}
	if chart := os.Getenv("UPSTREAM_CHART"); chart != "" {
		all["upstream chart"] = decode(t, run(t, "helm", "template", "ca", chart,
			"--namespace=kube-system", "--values=deploy/values/upstream-chart.yaml"))
	}
	return all
}

func helmTemplate(args ...string) []string {
	return append([]string{
		"template", "asg-provider", "deploy/chart", "--namespace=kube-system", "--values=deploy/values/example.yaml",
	}, args...)
}

func render(t *testing.T, args ...string) manifest {
	t.Helper()
	return decode(t, run(t, "helm", helmTemplate(args...)...))
}

func decode(t *testing.T, documents string) manifest {
	t.Helper()
	var objects manifest
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(documents), 4096)
	for {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		check(t, err)
		if len(object.Object) > 0 {
			objects = append(objects, object)
		}
	}
}

// ofKind converts the objects of one kind.
func ofKind[T any](t *testing.T, m manifest, kind string) []T {
	t.Helper()
	var found []T
	for _, object := range m {
		if object.GetKind() == kind {
			var typed T
			check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
			found = append(found, typed)
		}
	}
	return found
}

// workload is a container and the pod that holds it.
type workload struct {
	corev1.Container
	pod corev1.PodTemplateSpec
}

func (m manifest) provider(t *testing.T) workload {
	t.Helper()
	return m.workloadWith(t, "metrics-address")
}

func (m manifest) autoscaler(t *testing.T) workload {
	t.Helper()
	return m.workloadWith(t, "cloud-provider")
}

func (m manifest) workloadWith(t *testing.T, flag string) workload {
	t.Helper()
	for _, deployment := range ofKind[appsv1.Deployment](t, m, "Deployment") {
		pod := deployment.Spec.Template
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			if w := (workload{container, pod}); w.flag(flag) != "" {
				return w
			}
		}
	}
	t.Fatalf("no container has --%s", flag)
	return workload{}
}

func (m manifest) configMap(t *testing.T, name string) map[string]string {
	t.Helper()
	for _, configMap := range ofKind[corev1.ConfigMap](t, m, "ConfigMap") {
		if configMap.Name == name {
			return configMap.Data
		}
	}
	t.Fatalf("no ConfigMap is named %s", name)
	return nil
}

func (w workload) flags(name string) []string {
	var values []string
	for _, arg := range slices.Concat(w.Command, w.Args) {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			values = append(values, value)
		}
	}
	return values
}

func (w workload) flag(name string) string { return strings.Join(w.flags(name), ",") }

// volumeAt returns the volume that supplies a file to the container.
func (w workload) volumeAt(t *testing.T, file string) corev1.Volume {
	t.Helper()
	for _, mount := range w.VolumeMounts {
		for _, volume := range w.pod.Spec.Volumes {
			if volume.Name == mount.Name && mount.MountPath == filepath.Dir(file) {
				return volume
			}
		}
	}
	t.Fatalf("no volume gives %s the file %q", w.Name, file)
	return corev1.Volume{}
}

// try runs a program in the repository and returns its standard output.
func try(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Fatalf("this test needs %s: %v", program, err)
	}
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = root
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", program, err, stdout, &stderr)
	}
	return string(stdout), nil
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	stdout, err := try(t, program, args...)
	check(t, err)
	return stdout
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(data)
}

func tempFile(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
