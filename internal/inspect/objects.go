package inspect

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	yamlv3 "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/types"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// A file is bounded before it is parsed, and again with its aliases written
// out, because a command may share its memory with the running server.
const (
	maxFileBytes  = 16 << 20
	maxFileValues = 500_000
)

var (
	errTooLarge = fmt.Errorf("it is larger than %d MiB or holds more than %d values", maxFileBytes>>20, maxFileValues)
	// hugeExponent finds numbers that Kubernetes' parser would take hours over.
	hugeExponent = regexp.MustCompile(`[eE][-+]?0*[1-9]\d\d`)
)

// object is the parts of any Kubernetes object that are read here.
type object struct {
	Kind     string
	Metadata struct {
		Name, Namespace string
		UID             types.UID
		OwnerReferences []struct{ Kind, Name string }
	}

	raw json.RawMessage
}

// readObjects reads YAML or JSON documents, and the items of lists among them.
func readObjects(in io.Reader) ([]object, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes || countValues(text) > maxFileValues {
		return nil, errTooLarge
	}
	documents, err := jsonDocuments(text)
	if err != nil {
		if documents, err = yamlDocuments(text); err != nil {
			return nil, err
		}
	}
	var objects []object
	for i, raw := range documents {
		var list struct{ Items []json.RawMessage }
		if json.Unmarshal(raw, &list) != nil || list.Items == nil {
			list.Items = []json.RawMessage{raw}
		}
		for _, item := range list.Items {
			if string(item) == "null" {
				continue
			}
			found := object{raw: item}
			if json.Unmarshal(item, &found) != nil {
				return nil, fmt.Errorf("document %d is not a Kubernetes object", i+1)
			}
			objects = append(objects, found)
		}
	}
	return objects, nil
}

// countValues counts the marks that can start a value in YAML or JSON.
func countValues(text []byte) (count int) {
	for i, b := range text {
		switch b {
		case ',', ':', '[', '{', '?':
			count++
		case '-':
			// It starts an item unless a visible character follows, as in a name.
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' {
				count++
			}
		}
	}
	return count
}

func jsonDocuments(text []byte) (documents []json.RawMessage, err error) {
	for stream := json.NewDecoder(bytes.NewReader(text)); len(documents) <= maxFileValues; {
		var raw json.RawMessage
		if err := stream.Decode(&raw); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, raw)
	}
	return nil, errTooLarge
}

func yamlDocuments(text []byte) (documents []json.RawMessage, err error) {
	// Each of countValues' marks stands for at most a key and its value.
	left := allowance{maxFileBytes, 2 * maxFileValues}
	for stream := kubeyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		document, err := stream.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		var tree yamlv3.Node
		if err == nil {
			err = yamlv3.Unmarshal(document, &tree)
		}
		if err == nil {
			if err := left.spend(&tree, false); err != nil {
				return nil, err
			}
			document, err = yaml.YAMLToJSON(document)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d is not valid YAML or JSON: %w", len(documents)+1, err)
		}
		documents = append(documents, document)
	}
}

// allowance is how much more YAML may be read.
type allowance struct{ bytes, nodes int }

// spend charges for a tree as if its aliases were written out.
func (a *allowance) spend(node *yamlv3.Node, aliased bool) error {
	a.bytes, a.nodes = a.bytes-len(node.Value), a.nodes-1
	if aliased {
		// One node can be one value here, where written text needs a mark for it.
		a.nodes--
	}
	switch {
	case a.bytes < 0 || a.nodes < 0:
		return fmt.Errorf("with its aliases written out, %w", errTooLarge)
	case node.Tag == "!!float" && hugeExponent.MatchString(node.Value):
		return fmt.Errorf("line %d has a number with an exponent above 99", node.Line)
	case node.Alias != nil:
		return a.spend(node.Alias, true)
	}
	for _, child := range node.Content {
		if err := a.spend(child, aliased); err != nil {
			return err
		}
	}
	return nil
}
