package userdata

import (
	"regexp"
	"strings"
)

var (
	// powerShellGap is white space, continuations and comments.
	powerShellGap = regexp.MustCompile("^(?:[ \t]|`[ \t]*\n|(?s:<#.*?(?:#>|$))|#.*)+")
	// powerShellVariable may follow a type, as in [string]$Name.
	powerShellVariable = regexp.MustCompile(`^(?i:\[string\] *)?\$(?:\{([\w:]+)\}|(\w+(?::\w+)?))`)
)

// powerShellWord is a piece of punctuation, or an argument after expansion.
type powerShellWord struct {
	punctuation string
	text        string
	quoted      bool
	// variable is the name, when the word is one variable and nothing else.
	variable string
}

func (p *powerShell) take(prefix string) bool {
	rest, found := strings.CutPrefix(p.rest, prefix)
	p.rest = rest
	return found
}

func (p *powerShell) word() powerShellWord {
	p.rest = p.rest[len(powerShellGap.FindString(p.rest)):]
	if p.rest == "" {
		return powerShellWord{punctuation: "end"}
	}
	if p.take("\n") {
		return powerShellWord{punctuation: ";"}
	}
	for _, mark := range []string{";", "{", "}", "+=", "="} {
		if p.take(mark) {
			return powerShellWord{punctuation: mark}
		}
	}
	if p.take("(") {
		return powerShellWord{text: p.parenthesized(), quoted: true}
	}
	if p.take("&") {
		return powerShellWord{text: "&"}
	}
	var word powerShellWord
	var text strings.Builder
	if name, ok := p.variableName(); ok {
		if p.rest == "" || strings.ContainsAny(p.rest[:1], " \t\n;=+(){}") {
			return powerShellWord{text: p.value(name), variable: name}
		}
		if p.rest[0] == '.' || p.rest[0] == '[' { // a property or an element
			p.rest = strings.TrimLeftFunc(p.rest, func(char rune) bool { return !strings.ContainsRune(" \t\n;(){}", char) })
			return powerShellWord{text: unknown}
		}
		text.WriteString(p.value(name))
	}
	for p.rest != "" && !strings.ContainsAny(p.rest[:1], " \t\n;(){}") && !strings.HasPrefix(p.rest, "`\n") && p.err == nil {
		quote := ""
		for _, opening := range []string{"@\"\n", "@'\n", `"`, "'"} {
			if quote == "" && p.take(opening) {
				quote = opening
			}
		}
		if quote == "" {
			text.WriteString(p.character())
			continue
		}
		word.quoted = true
		text.WriteString(p.quoted(quote))
	}
	if word.text = text.String(); word.text == "" && !word.quoted && p.take(")") {
		word.punctuation = ")"
	}
	return word
}

func (p *powerShell) variableName() (string, bool) {
	match := powerShellVariable.FindStringSubmatch(p.rest)
	if match == nil {
		return "", false
	}
	p.rest = p.rest[len(match[0]):]
	return strings.ToLower(match[1] + match[2]), true
}

func (p *powerShell) value(name string) string {
	if value, ok := p.vars[name]; ok && p.spend(len(value)) {
		return value
	}
	return unknown
}

// character reads one byte, escape or substitution of expandable text.
func (p *powerShell) character() string {
	if p.take("$(") {
		return p.parenthesized()
	}
	if p.rest[0] == '$' {
		if name, ok := p.variableName(); ok {
			return p.value(name)
		}
	}
	if p.take("`n") || p.take("`t") {
		return " "
	}
	if len(p.rest) > 1 {
		p.take("`")
	}
	return p.byte()
}

func (p *powerShell) byte() string {
	first := p.rest[:1]
	p.rest = p.rest[1:]
	return first
}

// quoted reads the rest of a string or a here-string.
func (p *powerShell) quoted(opening string) string {
	closing := opening
	if opening[0] == '@' {
		closing = "\n" + opening[1:2] + "@"
	}
	var text strings.Builder
	for p.rest != "" && p.err == nil {
		switch {
		case p.take(closing + closing):
			text.WriteString(closing)
		case p.take(closing):
			return text.String()
		case strings.Contains(opening, "'"):
			text.WriteString(p.byte())
		default:
			text.WriteString(p.character())
		}
	}
	return unknown
}

// parenthesized reads an expression up to its closing parenthesis.
func (p *powerShell) parenthesized() string {
	defer p.leave()
	var words []powerShellWord
	for ok := p.enter(); ok; ok = p.spend(stepCost / 4) {
		word := p.word()
		if word.punctuation == ")" || word.punctuation == "end" {
			break
		}
		words = append(words, word)
	}
	return concatenation(words)
}
