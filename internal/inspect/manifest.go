package inspect

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// maxFileBytes bounds a file of manifests or priorities.
const maxFileBytes = 16 << 20

// hugeExponent finds quantities that Kubernetes' parser would take hours over.
var hugeExponent = regexp.MustCompile(`(?i)"(?:(?:requests|limits|overhead)"\s*:\s*\{[^}]*|(?:sizeLimit|divisor)"\s*:[^,}]*)[\d.]e[-+]?\d{3}`)

// object is the parts of any Kubernetes object that are read here.
type object struct {
	Kind     string
	Metadata struct{ Name string }

	raw json.RawMessage
}

// readObjects reads YAML or JSON documents, and the items of lists among them.
func readObjects(in io.Reader) ([]object, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	}
	var objects []object
	documents := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096)
	for number := 1; ; number++ {
		var raw json.RawMessage
		if err := documents.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("document %d is not valid YAML or JSON: %w", number, err)
		}
		var list struct{ Items []json.RawMessage }
		if json.Unmarshal(raw, &list) != nil || list.Items == nil {
			list.Items = []json.RawMessage{raw}
		}
		for _, item := range list.Items {
			found := object{raw: item}
			if len(item) == 0 || string(item) == "null" {
				continue
			}
			if json.Unmarshal(item, &found) != nil {
				return nil, fmt.Errorf("document %d is not a Kubernetes object", number)
			}
			objects = append(objects, found)
		}
	}
}

// Workload is a pod, or the pod template of something that makes pods.
type Workload struct {
	Name string
	Pod  *corev1.Pod
}

// ReadWorkloads finds every pod and pod template in a file of manifests.
func ReadWorkloads(in io.Reader) ([]Workload, error) {
	objects, err := readObjects(in)
	if err != nil {
		return nil, err
	}
	var workloads []Workload
	for _, o := range objects {
		name, spec := cmp.Or(o.Kind, "Pod")+"/"+cmp.Or(o.Metadata.Name, "unnamed"), findPodSpec(o.raw, 0)
		if spec == nil && strings.EqualFold(o.Kind, "Pod") {
			return nil, fmt.Errorf("%s has no spec.containers", name)
		} else if spec == nil {
			continue
		}
		pod := &corev1.Pod{}
		if hugeExponent.Match(spec) {
			return nil, fmt.Errorf("%s has a quantity with an exponent above 99", name)
		}
		if err := json.Unmarshal(spec, &pod.Spec); err != nil {
			return nil, fmt.Errorf("%s has an invalid pod spec: %w", name, err)
		}
		workloads = append(workloads, Workload{name, pod})
	}
	if len(workloads) == 0 {
		return nil, errors.New("it holds no Pod, and no workload with a pod template")
	}
	return workloads, nil
}

// findPodSpec follows the fields in which workloads, custom ones too, keep a pod.
func findPodSpec(raw json.RawMessage, depth int) json.RawMessage {
	const deepest = 5 // spec.jobTemplate.spec.template.spec
	var fields struct{ Containers, Spec, Template, JobTemplate json.RawMessage }
	if depth > deepest || json.Unmarshal(raw, &fields) != nil {
		return nil
	}
	if fields.Containers != nil && depth > 0 {
		return raw
	}
	for _, inner := range []json.RawMessage{fields.Spec, fields.Template, fields.JobTemplate} {
		if spec := findPodSpec(inner, depth+1); spec != nil {
			return spec
		}
	}
	return nil
}
