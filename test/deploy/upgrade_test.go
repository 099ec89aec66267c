//go:build deploy

package deploy_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/asgprovider/asg-provider/test/chart"
)

// lost lists the parts of a decoded object that a newer one has dropped or changed.
func lost(path string, before, after any) (paths []string) {
	switch before := before.(type) {
	case map[string]any:
		after, _ := after.(map[string]any)
		for key, value := range before {
			paths = append(paths, lost(path+"."+key, value, after[key])...)
		}
	case []any:
		after, _ := after.([]any)
		for _, item := range before {
			closest := lost(path, item, nil)
			for _, candidate := range after {
				if missing := lost(path, item, candidate); len(missing) < len(closest) {
					closest = missing
				}
			}
			paths = append(paths, closest...)
		}
	default:
		if fmt.Sprint(before) != fmt.Sprint(after) {
			return []string{path}
		}
	}
	return paths
}

func TestReleasedValuesRenderWhatTheyDid(t *testing.T) {
	const released = "test/deploy/testdata/released/"
	const formerDefault = "--set=autoscaler.nodeInfoCacheExpireTime=10m"
	// CHANGELOG.md has these: the socket, the provider's requests, and its token.
	for mode, want := range map[string][]string{
		"sidecar": {
			"ConfigMap.data.cloud-config.yaml",
			"Deployment.spec.template.metadata.annotations.checksum/cloud-config",
			"Deployment.spec.template.spec.initContainers.resources.requests.cpu",
			"Deployment.spec.template.spec.initContainers.resources.requests.memory",
		},
		"standalone": {
			"Deployment.spec.template.spec.automountServiceAccountToken",
			"Deployment.spec.template.spec.containers.resources.requests.cpu",
			"Deployment.spec.template.spec.containers.resources.requests.memory",
		},
	} {
		now := chart.Render(t, "--values="+released+"values.yaml", "--set=mode="+mode, "--kube-version=1.36.0", formerDefault)
		var changed []string
		for _, before := range chart.Decode(t, readFile(t, root, released, mode+".yaml")) {
			var after map[string]any
			for _, object := range now {
				if object.GetKind() == before.GetKind() && object.GetName() == before.GetName() {
					after = object.Object
				}
			}
			changed = append(changed, lost(before.GetKind(), before.Object, after)...)
		}
		slices.Sort(changed)
		same(t, "changes in "+mode+" mode", want, changed)
	}
}
