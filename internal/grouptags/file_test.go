package grouptags

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/text/encoding/unicode"

	"github.com/asgprovider/asg-provider/internal/templates"
)

const tag = templates.TagPrefix

func write(t testing.TB, path, text string) string {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t testing.TB, text string) (*File, error) {
	return Load(write(t, filepath.Join(t.TempDir(), "tags.yaml"), text))
}

func TestEverySpellingGivesTheSameTags(t *testing.T) {
	const clean = "- match: ^eks-\n  tags:\n    " + tag + "label/v: 1.10\n    asg-provider/split-zones: true\n" +
		"- match: gpu\n  tags:\n    asg-provider/split-zones: no\n    " + tag + "taint/gpu: :NoSchedule\n" +
		"- match: ^gpu\n  tags: {" + tag + "label/v: other}\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean": clean, "CRLF": strings.ReplaceAll(clean, "\n", " \r\n"), "BOM": "\ufeff" + clean, "UTF-16": utf16,
		"documents":   strings.ReplaceAll(clean, "- match", "---\n- match") + "---\n",
		"letter case": strings.NewReplacer("match", "Match", "tags", "TAGS", "asg-provider/split-zones: no", "ASG-Provider/Split-Zones: no", "NoSchedule", "NO_SCHEDULE").Replace(clean),
		"merge keys": "- match: none\n  tags: &a {" + tag + "label/v: '1.10', asg-provider/split-zones: true}\n" +
			"- match: gpu\n  tags:\n    asg-provider/split-zones: no\n    <<: [*a, {" + tag + "label/v: other, " + tag + "taint/gpu: NoSchedule}]\n",
	} {
		file, err := load(t, text)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		want := map[string]string{tag + "label/v": "1.10", "asg-provider/split-zones": "no", tag + "taint/gpu": ":NoSchedule"}
		if diff := cmp.Diff(want, file.TagsFor("eks-gpu-1")); diff != "" || file.TagsFor("web") != nil {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestABadFileIsRefusedWithItsLine(t *testing.T) {
	const first = "- match: a\n  tags:\n"
	for text, want := range map[string]string{
		"match: a\ntags: {}":                         "line 1: expected a list",
		"\n- a":                                      "line 2: expected an entry",
		"- match: a\n":                               "line 1: an entry needs both",
		"- tags: {}\n  match:\n":                     "line 2: match is empty",
		"- tags: {}\n  match: '*gpu'\n":              "line 2: match must be a regular expression",
		"- match: [a, b]\n":                          "line 1: expected one value",
		"- match: “a”\n":                             "U+201C",
		first + "\u00a0   k: v\n":                    "line 3 has a no-break space",
		"-\u00a0match: a\n  tags: {}\n":              "line 1 has a no-break space",
		first + "    k:\u00a0v\n":                    "line 3 has a no-break space",
		first + "  k: v\n":                           `line 3: "k" is neither`,
		first + "  match: b\n":                       "line 3: match is given twice",
		first + "  - k: v\n":                         "line 3: expected tags as",
		first + "\tk: v\n":                           "line 3",
		first + "    k: v\n    k: w\n":               `line 4: tag "k" is given twice`,
		first + "    " + tag + "taint/a: b\n":        "line 3: tag",
		first + "    asg-provider/move-to: (spot":    "line 3: tag",
		first + "    asg-provider/hourly-price: 0,1": "line 3: tag",
		"```yaml\n" + first:                          "line 1: ",
		first + "- match: *gpu\n\n":                  "line 3: yaml: unknown anchor",
		first + "    k: caf\xe9 noir\n\n":            "line 3: ",
		"- &a {<<: *a}":                              "more than 50000 keys",
		strings.Repeat("#", maxBytes+1):              "larger than 1 MiB",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: %v; want %q", text, err, want)
		}
	}
}

func TestAChangeIsFollowedAndABadOneIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file, err := load(t, "[{match: g, tags: {k: 1}}]")
		if err != nil {
			t.Fatal(err)
		}
		core, logs := observer.New(zap.WarnLevel)
		go file.Watch(t.Context(), zap.New(core))
		expect := func(value string, refused float64, warnings int) {
			t.Helper()
			time.Sleep(3*reloadInterval + time.Second)
			if got, gauge := file.TagsFor("g")["k"], testutil.ToFloat64(file.Collector()); got != value || gauge != refused || logs.Len() != warnings {
				t.Errorf("tag %q, metric %v, %d warnings", got, gauge, logs.Len())
			}
		}
		expect("1", 0, 0)
		write(t, file.Path(), "[{match: g, tags: {k: 2}}]")
		expect("2", 0, 0)
		write(t, file.Path(), "[{match: g, tags: {k: 3")
		expect("2", 1, 1)
		os.Remove(file.Path())
		expect("2", 1, 2)
		write(t, file.Path(), "")
		expect("2", 1, 3)
		write(t, file.Path(), "[]")
		expect("", 0, 3)
		write(t, file.Path(), "[{match: g, tags: {k: 4, asg-provider/moveto: spot}}]")
		expect("4", 0, 4)
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("- &e\n  match: ^a\n  tags: &t\n    " + tag + "resources/memory: 4 GiB\n- {<<: *e, tags: {<<: [*t]}}\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		entries, _ := parse(text)
		for _, entry := range entries {
			for key, value := range entry.Tags {
				if k, v, err := usualTag(key, value); k != key || v != value || err != nil {
					t.Errorf("%s=%s is not in its usual spelling: %s=%s, %v", key, value, k, v, err)
				}
			}
		}
	})
}

// BenchmarkFirstUse reads 1,000 entries and matches 200 groups against them.
func BenchmarkFirstUse(b *testing.B) {
	var text strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&text, "- match: team-%d-(gpu|cpu)\n  tags:\n    %slabel/team: t%[1]d\n", i, tag)
	}
	path := write(b, filepath.Join(b.TempDir(), "tags.yaml"), text.String())
	for b.Loop() {
		file, err := Load(path)
		if err != nil {
			b.Fatal(err)
		}
		for i := range 200 {
			file.TagsFor(fmt.Sprintf("eks-team-%d-gpu-0ec9f2a4-77b1-4c6e-93d0-5a1b2c3d4e5f", i))
		}
	}
}
