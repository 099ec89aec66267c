package inspect

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/fit"
)

const (
	// maxWorkloads bounds the answer, which has a row for each pod and group.
	maxWorkloads = 5000
	// maxQuantityLength is well above the 30 or so characters that can matter.
	maxQuantityLength = 64
	// maxListItems bounds memory: three bytes of text can make a whole container.
	maxListItems = 100_000
)

// Manifests is what a file or a cluster says about pods and where they may run.
type Manifests struct {
	Workloads []Workload
	// daemonSets take room on every node that they can run on.
	daemonSets []Workload
	// knowsDaemonSets is set once a cluster has listed them, even if it has none.
	knowsDaemonSets bool
	storage         storage
	// notes say what could not be read.
	notes []string
	// listItems counts the items of all lists in pod specs so far.
	listItems int
}

// Workload is a pod, or the pod template of something that makes pods.
type Workload struct {
	// Name is KIND/NAME. Namespace is "" where the manifest has none.
	Name, Namespace string
	Pod             *corev1.Pod
	// waiting is false for a Pod that has a node or has finished.
	waiting bool
	// alike counts the further pods that this one stands for.
	alike int
}

func isWaiting(pod *corev1.Pod, phase corev1.PodPhase) bool {
	return pod.Spec.NodeName == "" && phase != corev1.PodSucceeded && phase != corev1.PodFailed
}

// ReadManifests finds the pods, pod templates and storage in a file.
func ReadManifests(in io.Reader) (*Manifests, error) {
	objects, err := readObjects(in)
	if err != nil {
		return nil, err
	}
	m := &Manifests{}
	if m.storage, err = readStorage(objects); err != nil {
		return nil, err
	}
	for _, o := range objects {
		if err := m.add(o); err != nil {
			return nil, fmt.Errorf("%s %w", o.title(), err)
		}
		if len(m.Workloads)+len(m.daemonSets) > maxWorkloads {
			return nil, fmt.Errorf("it holds more than %d pods and workloads", maxWorkloads)
		}
	}
	if len(m.Workloads) == 0 {
		// With nothing to take room from, the DaemonSets are the question.
		m.Workloads, m.daemonSets = m.daemonSets, nil
	}
	if len(m.Workloads) == 0 {
		return nil, errors.New("it holds no Pod, and no workload with a pod template")
	}
	return m, nil
}

// KeepPending leaves out the Pods that have a node or have finished.
func (m *Manifests) KeepPending() {
	m.Workloads = slices.DeleteFunc(m.Workloads, func(w Workload) bool { return !w.waiting })
}

func (o object) title() string {
	return cmp.Or(o.Kind, "Pod") + "/" + cmp.Or(o.Metadata.Name, "unnamed")
}

func (o object) is(kind string) bool { return strings.EqualFold(o.Kind, kind) }

func (m *Manifests) add(o object) error {
	spec := findPodSpec(o.raw, 0)
	if spec == nil && o.is("Pod") {
		return errors.New("has no spec.containers")
	} else if spec == nil {
		return nil
	}
	pod, err := m.decodePod(spec)
	if err != nil {
		return err
	}
	var state struct {
		Status struct{ Phase corev1.PodPhase }
	}
	_ = json.Unmarshal(o.raw, &state) // A custom workload's status may have any shape.
	if o.is("Pod") {
		pod.Name = o.Metadata.Name
		pod.UID = o.Metadata.UID
	}
	workload := Workload{Name: o.title(), Namespace: o.Metadata.Namespace, Pod: pod, waiting: isWaiting(pod, state.Status.Phase)}
	for _, owner := range o.Metadata.OwnerReferences {
		if owner.Kind == "DaemonSet" {
			workload.Name = "DaemonSet/" + owner.Name
			fit.Unpin(pod)
			m.addDaemonSet(workload)
			return nil
		}
	}
	switch {
	case o.is("DaemonSet"):
		m.addDaemonSet(workload)
	case o.is("StatefulSet"):
		replicas, err := m.storage.replicas(o, workload)
		m.Workloads = append(m.Workloads, replicas...)
		return err
	default:
		m.Workloads = append(m.Workloads, workload)
	}
	return nil
}

// addDaemonSet counts each once, and prefers its template to one of its pods.
func (m *Manifests) addDaemonSet(w Workload) {
	i := slices.IndexFunc(m.daemonSets, func(other Workload) bool { return other.Name == w.Name && other.Namespace == w.Namespace })
	if i < 0 {
		m.daemonSets = append(m.daemonSets, w)
	} else if w.Pod.Spec.NodeName == "" {
		m.daemonSets[i] = w
	}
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

func (m *Manifests) decodePod(spec json.RawMessage) (*corev1.Pod, error) {
	if err := m.checkLimits(json.NewDecoder(bytes.NewReader(spec)), false); err != nil {
		return nil, err
	}
	pod := &corev1.Pod{}
	if err := json.Unmarshal(spec, &pod.Spec); err != nil {
		return nil, fmt.Errorf("has an invalid pod spec: %w", err)
	}
	admit(pod)
	return pod, nil
}

// quantityFields are the fields of a pod spec that hold quantities.
var quantityFields = []string{"requests", "limits", "overhead", "sizeLimit", "divisor"}

// checkLimits reads one JSON value. It goes by tokens, so that it sees what
// the decoder will: repeated keys too, and keys in any letter case.
func (m *Manifests) checkLimits(tokens *json.Decoder, isQuantity bool) error {
	tokens.UseNumber()
	token, err := tokens.Token()
	if err != nil {
		return err
	}
	opening, nested := token.(json.Delim)
	if !nested {
		if text := fmt.Sprint(token); isQuantity && (len(text) > maxQuantityLength || hugeExponent.MatchString(text)) {
			return fmt.Errorf("has a quantity with more than %d characters or an exponent above 99", maxQuantityLength)
		}
		return nil
	}
	for tokens.More() {
		holdsQuantity := isQuantity
		if opening == '{' {
			key, err := tokens.Token()
			if err != nil {
				return err
			}
			holdsQuantity = isQuantity || slices.ContainsFunc(quantityFields, func(field string) bool { return strings.EqualFold(field, key.(string)) })
		} else if m.listItems++; m.listItems > maxListItems {
			return fmt.Errorf("brings the pods' containers, volumes and other list items to more than %d", maxListItems)
		}
		if err := m.checkLimits(tokens, holdsQuantity); err != nil {
			return err
		}
	}
	_, err = tokens.Token()
	return err
}

// admit does to a pod what an EKS API server would: requests default to limits,
// and asking for a device tolerates the taint named after it.
func admit(pod *corev1.Pod) {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			resources := &containers[i].Resources
			for name, limit := range resources.Limits {
				if resources.Requests == nil {
					resources.Requests = corev1.ResourceList{}
				}
				if _, set := resources.Requests[name]; !set {
					resources.Requests[name] = limit
				}
			}
			for name := range resources.Requests {
				if strings.Contains(string(name), "/") {
					pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
				}
			}
		}
	}
}
