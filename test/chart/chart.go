//go:build deploy || e2e

// Package chart renders the Helm chart for tests, and finds things in the result.
package chart

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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

// Root is the repository, seen from a test. Commands run there.
const Root = "../.."

// Manifest is a set of Kubernetes objects.
type Manifest []unstructured.Unstructured

// HelmTemplate gives helm's arguments for the chart with the example values.
func HelmTemplate(args ...string) []string {
	return append([]string{
		"template", "asg-provider", "deploy/chart", "--namespace=kube-system", "--values=deploy/values/example.yaml",
	}, args...)
}

// Render runs the chart with further arguments.
func Render(t *testing.T, args ...string) Manifest {
	t.Helper()
	return Decode(t, Run(t, "helm", HelmTemplate(args...)...))
}

// Decode reads YAML documents.
func Decode(t *testing.T, documents string) Manifest {
	t.Helper()
	var objects Manifest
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

// OfKind converts the objects of one kind.
func OfKind[T any](t *testing.T, m Manifest, kind string) []T {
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

// Workload is a container and the pod that holds it.
type Workload struct {
	corev1.Container
	Pod corev1.PodTemplateSpec
}

// Provider is the provider's container.
func (m Manifest) Provider(t *testing.T) Workload {
	t.Helper()
	return m.workloadWith(t, "metrics-address")
}

// Autoscaler is the autoscaler's container.
func (m Manifest) Autoscaler(t *testing.T) Workload {
	t.Helper()
	return m.workloadWith(t, "cloud-provider")
}

func (m Manifest) workloadWith(t *testing.T, flag string) Workload {
	t.Helper()
	for _, deployment := range OfKind[appsv1.Deployment](t, m, "Deployment") {
		pod := deployment.Spec.Template
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			if w := (Workload{container, pod}); w.Flag(flag) != "" {
				return w
			}
		}
	}
	t.Fatalf("no container has --%s", flag)
	return Workload{}
}

// ConfigMap is the data of the named one.
func (m Manifest) ConfigMap(t *testing.T, name string) map[string]string {
	t.Helper()
	for _, configMap := range OfKind[corev1.ConfigMap](t, m, "ConfigMap") {
		if configMap.Name == name {
			return configMap.Data
		}
	}
	t.Fatalf("no ConfigMap is named %s", name)
	return nil
}

// Flags lists the values given for a flag.
func (w Workload) Flags(name string) []string {
	var values []string
	for _, arg := range slices.Concat(w.Command, w.Args) {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			values = append(values, value)
		}
	}
	return values
}

// Flag is Flags, joined with commas.
func (w Workload) Flag(name string) string { return strings.Join(w.Flags(name), ",") }

// VolumeAt returns the volume that supplies a file to the container.
func (w Workload) VolumeAt(t *testing.T, file string) corev1.Volume {
	t.Helper()
	for _, mount := range w.VolumeMounts {
		for _, volume := range w.Pod.Spec.Volumes {
			if volume.Name == mount.Name && mount.MountPath == filepath.Dir(file) {
				return volume
			}
		}
	}
	t.Fatalf("no volume gives %s the file %q", w.Name, file)
	return corev1.Volume{}
}

// Try runs a program in the repository and returns its standard output.
func Try(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Fatalf("this test needs %s: %v", program, err)
	}
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = Root
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", program, err, stdout, &stderr)
	}
	return string(stdout), nil
}

// Run is Try for a program that must succeed.
func Run(t *testing.T, program string, args ...string) string {
	t.Helper()
	stdout, err := Try(t, program, args...)
	check(t, err)
	return stdout
}

// BuiltIn returns the objects that need no custom resource definition, as JSON.
func (m Manifest) BuiltIn(t *testing.T) []byte {
	t.Helper()
	var stream []byte
	for _, object := range m {
		if slices.Contains([]string{"cert-manager.io", "monitoring.coreos.com"}, object.GroupVersionKind().Group) {
			continue
		}
		encoded, err := json.Marshal(object.Object)
		check(t, err)
		stream = append(stream, encoded...)
	}
	return stream
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
