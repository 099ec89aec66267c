package scale_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the outcomes in testdata; read the diff before committing it")

// Each paragraph of a file in testdata is one history: a title, commands (see script.do),
// and after each command, behind ">", the second at which the group did what.
func TestHistories(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatal("no histories: ", err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var replayed []string
		for want := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
			title, _, _ := strings.Cut(strings.TrimPrefix(want, "# "), "\n")
			t.Run(title, func(t *testing.T) {
				got := replay(t, want)
				replayed = append(replayed, got)
				if diff := cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); diff != "" && !*update {
					t.Errorf("%s (-want +got):\n%s", path, diff)
				}
			})
		}
		if *update {
			if err := os.WriteFile(path, []byte(strings.Join(replayed, "\n\n")+"\n"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// replay runs a history, and writes it out again with what really happened. The commands
// on a line that starts with "given" shape the group before the process starts.
func replay(t *testing.T, history string) string {
	s := newScript(t)
	var lines []string
	for line := range strings.SplitSeq(history, "\n") {
		if strings.HasPrefix(line, ">") {
			continue
		}
		lines = append(lines, line)
		if strings.HasPrefix(line, "#") {
			continue
		}
		commands, isGiven := strings.CutPrefix(line, "given ")
		if !isGiven && s.group == nil {
			s.start()
		}
		for command := range strings.SplitSeq(commands, "; ") {
			s.do(command)
		}
		lines = append(lines, s.takeOutcomes()...)
	}
	return strings.Join(lines, "\n")
}
