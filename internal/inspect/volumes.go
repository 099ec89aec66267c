package inspect

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/fit"
)

// storage is what claims, volumes and storage classes say about nodes.
type storage struct {
	claims map[claimKey]claim
	// volumes and classes hold nil for one that any node can use.
	volumes, classes map[string]*corev1.NodeSelector
	defaultClass     string
	// ordinals lists the replicas that have a claim, by the claim's name without one.
	ordinals map[claimKey][]int
	// replicaBytes is what the replicas so far would take as manifests.
	replicaBytes int
}

type claimKey struct{ namespace, name string }

func keyOfClaim(namespace, name string) claimKey {
	return claimKey{cmp.Or(namespace, corev1.NamespaceDefault), name}
}

type claim struct {
	VolumeName       string
	StorageClassName *string
}

// storageObject has the fields of all three kinds, and none of their quantities.
type storageObject struct {
	Metadata struct{ Labels, Annotations map[string]string }
	Spec     struct {
		claim
		ClaimRef     *struct{ Namespace, Name string }
		NodeAffinity *corev1.VolumeNodeAffinity
	}
	AllowedTopologies []corev1.TopologySelectorTerm
}

func readStorage(objects []object) (storage, error) {
	s := storage{
		claims: map[claimKey]claim{}, ordinals: map[claimKey][]int{},
		volumes: map[string]*corev1.NodeSelector{}, classes: map[string]*corev1.NodeSelector{},
	}
	for _, o := range objects {
		if !o.is("PersistentVolumeClaim") && !o.is("PersistentVolume") && !o.is("StorageClass") {
			continue
		}
		var in storageObject
		if err := json.Unmarshal(o.raw, &in); err != nil {
			return s, fmt.Errorf("%s is invalid: %w", o.title(), err)
		}
		switch name := o.Metadata.Name; {
		case o.is("PersistentVolumeClaim"):
			s.addClaim(keyOfClaim(o.Metadata.Namespace, name), in.Spec.claim)
		case o.is("PersistentVolume"):
			s.volumes[name] = fit.VolumeNodes(in.Spec.NodeAffinity, in.Metadata.Labels)
			if ref := in.Spec.ClaimRef; ref != nil {
				// A released volume still names a claim, which may since have got another.
				key := keyOfClaim(ref.Namespace, ref.Name)
				s.addClaim(key, claim{VolumeName: cmp.Or(s.claims[key].VolumeName, name)})
			}
		default:
			s.classes[name] = fit.TopologyNodes(in.AllowedTopologies)
			if in.Metadata.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
				s.defaultClass = name
			}
		}
	}
	return s, nil
}

func (s *storage) addClaim(key claimKey, c claim) {
	known, seen := s.claims[key]
	s.claims[key] = claim{cmp.Or(c.VolumeName, known.VolumeName), cmp.Or(c.StorageClassName, known.StorageClassName)}
	if dash := strings.LastIndex(key.name, "-"); dash > 0 && !seen {
		if ordinal, err := strconv.Atoi(key.name[dash+1:]); err == nil {
			key.name = key.name[:dash]
			s.ordinals[key] = append(s.ordinals[key], ordinal)
		}
	}
}

// replicas turns a StatefulSet into one pod for each replica that has a claim
// in the file, or into one new pod if none has.
func (s *storage) replicas(o object, set Workload) (pods []Workload, err error) {
	var in struct {
		Spec struct {
			VolumeClaimTemplates []struct {
				Metadata struct{ Name string }
				Spec     claim
			}
		}
	}
	_ = json.Unmarshal(o.raw, &in) // Whatever is malformed counts as absent.
	var ordinals []int
	for _, template := range in.Spec.VolumeClaimTemplates {
		ordinals = append(ordinals, s.ordinals[keyOfClaim(set.Namespace, template.Metadata.Name+"-"+o.Metadata.Name)]...)
		if s.replicaBytes+len(ordinals)*len(o.raw) > maxFileBytes {
			return nil, fmt.Errorf("has too many replicas: with each written out, %w", errTooLarge)
		}
	}
	s.replicaBytes += len(ordinals) * len(o.raw)
	slices.Sort(ordinals)
	existing := len(ordinals) > 0
	if !existing {
		ordinals = []int{0}
	}
	for _, ordinal := range slices.Compact(ordinals) {
		replica, name := set, fmt.Sprintf("%s-%d", o.Metadata.Name, ordinal)
		replica.Pod = &corev1.Pod{Spec: set.Pod.Spec}
		replica.Pod.Spec.Volumes = slices.Clip(set.Pod.Spec.Volumes)
		if existing {
			replica.Name += " (" + name + ")"
		}
		for _, template := range in.Spec.VolumeClaimTemplates {
			key := keyOfClaim(set.Namespace, template.Metadata.Name+"-"+name)
			if _, exists := s.claims[key]; !exists {
				s.claims[key] = template.Spec
			}
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: key.name}}
			replica.Pod.Spec.Volumes = append(replica.Pod.Spec.Volumes, corev1.Volume{VolumeSource: source})
		}
		pods = append(pods, replica)
	}
	return pods, nil
}

// needs lists what the pod's claims ask of a node, and what the file lacks to tell.
func (s *storage) needs(w Workload) (needs []fit.Volume, absent []string) {
	for _, volume := range w.Pod.Spec.Volumes {
		var c claim
		var name string
		switch {
		case volume.PersistentVolumeClaim != nil:
			var found bool
			name = volume.PersistentVolumeClaim.ClaimName
			if c, found = s.claims[keyOfClaim(w.Namespace, name)]; !found {
				absent = append(absent, "claim "+name)
				continue
			}
		case volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil:
			name, c.StorageClassName = volume.Name, volume.Ephemeral.VolumeClaimTemplate.Spec.StorageClassName
		default:
			continue
		}
		what, source, key := "volume "+c.VolumeName, s.volumes, c.VolumeName
		if c.VolumeName == "" {
			source, key = s.classes, *cmp.Or(c.StorageClassName, &s.defaultClass)
			what = strings.TrimSpace("storage class " + key)
		}
		what += " of claim " + name
		if nodes, found := source[key]; !found {
			absent = append(absent, what)
		} else if nodes != nil {
			needs = append(needs, fit.Volume{Title: what, Nodes: nodes})
		}
	}
	return needs, absent
}
