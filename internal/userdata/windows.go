package userdata

import (
	"maps"
	"slices"
	"strings"
)

// windowsBootstrap is in lower case, because PowerShell ignores case.
const windowsBootstrap = "start-eksbootstrap.ps1"

func (r *reader) windowsSettings() Settings {
	script := strings.Join(r.powerShell, "\n")
	p := &powerShell{reader: r, rest: script, vars: map[string]string{}, flags: absent}
	p.block()
	return r.overChoices(map[string]string{launchEvent: p.flags}, func(files map[string]string) *kubelet {
		k := newKubelet(FamilyWindows)
		if flags := files[launchEvent]; flags != absent {
			k.applyFlags(flags, "Start-EKSBootstrap.ps1 -KubeletExtraArgs")
		} else if p.flags != absent || mentioned(script) != 0 {
			k.doubt(flagFields, "PowerShell script", reasonConditional)
		}
		return k
	}, 0)
}

// powerShell follows string variables up to the call of the bootstrap script.
// Go has no PowerShell parser, so it knows only statements, blocks and strings,
// and takes every other expression as unknown.
type powerShell struct {
	*reader
	rest string
	vars map[string]string
	// flags is the first call's -KubeletExtraArgs, or absent.
	flags string
}

// block reads statements up to the closing brace.
func (p *powerShell) block() {
	defer p.leave()
	if !p.enter() {
		return
	}
	var words []powerShellWord
	// beforeChain is flags as it was before the current if, elseif and else.
	beforeChain, chain := p.flags, ""
	for p.spend(stepCost / 4) {
		word := p.word()
		switch word.punctuation {
		case "{":
			keyword := ""
			if len(words) > 0 {
				keyword = strings.ToLower(words[0].text)
			}
			if keyword != "else" && keyword != "elseif" {
				beforeChain, chain = p.flags, ""
			}
			chain = p.nested(words, keyword, beforeChain, chain)
			words = nil
		case "}", "end":
			p.statement(words)
			if word.punctuation == "end" || p.depth > 1 {
				return
			}
			words = nil
		case ";":
			if p.rest = strings.TrimSpace(p.rest); strings.HasPrefix(p.rest, "{") {
				continue
			}
			p.statement(words)
			words = nil
		default:
			words = append(words, word)
		}
	}
}

// nested reads the block that words introduce. chain holds the calls made by
// the earlier branches of the same if statement; it is returned with this one.
func (p *powerShell) nested(words []powerShellWord, keyword, before, chain string) string {
	if keyword == "try" || keyword == "finally" {
		p.block()
		return ""
	}
	outer := p.vars
	p.vars, p.flags = maps.Clone(outer), before
	p.spend(stepCost * len(outer))
	p.block()
	for name, value := range p.vars {
		outer[name] = p.symbols.either(lookup(outer, name), value)
	}
	p.vars = outer
	if len(words) > 1 && words[0].variable != "" { // a hash table or a script block
		p.vars[words[0].variable] = unknown
	}
	branches := p.flags
	if chain != "" {
		branches = p.symbols.either(strings.TrimPrefix(chain, recordBreak), branches)
	}
	if p.flags = branches; keyword != "else" {
		p.flags = p.symbols.either(branches, before)
	}
	return recordBreak + branches
}

func (p *powerShell) statement(words []powerShellWord) {
	if len(words) > 2 && words[0].variable != "" && (words[1].punctuation == "=" || words[1].punctuation == "+=") {
		value := concatenation(words[2:])
		if words[1].punctuation == "+=" {
			value = words[0].text + value
		}
		p.vars[words[0].variable] = value
		p.spend(len(value))
		words = words[2:]
		if len(words) == 1 {
			return
		}
	}
	const parameter = "-kubeletextraargs" // PowerShell accepts any unambiguous start of it
	flags, called := "", false
	for i, word := range words {
		name, joined, _ := strings.Cut(word.text, ":")
		name = strings.ToLower(name)
		invoked := i == 0 && !word.quoted || i > 0 && slices.Contains([]string{"&", ".", "-file"}, strings.ToLower(words[i-1].text))
		switch {
		case invoked && strings.HasSuffix(strings.ToLower(word.text), windowsBootstrap):
			called = true
		case word.quoted && !strings.HasPrefix(name, "-kubel"):
			if strings.Contains(strings.ToLower(word.text), " "+parameter) { // a command built as text
				flags, called = unknown, true
			}
		case name == "-eksclustername":
			called = true
		case len(name) >= len("-kubel") && strings.HasPrefix(parameter, name):
			if flags, called = joined, true; joined == "" && i+1 < len(words) {
				flags = words[i+1].text
			}
		case strings.HasPrefix(name, "@") && called: // parameters from a hash table
			flags = unknown
		}
	}
	if called {
		p.flags = p.orElse(p.flags, flags)
	}
}

// concatenation evaluates strings, numbers and variables joined by "+".
func concatenation(words []powerShellWord) string {
	var out strings.Builder
	for i, word := range words {
		isNumber := len(words) == 1 && strings.Trim(word.text, "0123456789") == ""
		switch {
		case i%2 == 1 && word.text == "+" && !word.quoted:
		case i%2 == 0 && (word.quoted || word.variable != "" || isNumber):
			out.WriteString(word.text)
		default:
			return unknown
		}
	}
	return out.String()
}
