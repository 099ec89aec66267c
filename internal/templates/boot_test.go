package templates_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// The expected results are model-labelled.
func TestKindsOfRealUserData(t *testing.T) {
	const directory = "testdata/user-data"
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(directory, name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	var cases map[string]struct {
		InstanceType, ImageName string
		Market                  awsapi.Market
		Labels                  texts
		Taints                  []string
		MaxPods                 int
		Allocatable             texts
		MemoryWithheldMiB       *int64
	}
	if err := json.Unmarshal(read("expected.json"), &cases); err != nil {
		t.Fatal(err)
	}
	if files, _ := os.ReadDir(directory); len(files) != len(cases)+1 {
		t.Fatalf("%d files for %d cases", len(files), len(cases))
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			inAccount(t, func(a *account) {
				a.sim.AddImage(awsapi.Image{ID: "ami-case", Name: c.ImageName, Arch: awsapi.ArchX86})
				node := a.predict(spec{}, launch{InstanceType: c.InstanceType, ImageID: "ami-case", Market: c.Market, UserData: read(name)})
				c.Labels["pods"] = strconv.Itoa(c.MaxPods)
				maps.Copy(c.Labels, c.Allocatable)
				a.has(node, c.Labels)
				if c.MemoryWithheldMiB != nil {
					equal(a, "MiB of memory withheld", withheldMiB(node), *c.MemoryWithheldMiB)
				}
				equal(a, "taints", append([]string{}, taints(node)...), c.Taints)
				equal(a, "problems", a.problemKinds(), nil)
			})
		})
	}
}

func withheldMiB(node *corev1.Node) int64 {
	return (node.Status.Capacity.Memory().Value() - node.Status.Allocatable.Memory().Value()) >> 20
}

func TestNitroEnclavesAreLeftToTags(t *testing.T) {
	template := launch{InstanceType: "m5.xlarge", UserData: []byte(`#!/bin/bash
sed -i 's/memory_mib:.*/memory_mib: 4096/' /etc/nitro_enclaves/allocator.yaml
systemctl restart nitro-enclaves-allocator.service
/etc/eks/bootstrap.sh demo
`)}
	t.Run("without them", func(t *testing.T) {
		inAccount(t, func(a *account) {
			node, problems := a.predict(spec{}, template), a.Problems("g")
			if node.Annotations[templates.IncompleteAnnotation] == "" || len(problems) != 1 || !strings.Contains(problems[0].Fix, "resources/cpu and resources/hugepages-1Gi") {
				a.Errorf("annotations %v, problems %v", node.Annotations, problems)
			}
		})
	})
	t.Run("with them", func(t *testing.T) {
		inAccount(t, func(a *account) {
			node := a.predict(spec{Tags: texts{tag + "resources/cpu": "1920m", tag + "resources/hugepages-1Gi": "4Gi"}}, template)
			equal(a, "problems", a.problemKinds(), nil)
			equal(a, "MiB of memory withheld", withheldMiB(node), 4096+893+100)
		})
	})
}

func TestScriptsLearnTheirMachine(t *testing.T) {
	const metadata = "$(curl http://169.254.169.254/latest/meta-data/"
	template := launch{InstanceType: "m5.large", UserData: bootstrap(`--kubelet-extra-args "--node-labels=` +
		`size=` + metadata + `instance-type),buy=` + metadata + `instance-life-cycle),rack=` + metadata + `placement/availability-zone)"`)}
	two := []awsapi.Override{{InstanceType: "m5.large"}, {InstanceType: "c5.large"}}
	for name, c := range map[string]struct {
		mixed *awsapi.MixedPolicy
		want  texts
	}{
		"one type":     {nil, texts{"size": "m5.large", "buy": "on-demand"}},
		"all Spot":     {&awsapi.MixedPolicy{Overrides: two}, texts{"size": "", "buy": "spot"}},
		"both markets": {&awsapi.MixedPolicy{Overrides: two[:1], OnDemandBase: 1}, texts{"size": "m5.large", "buy": ""}},
	} {
		t.Run(name, func(t *testing.T) {
			inAccount(t, func(a *account) {
				zones := []string{"us-east-1a", "us-east-1b"}
				a.has(a.predict(spec{Mixed: c.mixed, Zones: zones}, template), c.want)
				for _, zone := range zones {
					prediction, err := a.Explain("g", zone)
					if err != nil {
						t.Fatal(err)
					}
					a.has(prediction.Node(), texts{"rack": zone})
				}
			})
		})
	}
}
