package userdata

import (
	"go/token"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// quoting is the context in which part of a word is expanded.
type quoting int

const (
	splitting quoting = iota // unquoted, in a command's arguments
	unquoted                 // unquoted, where nothing splits
	doubleQuoted
	hereDocument
)

// splitWords undoes joinWords.
func splitWords(joined string) []string {
	if joined == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(joined, wordBreak), wordBreak)
}

// joinWords stores words in one text, keeping none apart from one empty word.
func joinWords(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return strings.Join(words, wordBreak) + wordBreak
}

// words expands a command's arguments.
func (s *shell) words(words []*syntax.Word) []string {
	var expanded []string
	for _, word := range words {
		text := s.expand(word.Parts, splitting)
		if text == "" && keepsEmpty(word) {
			expanded = append(expanded, "")
		}
		for field := range strings.SplitSeq(text, wordBreak) {
			if field != "" && s.spend(stepCost/4) {
				expanded = append(expanded, field)
			}
		}
	}
	return expanded
}

// keepsEmpty reports whether a word that expands to nothing is still a word.
func keepsEmpty(word *syntax.Word) bool {
	for _, part := range word.Parts {
		switch p := part.(type) {
		case *syntax.SglQuoted:
			return true
		case *syntax.DblQuoted:
			if len(p.Parts) != 1 {
				return true
			}
			if param, ok := p.Parts[0].(*syntax.ParamExp); !ok || selector(param) != "@" {
				return true
			}
		}
	}
	return false
}

// text expands a word without splitting it.
func (s *shell) text(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	return flatten(s.expand(word.Parts, unquoted))
}

func flatten(text string) string {
	return strings.ReplaceAll(text, wordBreak, " ")
}

func (s *shell) expand(parts []syntax.WordPart, context quoting) string {
	defer s.leave()
	if !s.enter() {
		return unknown
	}
	var out strings.Builder
	for _, part := range parts {
		text := s.expandPart(part, context)
		if out.Len()+len(text) > maxBytes {
			s.fail(errTooComplex)
		}
		if !s.spend(1 + len(text)) {
			return unknown
		}
		out.WriteString(text)
	}
	return out.String()
}

func (s *shell) expandPart(part syntax.WordPart, context quoting) string {
	text := unknown
	switch p := part.(type) {
	case *syntax.Lit:
		return unescape(p.Value, context)
	case *syntax.SglQuoted:
		if p.Dollar {
			return expandEscapes(p.Value)
		}
		return p.Value
	case *syntax.DblQuoted:
		return s.expand(p.Parts, doubleQuoted)
	case *syntax.ParamExp:
		text = s.parameter(p)
	case *syntax.ArithmExp:
		text = s.arithmetic(p.X)
	case *syntax.CmdSubst:
		output := s.subshell(func() result { return s.list(p.Stmts) }).output
		text = s.each(output, func(text string) string { return strings.TrimRight(text, "\n") })
	}
	switch context {
	case splitting:
		return s.each(text, func(text string) string {
			return strings.Map(func(char rune) rune {
				if char == ' ' || char == '\t' || char == '\n' {
					return []rune(wordBreak)[0]
				}
				return char
			}, text)
		})
	case doubleQuoted:
		return text
	default:
		return flatten(text)
	}
}

// unescape removes the backslashes that quote the next character.
func unescape(text string, context quoting) string {
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) {
			next := text[i+1]
			if context <= unquoted || strings.IndexByte("$`\\", next) >= 0 || next == '"' && context == doubleQuoted {
				i++
			}
		}
		out.WriteByte(text[i])
	}
	return out.String()
}

// expandEscapes interprets backslashes as printf and `echo -e` do.
func expandEscapes(text string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, `\`)
		out.WriteString(before)
		if !found || after == "" {
			return out.String()
		}
		char, _, rest, err := strconv.UnquoteChar(`\`+after[:min(len(after), 9)], after[0])
		if err != nil {
			char, text = '\\', after
		} else {
			text = after[min(len(after), 9)-len(rest):]
		}
		out.WriteRune(char)
	}
}

// selector returns the subscript of an array, or the name of $@, $* or $1.
func selector(p *syntax.ParamExp) string {
	if word, ok := p.Index.(*syntax.Word); ok && word.Lit() != "" {
		return word.Lit()
	}
	switch {
	case p.Index != nil || p.Param == nil:
		return unknown
	case syntax.ValidName(p.Param.Value):
		return "0"
	default:
		return p.Param.Value
	}
}

func (s *shell) parameter(p *syntax.ParamExp) string {
	if p.Param == nil || p.Excl || p.Length || p.Slice != nil || p.Param.Value == "0" {
		return unknown
	}
	name, first := p.Param.Value, 0
	if !syntax.ValidName(name) {
		name, first = "@", 1
	}
	return s.each(lookup(s.vars, name), func(stored string) string {
		s.spend(len(stored))
		value := s.element(stored, selector(p), first)
		switch {
		case p.Repl != nil:
			return s.substitute(value, p.Repl)
		case p.Exp != nil:
			return s.modify(name, value, p.Exp)
		case value == absent && name == "@":
			return ""
		default:
			return value
		}
	})
}

// element picks from a stored variable. A scalar is an array of one.
func (s *shell) element(stored, selector string, first int) string {
	elements := splitWords(stored)
	switch index, err := strconv.Atoi(selector); {
	case selector == "@":
		return strings.Join(elements, wordBreak)
	case selector == "*":
		separator := " "
		if ifs, ok := s.vars["IFS"]; ok {
			separator = unknown
			if isKnown(ifs) {
				separator = ifs[:min(1, len(ifs))]
			}
		}
		return strings.Join(elements, separator)
	case selector == "#":
		return strconv.Itoa(len(elements))
	case err != nil || index < first || stored == unknown:
		return unknown
	case index-first < len(elements):
		return elements[index-first]
	case index == 0:
		return ""
	default:
		return absent
	}
}

func (s *shell) substitute(value string, r *syntax.Replace) string {
	old := s.text(r.Orig)
	if !isKnown(value, old) || old == "" || strings.ContainsAny(old, "*?[#%") {
		return unknown
	}
	if r.All {
		return s.replace(value, old, s.text(r.With))
	}
	return strings.Replace(value, old, s.text(r.With), 1)
}

// modify applies an operator such as ${name:-default}.
func (s *shell) modify(name, value string, e *syntax.Expansion) string {
	op := e.Op.String()
	missing := truthOf(value == absent)
	if value == absent && s.vars[unseenVariables] != "" {
		missing, value = maybe, unknown
	} else if value != absent && op[0] == ':' {
		missing = isEmpty(value)
	}
	pick := func(ifMissing, otherwise string) string {
		return [...]string{yes: ifMissing, no: otherwise, maybe: s.symbols.either(ifMissing, otherwise)}[missing]
	}
	word := s.text(e.Word)
	literal := isKnown(value, word) && !strings.ContainsAny(word, "*?[")
	switch op = strings.TrimPrefix(op, ":"); {
	case op == "-":
		return pick(word, value)
	case op == "=":
		s.vars[name] = pick(word, value)
		return s.vars[name]
	case op == "+":
		return pick("", word)
	case op == "?":
		return value
	case literal && op[0] == '#':
		return strings.TrimPrefix(value, word)
	case literal && op[0] == '%':
		return strings.TrimSuffix(value, word)
	case literal && op == ",," && word == "":
		return strings.ToLower(value)
	case literal && op == "^^" && word == "":
		return strings.ToUpper(value)
	default:
		return unknown
	}
}

// arithmetic computes sums and products of known numbers, and forgets any
// variable that the expression assigns.
func (s *shell) arithmetic(expression syntax.ArithmExpr) string {
	defer s.leave()
	if !s.enter() {
		return unknown
	}
	forget := func(target syntax.ArithmExpr) {
		if word, ok := target.(*syntax.Word); ok && syntax.ValidName(word.Lit()) {
			s.vars[word.Lit()] = unknown
		}
	}
	switch e := expression.(type) {
	case *syntax.Word:
		text := s.text(e)
		if name, _, assigns := strings.Cut(text, "="); assigns { // let "n = 1"
			s.vars[strings.Trim(name, " +-*/")] = unknown
		} else if syntax.ValidName(text) {
			text = lookup(s.vars, text)
			s.spend(len(text))
		}
		if number, err := strconv.ParseInt(text, 0, 64); err == nil {
			return strconv.FormatInt(number, 10)
		}
	case *syntax.ParenArithm:
		return s.arithmetic(e.X)
	case *syntax.UnaryArithm:
		if e.Op == syntax.Inc || e.Op == syntax.Dec {
			forget(e.X)
		}
	case *syntax.BinaryArithm:
		x, errX := strconv.ParseInt(s.arithmetic(e.X), 10, 64)
		y, errY := strconv.ParseInt(s.arithmetic(e.Y), 10, 64)
		spelling := e.Op.String()
		for op := token.ADD; op <= token.REM && errX == nil && errY == nil; op++ {
			if number, ok := operate(op, x, y); ok && op.String() == spelling {
				return strconv.FormatInt(number, 10)
			}
		}
		if strings.HasSuffix(spelling, "=") && !slices.Contains([]string{"==", "!=", "<=", ">="}, spelling) {
			forget(e.X)
		}
	}
	return unknown
}
