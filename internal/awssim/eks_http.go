package awssim

import (
	"net/http"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

type nodegroupJSON struct {
	Cluster      string            `json:"clusterName"`
	Name         string            `json:"nodegroupName"`
	AMIType      string            `json:"amiType,omitempty"`
	CapacityType string            `json:"capacityType,omitempty"`
	Version      string            `json:"version,omitempty"`
	DiskGiB      int               `json:"diskSize,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	Tags         map[string]string `json:"tags,omitempty"`
	Taints       []taintJSON       `json:"taints,omitempty"`
}

type taintJSON struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

func (s *Sim) serveNodegroup(w http.ResponseWriter, r *http.Request) {
	var in awsapi.Nodegroup
	err := s.call(r.Context(), "eks:DescribeNodegroup", func() error {
		var found bool
		if in, found = s.nodegroups[[2]string{r.PathValue("cluster"), r.PathValue("name")}]; !found {
			return &Error{http.StatusNotFound, "ResourceNotFoundException", "No node group found for name: " + r.PathValue("name") + "."}
		}
		return nil
	})
	out := nodegroupJSON{in.Cluster, in.Name, in.AMIType, in.CapacityType, in.Version, in.DiskGiB, in.Labels, in.Tags, nil}
	for _, taint := range in.Taints {
		out.Taints = append(out.Taints, taintJSON(taint))
	}
	writeJSON(w, map[string]nodegroupJSON{"nodegroup": out}, err)
}
