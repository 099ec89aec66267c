package main

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/inspect"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
)

const repository = "../.."

// consoleBlock finds an example: the scene that it names, its command and its output.
var consoleBlock = regexp.MustCompile("(?s)(?:<!-- scene: ([\\w-]+) -->\n+)?```console\n([^\n]*)\n(.*?)```")

func pages() []string {
	return append(must(filepath.Glob("docs/*.md")), "README.md", "CHANGELOG.md")
}

// shows reports whether an example is the output, where "..." stands for any text.
func shows(example, output string) bool {
	pattern := strings.NewReplacer("\\.\\.\\.\n", "(?:.*\n)?", `\.\.\.`, "[^\n]*").Replace(regexp.QuoteMeta(example))
	return regexp.MustCompile("(?s)^" + pattern + "$").MatchString(output)
}

// Every console block holds one command and its real output. status runs in the scene
// that a comment names. Other commands run on the demo account and on demoCluster.
func TestReferenceOfExamples(t *testing.T) {
	t.Chdir(repository)
	useCluster(t)
	checked := 0
	for _, path := range pages() {
		page := string(must(os.ReadFile(path)))
		if strings.Contains(page, "```text") && path != "docs/acceptance.md" { // That one has its own test.
			t.Errorf("%s shows output in a text block, which nothing checks", path)
		}
		for _, block := range consoleBlock.FindAllStringSubmatch(page, -1) {
			scene, line, example := block[1], block[2], block[3]
			output := outputOf(t, scene, line)
			switch checked++; {
			case shows(example, output):
			case *update && !strings.Contains(example, "..."):
				page = strings.Replace(page, block[0], strings.TrimSuffix(block[0], example+"```")+output+"```", 1)
				must(0, os.WriteFile(path, []byte(page), 0o644))
			default:
				t.Errorf("%s: %s now prints:\n%s", path, line, output)
			}
		}
	}
	if checked == 0 {
		t.Error("the docs have no example")
	}
}

func outputOf(t *testing.T, scene, line string) string {
	_, args, _ := strings.Cut(strings.TrimPrefix(line, "$ "), " ")
	switch {
	case !regexp.MustCompile(`^\$ (provider|(bin/)?provider-server) `).MatchString(line):
		t.Fatalf("cannot run %q: a command without output belongs in an sh block", line)
	case args == "status" && scenes[scene] == nil:
		t.Fatalf("%q needs a comment that names one of the scenes", line)
	case args == "status":
		return statusIn(t, scene)
	}
	_, stdout, stderr := command(t, "", args+" --demo")
	return stdout + stderr
}

func statusIn(t *testing.T, scene string) string {
	var text strings.Builder
	// The outer test waits for the inner one, which is parallel.
	t.Run(scene, func(t *testing.T) {
		t.Run("status", func(t *testing.T) {
			servertest.Run(t, func(w *servertest.World) {
				started := time.Now()
				scenes[scene](w)
				report := inspect.StatusOf(w.Provider)
				report.Version = "v1"
				report.Started = started
				report.Ready = true
				report.LastLoop = &report.Time
				report.WriteText(&text)
			})
		})
	})
	return text.String()
}

func useCluster(t *testing.T) {
	server := httptest.NewServer(demoCluster())
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	config := "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '" + server.URL + "'}}]}"
	must(0, os.WriteFile(path, []byte(config), 0o600))
	t.Setenv("KUBECONFIG", path)
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	t.Chdir(repository)
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for _, path := range pages() {
		for _, match := range link.FindAllStringSubmatch(string(must(os.ReadFile(path))), -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); err != nil || match[2] != "" && !slices.Contains(anchors(target), match[2]) {
				t.Errorf("%s: %s leads nowhere", path, match[0][1:])
			}
		}
	}
}

// anchors names a page's headings as GitHub does.
func anchors(path string) (names []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(string(must(os.ReadFile(path))), -1) {
		kept := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(kept, " ", "-"))
	}
	return names
}
