package userdata

import (
	"slices"
	"strings"
	"unicode"
)

// applyFlags applies part of the kubelet's command line.
func (k *kubelet) applyFlags(line, source string) { k.applyFlagWords(splitFlags(line, source)) }

// splitFlags splits as systemd splits a variable: at white space outside
// quotes, which it removes.
func splitFlags(line, source string) []Sourced[string] {
	var words []Sourced[string]
	var word strings.Builder
	var quote rune
	for _, char := range flatten(line) + " " {
		switch {
		case quote != 0 && char == quote:
			quote = 0
		case quote == 0 && (char == '"' || char == '\''):
			quote = char
		case char == '\\':
		case quote != 0 || !unicode.IsSpace(char):
			word.WriteRune(char)
		case word.Len() > 0:
			words = append(words, Sourced[string]{word.String(), source})
			word.Reset()
		}
	}
	if word.Len() > 0 {
		words = append(words, Sourced[string]{word.String(), source})
	}
	return words
}

func (k *kubelet) applyFlagWords(words []Sourced[string]) {
	fields := map[string]field{
		"--node-labels": fieldLabels, "--register-with-taints": fieldTaints,
		"--max-pods": fieldMaxPods, "--pods-per-core": fieldPodsPerCore, "--reserved-cpus": fieldReservedCPUs,
		"--kube-reserved": fieldKubeReserved, "--system-reserved": fieldSystemReserved, "--eviction-hard": fieldEviction,
	}
	// The values of these are often computed, and are not flags themselves.
	perMachine := []string{"--node-ip", "--hostname-override", "--provider-id", "--cluster-dns"}
	for i := 0; i < len(words); i++ {
		source := words[i].Source
		name, value, joined := strings.Cut(words[i].Value, "=")
		name = strings.ReplaceAll(name, "_", "-")
		f := fields[name]
		if !joined && (f != 0 || slices.Contains(perMachine, name)) && i+1 < len(words) {
			i++
			value = words[i].Value
		}
		switch {
		case !isKnown(name):
			k.doubt(flagFields, source, reasonComputed)
		case name == "--config" || name == "--config-dir":
			k.doubt(configFields&^k.flagged, source, "names another configuration file")
		case f != 0:
			k.applyFlag(f, value, source)
		}
	}
}

func (k *kubelet) applyFlag(f field, value, source string) {
	switch f {
	case fieldLabels:
		for _, label := range commaList(value) {
			key, value, ok := strings.Cut(label, "=")
			if !ok {
				k.reject(f, source, label)
				continue
			}
			k.setLabel(strings.TrimSpace(key), strings.TrimSpace(value), source)
		}
	case fieldTaints:
		k.reset(f)
		for _, taint := range commaList(value) {
			pair, effect, _ := strings.Cut(taint, ":")
			key, value, _ := strings.Cut(pair, "=")
			k.addTaint(key, value, effect, source)
		}
	case fieldKubeReserved, fieldSystemReserved, fieldEviction:
		if k.flagged&f == 0 { // a repeated flag adds to the first
			k.replaceMap(f, source)
		}
		separator := "="
		if f == fieldEviction {
			separator = "<"
		}
		for _, entry := range commaList(value) {
			key, amount, _ := strings.Cut(entry, separator)
			k.setEntry(f, strings.TrimSpace(key), amount, source)
		}
	default:
		k.setNumber(f, value, source)
	}
	k.flagged |= f
}

func commaList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
