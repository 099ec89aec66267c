package userdata

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decodeYAML decodes every document of a YAML or JSON text. It reports false,
// with the documents so far, at the first that is malformed.
func decodeYAML[T any](b *budget, text string) ([]T, bool) {
	var documents []T
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for ok := b.spend(len(text)); ok; ok = b.spend(stepCost) {
		var node yaml.Node
		if err := decoder.Decode(&node); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		var document T
		if b.admit(&node); b.err != nil || node.Decode(&document) != nil {
			break
		}
		documents = append(documents, document)
	}
	return documents, false
}

// admit charges for a node with its aliases expanded. It also keeps only the
// last of repeated keys, as the YAML readers on the machine do.
func (b *budget) admit(node *yaml.Node) {
	defer b.leave()
	if !b.enter() || !b.spend(len(node.Value)) {
		return
	}
	if node.Alias != nil {
		b.admit(node.Alias)
	}
	if node.Kind == yaml.MappingNode {
		b.spend(len(node.Content) * len(node.Content) / 8) // the decoder compares every pair of keys
		last := map[string]int{}
		for i := 0; i < len(node.Content); i += 2 {
			last[node.Content[i].Value] = i
		}
		var kept []*yaml.Node
		for i := 0; i < len(node.Content); i += 2 {
			if last[node.Content[i].Value] == i {
				kept = append(kept, node.Content[i:i+2]...)
			}
		}
		node.Content = kept
	}
	for _, child := range node.Content {
		b.admit(child)
	}
}
