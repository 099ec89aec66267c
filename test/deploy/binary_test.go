//go:build deploy

package deploy_test

import (
	"archive/tar"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/test/chart"
	"github.com/asgprovider/asg-provider/test/process"
)

func TestRenderedArgumentsStartTheBinary(t *testing.T) {
	binary := process.BuildProvider(t)
	simulated, err := awssim.Demo().Listen()
	check(t, err)
	defer simulated.Close()
	all := variants(t)
	all["sidecar on the host network"], all["standalone on the host network"] = chart.Render(t, hostNetwork), chart.Render(t, hostNetwork, standalone)
	for name, m := range all {
		t.Run(name, func(t *testing.T) {
			local := m.Localize(t)
			process.Start(t, simulated.Environ(), binary, local.ProviderArgs...).WaitForPage(t, local.MetricsAddress, "/readyz")
			for _, command := range []string{"status", "groups"} {
				chart.Run(t, "env", slices.Concat(simulated.Environ(), local.ProviderEnv, []string{binary, command})...)
			}
		})
	}
}

func TestQueriesUseRealMetrics(t *testing.T) {
	local := chart.Render(t, standalone, "--set=clusterName="+awssim.DemoCluster).Localize(t)
	move := tempFile(t, "tags.yaml", []byte("- {match: general, tags: {asg-provider/move-to: spot}}"))
	process.Start(t, nil, process.BuildProvider(t), append([]string{"demo", "--group-tags=" + move}, local.ProviderArgs...)...).WaitForPage(t, local.MetricsAddress, "/readyz")
	exposed, err := process.Get(local.MetricsAddress, "/metrics")
	check(t, err)
	// These appear only once they have happened.
	const unseen = `result="denied" result="rejected" operation="ResumeProcesses" operation="SuspendProcesses" operation="SetDesiredCapacity" operation="TerminateInstanceInAutoScalingGroup"`
	scraperLabels := []string{"cluster", "namespace", "instance", "pod"}

	selectors := regexp.MustCompile(`\b((?:asg_provider|process|go)_\w+)(?:\{([^}]*)\})?`)
	matchers := regexp.MustCompile(`(\w+)(?:=~|!=|=)"([^"]*)"`)
	groupings := regexp.MustCompile(`(?:by|without|on) \(([^)]*)\)|\$labels\.(\w+)`)
	for _, query := range slices.Concat(alerts(t), panels(t)) {
		var allSeries string
		for _, selector := range selectors.FindAllStringSubmatch(query.Expr, -1) {
			series := strings.Join(regexp.MustCompile(`(?m)^`+selector[1]+`[{ ].*`).FindAllString(exposed, -1), "\n")
			if allSeries += series; series == "" {
				t.Errorf("%s: no metric %s", query.Alert, selector[1])
			}
			for _, matcher := range matchers.FindAllStringSubmatch(selector[2], -1) {
				for value := range strings.SplitSeq(matcher[2], "|") {
					if pair := matcher[1] + `="` + value + `"`; !strings.HasPrefix(value, "$") && !strings.Contains(series+unseen, pair) {
						t.Errorf("%s: %s has no %s", query.Alert, selector[1], pair)
					}
				}
			}
		}
		text := query.Expr
		for _, annotation := range query.Annotations {
			text += annotation
		}
		for _, grouping := range groupings.FindAllStringSubmatch(text, -1) {
			for _, label := range strings.Fields(strings.ReplaceAll(grouping[1]+grouping[2], ",", " ")) {
				if !slices.Contains(scraperLabels, label) && !strings.Contains(allSeries, label+`="`) {
					t.Errorf("%s: no label %s", query.Alert, label)
				}
			}
		}
	}
}

func TestPackagedBinariesRunTheDemo(t *testing.T) {
	dist, unpacked := t.TempDir(), t.TempDir()
	chart.Run(t, "make", "dist", "image", "DIST="+dist, "VERSION=v0.0.1", "PLATFORMS=linux/"+runtime.GOARCH)
	chart.Run(t, "sh", "-c", `cd "$0" && sha256sum -c checksums.txt && tar -xzf *.tar.gz -C "$1"`, dist, unpacked)
	if !strings.Contains(readFile(t, dist, "checksums.txt"), "asg-provider-0.0.1.tgz") {
		t.Error("the chart is not among the checksums")
	}
	for name, binary := range map[string]string{"archive": filepath.Join(unpacked, "provider-server"), "image": entrypoint(t, filepath.Join(dist, "image"))} {
		t.Run(name, func(t *testing.T) {
			same(t, "version", "provider-server v0.0.1\n", chart.Run(t, binary, "version"))
			t.Chdir(t.TempDir())
			address := process.FreeAddress(t)
			process.Start(t, nil, binary, "demo", "--address=127.0.0.1:0", "--metrics-address="+address).WaitForPage(t, address, "/readyz")
		})
	}
}

// entrypoint takes the program that an image runs out of an OCI layout.
func entrypoint(t *testing.T, dir string) string {
	t.Helper()
	index, err := layout.ImageIndexFromPath(dir)
	check(t, err)
	listing, err := index.IndexManifest()
	check(t, err)
	for listing.Manifests[0].MediaType.IsIndex() {
		index, err = index.ImageIndex(listing.Manifests[0].Digest)
		check(t, err)
		listing, err = index.IndexManifest()
		check(t, err)
	}
	image, err := index.Image(listing.Manifests[0].Digest)
	check(t, err)
	config, err := image.ConfigFile()
	check(t, err)
	contents := mutate.Extract(image)
	defer contents.Close()
	for files := tar.NewReader(contents); ; {
		header, err := files.Next()
		check(t, err)
		if filepath.Join("/", header.Name) == config.Config.Entrypoint[0] {
			program, err := io.ReadAll(files)
			check(t, err)
			path := filepath.Join(t.TempDir(), "provider-server")
			check(t, os.WriteFile(path, program, header.FileInfo().Mode()))
			return path
		}
	}
}
