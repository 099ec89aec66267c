package userdata

import (
	"encoding/base64"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errCloudConfig = errors.New("user data has a cloud-config that is not valid YAML of the expected shape")

var (
	jinjaValue  = regexp.MustCompile(`\{\{.*?\}\}`)
	appendLists = regexp.MustCompile(`(?i)\bappend\b`)
)

// cloudInit is the work that user data gives to cloud-init.
type cloudInit struct {
	boothooks, scripts []string
	config             cloudConfig
}

type cloudConfig struct {
	BootCommands []cloudCommand `yaml:"bootcmd"`
	WriteFiles   []cloudFile    `yaml:"write_files"`
	RunCommands  []cloudCommand `yaml:"runcmd"`
	MergeHow     yaml.Node      `yaml:"merge_how"`
	MergeType    yaml.Node      `yaml:"merge_type"`
}

type cloudFile struct {
	Path, Content, Encoding string
	Append                  bool
	Source                  struct{ URI string }
}

// cloudCommand is a line of shell, written as a string or a list of words.
type cloudCommand string

// UnmarshalYAML quotes the words of a list, as cloud-init does.
func (c *cloudCommand) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.SequenceNode {
		return node.Decode((*string)(c))
	}
	var words []string
	err := node.Decode(&words)
	for i, word := range words {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	*c = cloudCommand(strings.Join(words, " "))
	return err
}

// blankJinja hides what cloud-init fills in from instance data.
func blankJinja(text string) string { return jinjaValue.ReplaceAllString(text, unknown) }

func (r *reader) addCloudConfig(text, mergeType string) {
	configs, ok := decodeYAML[cloudConfig](&r.budget, text)
	if !ok && (mentioned(text) != 0 || strings.Contains(text, bootstrapPath) || strings.Contains(text, "nodeadm")) {
		r.fail(errCloudConfig)
	}
	for _, next := range configs {
		extend := appendLists.MatchString(mergeType) || asksToAppend(&next.MergeHow) || asksToAppend(&next.MergeType)
		all := &r.cloud.config
		all.BootCommands = mergeList(all.BootCommands, next.BootCommands, extend)
		all.WriteFiles = mergeList(all.WriteFiles, next.WriteFiles, extend)
		all.RunCommands = mergeList(all.RunCommands, next.RunCommands, extend)
	}
}

func asksToAppend(node *yaml.Node) bool {
	return appendLists.MatchString(node.Value) || slices.ContainsFunc(node.Content, asksToAppend)
}

// mergeList follows cloud-init: a later list replaces an earlier one by default.
func mergeList[T any](earlier, later []T, extend bool) []T {
	if extend || later == nil {
		return append(earlier, later...)
	}
	return later
}

// boot follows cloud-init's stages in their order.
func (r *reader) boot() {
	for _, hook := range r.cloud.boothooks {
		r.newShell().script(hook)
	}
	r.runCommands(r.cloud.config.BootCommands)
	for _, file := range r.cloud.config.WriteFiles {
		r.writeFile(path.Join("/", file.Path), r.contentOf(file), file.Append)
	}
	for _, when := range []string{"per-once", "per-boot", "per-instance"} {
		for _, name := range filesIn(r.files, "/var/lib/cloud/scripts/"+when) {
			r.newShell().script(r.files[name])
		}
	}
	for _, script := range r.cloud.scripts {
		r.newShell().script(script)
	}
	r.runCommands(r.cloud.config.RunCommands)
}

func (r *reader) runCommands(commands []cloudCommand) {
	var script strings.Builder
	for _, command := range commands {
		script.WriteString(string(command) + "\n")
	}
	r.newShell().script(script.String())
}

func (r *reader) contentOf(file cloudFile) string {
	if file.Source.URI != "" {
		return unknown
	}
	content := []byte(file.Content)
	if encoding := strings.ToLower(file.Encoding); strings.Contains(encoding, "b64") || strings.Contains(encoding, "base64") {
		content = decodeBase64(file.Content)
	}
	if isGzip(content) {
		content = r.gunzip(content)
	}
	return plainText(content)
}

// decodeBase64 ignores white space, and gives unknown for anything but base64.
func decodeBase64(text string) []byte {
	decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		return []byte(unknown)
	}
	return decoded
}
