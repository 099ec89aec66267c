package grouptags

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/pricing"
	"github.com/asgprovider/asg-provider/internal/templates"
)

const (
	// maxKeys bounds what aliases can expand to.
	maxKeys = 50_000
	// maxText is well above AWS's limits on a group's name and on a tag.
	maxText = 4096
)

// Entry gives tags to the groups whose names match.
type Entry struct {
	Line  int
	Match *regexp.Regexp
	// Tags are in their usual spelling, so that equal keys replace each other.
	Tags map[string]string
}

// parser walks YAML nodes rather than decoding them, to keep line numbers and
// each value's own text: a label of 1.10 is not the number 1.1.
type parser struct{ keysRead int }

// pair is one key of a mapping, with its value.
type pair struct {
	key       string
	at, value *yaml.Node
	// merged pairs come from a << key, and yield to the mapping's own.
	merged bool
}

func errorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", node.Line, fmt.Errorf(format, args...))
}

// documents gives the root of each YAML document.
func documents(text []byte) (roots []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content[0])
	}
}

// withLine supplies the line where the library gives none, as for an unknown
// alias: it is the last of the fewest lines that fail in the same way.
func withLine(text []byte, failure error) error {
	if message := strings.TrimPrefix(failure.Error(), "yaml: "); strings.HasPrefix(message, "line ") {
		return errors.New(message)
	}
	lines := bytes.SplitAfter(text, []byte("\n"))
	return fmt.Errorf("line %d: %w", sort.Search(len(lines), func(count int) bool {
		_, err := documents(bytes.Join(lines[:count], nil))
		return err != nil && err.Error() == failure.Error()
	}), failure)
}

// parse names any no-break space along with an error, since YAML takes one for a letter and blames something else.
func parse(text []byte) ([]Entry, error) {
	entries, err := parseEntries(text)
	if before, _, found := bytes.Cut(text, []byte("\u00a0")); found && err != nil {
		err = fmt.Errorf("%w; line %d has a no-break space (U+00A0) in place of a plain one", err, 1+bytes.Count(before, []byte("\n")))
	}
	return entries, err
}

func parseEntries(text []byte) (entries []Entry, err error) {
	roots, err := documents(text)
	if err != nil {
		return nil, withLine(text, err)
	}
	var p parser
	for _, list := range roots {
		if list.Kind != yaml.SequenceNode && !isNull(list) {
			return nil, errorAt(list, `expected a list of entries, each starting with "- match:"`)
		}
		for _, item := range list.Content {
			entry, err := p.entry(item)
			if err != nil {
				return nil, err
			}
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

func (p *parser) entry(node *yaml.Node) (Entry, error) {
	pairs, err := p.pairs(node, "an entry with match and tags")
	if err != nil {
		return Entry{}, err
	}
	entry, seen := Entry{Line: node.Line}, map[string]bool{}
	for _, field := range pairs {
		name := strings.ToLower(field.key)
		switch {
		case seen[name]:
			err = errorAt(field.at, `%s is given twice: start each entry with "- "`, name)
		case name == "match":
			entry.Match, err = pattern(field.value)
		case name == "tags":
			entry.Tags, err = p.tags(field.value)
		default:
			err = errorAt(field.at, "%q is neither match nor tags: indent each tag under tags", field.key)
		}
		if err != nil {
			return entry, err
		}
		seen[name] = !field.merged
	}
	if entry.Match == nil || entry.Tags == nil {
		return entry, errorAt(node, "an entry needs both match and tags")
	}
	return entry, nil
}

func pattern(node *yaml.Node) (*regexp.Regexp, error) {
	text, err := scalar(node)
	if err != nil {
		return nil, err
	}
	if text == "" {
		return nil, errorAt(node, "match is empty: write .* for every group")
	}
	match, err := regexp.Compile(text)
	if err != nil {
		return nil, errorAt(node, "match must be a regular expression, such as ^eks-gpu-: %w", err)
	}
	return match, nil
}

func (p *parser) tags(node *yaml.Node) (map[string]string, error) {
	pairs, err := p.pairs(node, "tags as KEY: VALUE lines")
	if err != nil {
		return nil, err
	}
	tags, seen := map[string]string{}, map[string]bool{}
	for _, tag := range pairs {
		value, err := scalar(tag.value)
		if err != nil {
			return nil, err
		}
		key, value, err := usualTag(tag.key, value)
		if err != nil {
			return nil, errorAt(tag.at, "tag %q: %w", tag.key, err)
		}
		if seen[key] && tags[key] != value {
			return nil, errorAt(tag.at, "tag %q is given twice in one entry", key)
		}
		tags[key], seen[key] = value, !tag.merged
	}
	return tags, nil
}

// usualTag respells a tag, and refuses one whose reader would ignore it.
func usualTag(key, value string) (string, string, error) {
	lower := strings.ToLower(key)
	if !strings.HasPrefix(lower, awsapi.OwnTagPrefix) {
		return templates.UsualTag(key, value)
	}
	tags := map[string]string{lower: value}
	_, _, badPrice := pricing.Override(&awsapi.Group{Tags: tags})
	_, badMove := move.ReadSettings(tags)
	return lower, value, cmp.Or(badPrice, badMove)
}

// pairs lists a mapping's pairs, weakest first.
func (p *parser) pairs(node *yaml.Node, expected string) ([]pair, error) {
	mapping := resolve(node)
	if mapping.Kind != yaml.MappingNode && !isNull(mapping) {
		return nil, errorAt(node, "expected %s", expected)
	}
	if p.keysRead += 1 + len(mapping.Content)/2; p.keysRead > maxKeys {
		return nil, errorAt(node, "the file has more than %d keys, once aliases are expanded", maxKeys)
	}
	var merged, own []pair
	for i := 0; i < len(mapping.Content); i += 2 {
		at, value := mapping.Content[i], mapping.Content[i+1]
		key, err := scalar(at)
		if err != nil {
			return nil, err
		}
		if at.ShortTag() != "!!merge" {
			own = append(own, pair{key: key, at: at, value: value})
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		// YAML lets the earlier of two merged mappings win.
		for _, source := range slices.Backward(sources) {
			inherited, err := p.pairs(source, expected)
			if p.keysRead += len(inherited); err != nil {
				return nil, err
			}
			for _, from := range inherited {
				from.merged = true
				merged = append(merged, from)
			}
		}
	}
	return append(merged, own...), nil
}

// scalar gives a value as it was typed, less the spaces around it.
func scalar(node *yaml.Node) (string, error) {
	value := resolve(node)
	text := strings.TrimSpace(value.Value)
	switch {
	case value.Kind != yaml.ScalarNode:
		return "", errorAt(node, "expected one value; put it in quotes if it has brackets or a colon and a space")
	case len(text) > maxText:
		return "", errorAt(node, "a value is longer than %d bytes", maxText)
	case isNull(value):
		return "", nil
	}
	// Text pasted from a web page often carries characters that nobody can see.
	if i := strings.IndexFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune("“”‘’", r) }); i >= 0 {
		return "", errorAt(node, "%q has the character %U: type it again, with plain spaces and quotes", text, []rune(text[i:])[0])
	}
	return text, nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
