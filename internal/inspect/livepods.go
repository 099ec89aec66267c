package inspect

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asgprovider/asg-provider/internal/cluster"
	"github.com/asgprovider/asg-provider/internal/fit"
)

// maxLivePods bounds the answer and the wait, since each claim takes two calls.
const maxLivePods = 50

// ReadPendingPods finds the pods that wait for a node, and what decides where they
// may run. Of those that are alike, one stands for all.
func ReadPendingPods(ctx context.Context, client *cluster.Client) (*Manifests, error) {
	m := &Manifests{storage: newStorage()}
	positions := map[string]int{}
	leftOut := 0
	err := client.EachPendingPod(ctx, func(pod *corev1.Pod) {
		if isOfDaemonSet(pod) || pod.DeletionTimestamp != nil {
			return
		}
		key := likeness(pod)
		if i, seen := positions[key]; seen {
			m.Workloads[i].alike++
		} else if len(m.Workloads) < maxLivePods {
			positions[key] = len(m.Workloads)
			m.Workloads = append(m.Workloads, liveWorkload(pod))
		} else {
			leftOut++
		}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the Pending pods: %w", err)
	}
	if leftOut > 0 {
		m.notes = append(m.notes, fmt.Sprintf("%d more pods are Pending; name one with --pod NAMESPACE/NAME", leftOut))
	}
	m.readSurroundings(ctx, client, m.Workloads)
	return m, nil
}

// ReadPod is ReadPendingPods for one pod, Pending or not.
func ReadPod(ctx context.Context, client *cluster.Client, namespace, name string) (*Manifests, error) {
	pod, err := client.Pod(ctx, namespace, name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the pod: %w", err)
	case pod == nil:
		return nil, fmt.Errorf("the cluster has no pod %s in the namespace %s", name, namespace)
	case isOfDaemonSet(pod):
		return nil, fmt.Errorf("the pod %s belongs to a DaemonSet, and the autoscaler adds no node for those", name)
	}
	m := &Manifests{Workloads: []Workload{liveWorkload(pod)}, storage: newStorage()}
	m.readSurroundings(ctx, client, m.Workloads)
	return m, nil
}

// LacksStorage reports whether a file has pods from a cluster without their volumes,
// as the output of kubectl get pod does.
func (m *Manifests) LacksStorage() bool { return len(m.lackingStorage()) > 0 }

func (m *Manifests) lackingStorage() []Workload {
	return slices.DeleteFunc(slices.Clone(m.Workloads), func(w Workload) bool {
		return w.Pod.UID == "" || len(m.storage.needs(w).unknown) == 0
	})
}

// AddStorageFrom reads what the file lacks, if this is the cluster that it came from.
func (m *Manifests) AddStorageFrom(ctx context.Context, client *cluster.Client) {
	pods := m.lackingStorage()
	if len(pods) == 0 {
		return
	}
	live, err := client.Pod(ctx, pods[0].Namespace, pods[0].Pod.Name)
	if err != nil {
		m.notes = append(m.notes, "cannot read the pods' volumes from the cluster: "+err.Error())
	} else if live != nil && live.UID == pods[0].Pod.UID {
		m.readSurroundings(ctx, client, pods[:min(len(pods), maxLivePods)])
	}
}

func liveWorkload(pod *corev1.Pod) Workload {
	// A copy, so that the page of pods that it came in can be freed.
	own := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace, Labels: pod.Labels}, Spec: pod.Spec}
	return Workload{Name: "Pod/" + pod.Name, Namespace: pod.Namespace, Pod: own, waiting: isWaiting(pod, pod.Status.Phase)}
}

func isOfDaemonSet(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

// likeness is equal for pods that have one owner and ask the same of a node.
func likeness(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || len(claimNames(pod)) > 0 {
		return pod.Namespace + "/" + pod.Name
	}
	demands, _ := json.Marshal([]any{ // These types always encode.
		pod.Namespace, owner, fit.NewPod("", pod).Requests, pod.Spec.NodeSelector, pod.Spec.Affinity, pod.Spec.Tolerations, pod.Spec.SchedulingGates,
	})
	return string(demands)
}

// readSurroundings adds the DaemonSets and the pods' storage. What cannot be read
// becomes a note, and the answer says that it is unknown.
func (m *Manifests) readSurroundings(ctx context.Context, client *cluster.Client, pods []Workload) {
	if len(pods) == 0 {
		return
	}
	if err := m.readDaemonSets(ctx, client); err != nil {
		m.notes = append(m.notes, "cannot read the DaemonSets: "+err.Error())
	}
	if err := m.storage.readFrom(ctx, client, pods); err != nil {
		m.notes = append(m.notes, "cannot read the pods' volumes: "+err.Error())
	}
}

func (m *Manifests) readDaemonSets(ctx context.Context, client *cluster.Client) error {
	sets, err := client.DaemonSets(ctx)
	if err != nil {
		return err
	}
	for _, set := range sets {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Labels: set.Spec.Template.Labels}, Spec: set.Spec.Template.Spec}
		admit(pod)
		m.addDaemonSet(Workload{Name: "DaemonSet/" + set.Name, Namespace: set.Namespace, Pod: pod})
	}
	m.knowsDaemonSets = true
	return nil
}

func (s *storage) readFrom(ctx context.Context, client *cluster.Client, pods []Workload) error {
	needsClasses := false
	for _, w := range pods {
		for _, name := range claimNames(w.Pod) {
			key := keyOfClaim(w.Namespace, name)
			if err := s.readClaim(ctx, client, key); err != nil {
				return err
			}
			needsClasses = needsClasses || s.claims[key].VolumeName == ""
		}
	}
	if !needsClasses {
		return nil
	}
	classes, err := client.StorageClasses(ctx)
	for _, class := range classes {
		s.addClass(class.Name, class.Annotations, class.AllowedTopologies)
	}
	return err
}

func (s *storage) readClaim(ctx context.Context, client *cluster.Client, key claimKey) error {
	found, err := client.Claim(ctx, key.namespace, key.name)
	if err != nil {
		return err
	}
	if found == nil {
		s.missingClaims[key] = true
		return nil
	}
	s.addClaim(key, claim{found.Spec.VolumeName, found.Spec.StorageClassName})
	if found.Spec.VolumeName == "" {
		return nil
	}
	volume, err := client.Volume(ctx, found.Spec.VolumeName)
	if volume != nil {
		s.volumes[volume.Name] = fit.VolumeNodes(volume.Spec.NodeAffinity, volume.Labels)
	}
	return err
}
