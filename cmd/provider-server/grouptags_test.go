package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func tagsFlag(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "tags.yaml")
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "T/", "k8s.io/cluster-autoscaler/node-template/")), 0o600); err != nil {
		t.Fatal(err)
	}
	return "--group-tags=" + path
}

func TestTheTagsFileSetsAllButDiscoveryAndOwnership(t *testing.T) {
	flag := " --demo " + tagsFlag(t, `
- match: ^batch
  tags:
    T/resources/example.com/dongle: 4
    asg-provider/hourly-price: 1.234
    kubernetes.io/cluster/theirs: owned
    chosen: yes`)
	for line, want := range map[string]string{
		"explain batch":  `example.com/dongle +4 +tags file \S+tags.yaml`,
		"groups -o json": `"hourly": 1.234`,
	} {
		if _, stdout, stderr := command(t, "", line+flag); !regexp.MustCompile(want).MatchString(stdout) {
			t.Errorf("%s: no %s in:\n%s%s", line, want, stdout, stderr)
		}
	}
	if _, stdout, _ := command(t, "", "groups --node-group-auto-discovery=asg:tag=chosen"+flag); strings.Contains(stdout, "batch") {
		t.Errorf("discovered by the file:\n%s", stdout)
	}
	for _, name := range []string{"", "demo", "groups", "explain batch", "check", "tags batch"} {
		if code, _, stderr := command(t, "", name+" "+tagsFlag(t, "\n- match: (")); code != 1 || !strings.Contains(stderr, "tags.yaml: line 2") {
			t.Errorf("%q with a bad file: exit %d, %s", name, code, stderr)
		}
	}
}

func TestTheExampleTagsFilePassesCheck(t *testing.T) {
	if code, stdout, stderr := command(t, "", "check --demo --group-tags=../../examples/group-tags.yaml"); code != 0 || strings.Contains(stdout, "-tag") {
		t.Errorf("exit %d\n%s%s", code, stdout, stderr)
	}
}

func TestCheckNamesAnEntryWithNoEffect(t *testing.T) {
	_, stdout, _ := command(t, "", "check --demo "+tagsFlag(t, "- {match: ^batch, tags: {T/label/a: b}}\n- {match: ^Batch, tags: {}}\n- {match: gpu, tags: {label/a: b}}"))
	if strings.Count(stdout, "[unused-tags-entry]") != 2 || !strings.Contains(stdout, "line 2: ^Batch") || !strings.Contains(stdout, "line 3: nothing reads") {
		t.Error(stdout)
	}
}

func TestAMistakenKeyInTheFileIsReportedWithTheNearest(t *testing.T) {
	code, stdout, _ := command(t, "", "check --demo "+tagsFlag(t, "- {match: general, tags: {asg-provider/moveto: spot, ASG-Provider/Hourly-Price: 1}}"))
	if code != 0 || strings.Count(stdout, "nothing reads") != 1 || !strings.Contains(stdout, "the nearest key is asg-provider/move-to\n") {
		t.Errorf("exit %d\n%s", code, stdout)
	}
}
