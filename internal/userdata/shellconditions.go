package userdata

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"
)

// maxPatternBytes keeps the matching of a pattern cheap.
const maxPatternBytes = 256

func isEmpty(text string) truth {
	if text != "" && strings.TrimFunc(text, isSymbolic) == "" {
		return maybe
	}
	return truthOf(text == "")
}

func both(a, b truth) truth {
	if a == no || b == no {
		return no
	}
	return max(a, b)
}

// test decides a [[ ... ]] condition.
func (s *shell) test(expression syntax.TestExpr) truth {
	defer s.leave()
	if !s.enter() {
		return maybe
	}
	switch e := expression.(type) {
	case *syntax.Word:
		return isEmpty(s.text(e)).not()
	case *syntax.ParenTest:
		return s.test(e.X)
	case *syntax.UnaryTest:
		if e.Op == syntax.TsNot {
			return s.test(e.X).not()
		}
		if word, ok := e.X.(*syntax.Word); ok {
			return s.testWords([]string{e.Op.String(), s.text(word)})
		}
	case *syntax.BinaryTest:
		x, isWordX := e.X.(*syntax.Word)
		y, isWordY := e.Y.(*syntax.Word)
		switch op := e.Op.String(); {
		case op == "&&":
			return both(s.test(e.X), s.test(e.Y))
		case op == "||":
			return both(s.test(e.X).not(), s.test(e.Y).not()).not()
		case !isWordX || !isWordY:
		case op == "==" || op == "=":
			return s.matches(s.text(x), y)
		case op == "!=":
			return s.matches(s.text(x), y).not()
		default:
			return s.testWords([]string{s.text(x), op, s.text(y)})
		}
	}
	return maybe
}

// testWords decides the arguments of the test command.
func (s *shell) testWords(args []string) truth {
	switch {
	case len(args) == 0:
		return no
	case len(args) == 1:
		return isEmpty(args[0]).not()
	case args[0] == "!" && len(args) <= 4:
		return s.testWords(args[1:]).not()
	case len(args) == 2 && args[0] == "-z":
		return isEmpty(args[1])
	case len(args) == 2 && args[0] == "-n":
		return isEmpty(args[1]).not()
	case len(args) == 2 && slices.Contains([]string{"-e", "-f", "-r", "-x"}, args[0]):
		name := s.resolve(args[1])
		if content := lookup(s.files, name); name == bootstrapPath || isEmpty(content) != maybe {
			return yes
		}
	case len(args) == 3 && isKnown(args...):
		return compare(args[0], args[1], args[2])
	}
	return maybe
}

func compare(a, op, b string) truth {
	x, errX := strconv.Atoi(a)
	y, errY := strconv.Atoi(b)
	outcomes := map[string]bool{"=": a == b, "==": a == b, "!=": a != b}
	if errX == nil && errY == nil && strings.HasPrefix(op, "-") {
		outcomes = map[string]bool{"-eq": x == y, "-ne": x != y, "-lt": x < y, "-le": x <= y, "-gt": x > y, "-ge": x >= y}
	}
	if outcome, ok := outcomes[op]; ok {
		return truthOf(outcome)
	}
	return maybe
}

// matches decides whether subject fits a shell pattern.
func (s *shell) matches(subject string, word *syntax.Word) truth {
	var glob strings.Builder
	for _, part := range word.Parts {
		text := s.expand([]syntax.WordPart{part}, unquoted)
		switch p := part.(type) {
		case *syntax.SglQuoted, *syntax.DblQuoted:
			text = pattern.QuoteMeta(text, 0)
		case *syntax.Lit:
			text = p.Value
		}
		glob.WriteString(text)
	}
	if glob.String() == "*" {
		return yes
	}
	if !isKnown(subject, glob.String()) || glob.Len() > maxPatternBytes || !s.spend(glob.Len()*(stepCost+len(subject))) {
		return maybe
	}
	expression, err := pattern.Regexp(glob.String(), pattern.EntireString)
	if err != nil {
		return maybe
	}
	matched, err := regexp.MatchString(expression, subject)
	if err != nil {
		return maybe
	}
	return truthOf(matched)
}
