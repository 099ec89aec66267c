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
	// missingClaims are those that a cluster was asked for and does not have.
	missingClaims map[claimKey]bool
	// volumes and classes hold nil for one that any node can use.
	volumes, classes map[string]*corev1.NodeSelector
	defaultClass     string
	// ordinals lists the replicas that have a claim, by the claim's name without one.
	ordinals map[claimKey][]int
	// replicaBytes is what the replicas so far would take as manifests.
	replicaBytes int
}

type claimKey struct{ namespace, name string }

// keyOfClaim forgives spaces and capitals, which no real name has.
func keyOfClaim(namespace, name string) claimKey {
	tidy := func(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
	return claimKey{cmp.Or(tidy(namespace), corev1.NamespaceDefault), tidy(name)}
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

func newStorage() storage {
	return storage{
		claims: map[claimKey]claim{}, missingClaims: map[claimKey]bool{}, ordinals: map[claimKey][]int{},
		volumes: map[string]*corev1.NodeSelector{}, classes: map[string]*corev1.NodeSelector{},
	}
}

func readStorage(objects []object) (storage, error) {
	s := newStorage()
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
			s.addClass(name, in.Metadata.Annotations, in.AllowedTopologies)
		}
	}
	return s, nil
}

func (s *storage) addClass(name string, annotations map[string]string, topologies []corev1.TopologySelectorTerm) {
	s.classes[name] = fit.TopologyNodes(topologies)
	if annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
		s.defaultClass = name
	}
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

// storageNeeds is what a pod's claims ask of a node.
type storageNeeds struct {
	volumes []fit.Volume
	// unknown names what has not been read, and missing the claims that do not exist.
	unknown, missing []string
}

// claimName is "" for a volume that has no claim.
func claimName(pod *corev1.Pod, volume corev1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil:
		return strings.TrimPrefix(pod.Name+"-"+volume.Name, "-")
	}
	return ""
}

func claimNames(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if name := claimName(pod, volume); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (s *storage) needs(w Workload) (needs storageNeeds) {
	for _, volume := range w.Pod.Spec.Volumes {
		name := claimName(w.Pod, volume)
		key := keyOfClaim(w.Namespace, name)
		switch c, found := s.claims[key]; {
		case name == "":
		case found:
			s.addNeed(&needs, name, c)
		case volume.PersistentVolumeClaim == nil:
			s.addNeed(&needs, name, claim{StorageClassName: volume.Ephemeral.VolumeClaimTemplate.Spec.StorageClassName})
		case s.missingClaims[key]:
			needs.missing = append(needs.missing, "claim "+name+" does not exist")
		default:
			needs.unknown = append(needs.unknown, "claim "+name)
		}
	}
	return needs
}

// addNeed goes by the claim's volume, or by its class until it has one.
func (s *storage) addNeed(needs *storageNeeds, name string, c claim) {
	what := "volume " + c.VolumeName
	nodes, found := s.volumes[c.VolumeName]
	if c.VolumeName == "" {
		class := *cmp.Or(c.StorageClassName, &s.defaultClass)
		what = strings.TrimSpace("storage class " + class)
		nodes, found = s.classes[class]
	}
	what += " of claim " + name
	if !found {
		needs.unknown = append(needs.unknown, what)
	} else if nodes != nil {
		needs.volumes = append(needs.volumes, fit.Volume{Title: what, Nodes: nodes})
	}
}
