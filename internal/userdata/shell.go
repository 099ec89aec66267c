package userdata

import (
	"errors"
	"path"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxParserFrames bounds the shell parser's recursion.
	maxParserFrames = 4000
	// loopRounds is enough to see whether a loop's result depends on its count.
	loopRounds = 3
)

// truth is the status of a command, or the value of a condition.
type truth int

const (
	yes truth = iota
	no
	maybe
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

func (t truth) not() truth { return [...]truth{yes: no, no: yes, maybe: maybe}[t] }

// result is what a command prints, and whether it succeeds.
type result struct {
	output string
	status truth
}

// shell follows a script without running anything. Where a condition cannot be
// decided it follows both branches and joins their states into choices.
type shell struct {
	*reader
	vars      map[string]string
	functions map[string]*syntax.Stmt
	// shadowed holds the outer values of the current function's local variables.
	shadowed map[string]string
	stdin    string
	jump     jump
	// parked holds paths that jumped while another went on.
	parked []state
}

func (r *reader) newShell() *shell {
	return &shell{reader: r, vars: map[string]string{"@": ""}, functions: map[string]*syntax.Stmt{}, stdin: unknown}
}

// script follows a whole program to its exit.
func (s *shell) script(text string) result {
	return s.until(exitJump, func() result { return s.source(text) })
}

// source follows text in the current shell.
func (s *shell) source(text string) result {
	defer s.leave()
	if !s.enter() || !s.spend(stepCost*len(text)/8) {
		return result{}
	}
	if a, b, found := s.decide(text); found {
		return s.fork(func() result { return s.source(a) }, func() result { return s.source(b) })
	}
	if !isShell(text) {
		return s.unreadable(text)
	}
	file, err := syntax.NewParser().Parse(shallowReader{strings.NewReader(strings.ToValidUTF8(text, "?"))}, "")
	if errors.Is(err, errTooDeep) {
		s.fail(errTooDeep)
	}
	if err != nil {
		return s.unreadable(text)
	}
	return s.list(file.Stmts)
}

func isShell(text string) bool {
	line, _, _ := strings.Cut(text, "\n")
	interpreter, found := strings.CutPrefix(line, "#!")
	return !found || slices.ContainsFunc(strings.Fields(interpreter), func(word string) bool {
		return strings.HasSuffix(path.Base(word), "sh")
	})
}

// shallowReader stops the parser, which recurses without a limit of its own,
// when it asks for more input from too deep a stack.
type shallowReader struct{ text *strings.Reader }

func (r shallowReader) Read(buffer []byte) (int, error) {
	if runtime.Callers(maxParserFrames, make([]uintptr, 1)) > 0 {
		return 0, errTooDeep
	}
	return r.text.Read(buffer)
}

func (s *shell) list(statements []*syntax.Stmt) result {
	var output strings.Builder
	var last result
	for _, statement := range statements {
		if s.jump != noJump || !s.spend(len(last.output)) {
			break
		}
		last = s.statement(statement)
		output.WriteString(last.output)
	}
	return result{output.String(), last.status}
}

func (s *shell) statement(statement *syntax.Stmt) result {
	defer s.leave()
	if !s.enter() || s.jump != noJump {
		return result{}
	}
	res := s.redirect(statement.Redirs, func() result { return s.command(statement.Cmd) })
	if statement.Negated {
		res.status = res.status.not()
	}
	return res
}

func (s *shell) command(command syntax.Command) result {
	switch c := command.(type) {
	case *syntax.CallExpr:
		return s.simpleCommand(c)
	case *syntax.DeclClause:
		s.declare(c)
	case *syntax.Block:
		return s.list(c.Stmts)
	case *syntax.Subshell:
		return s.subshell(func() result { return s.list(c.Stmts) })
	case *syntax.BinaryCmd:
		return s.binary(c)
	case *syntax.IfClause:
		return s.ifClause(c)
	case *syntax.CaseClause:
		return s.caseItems(s.text(c.Word), c.Items)
	case *syntax.WhileClause:
		return s.until(breakJump, func() result { return s.while(c, loopRounds) })
	case *syntax.ForClause:
		return s.until(breakJump, func() result { return s.forLoop(c) })
	case *syntax.FuncDecl:
		if c.Name != nil {
			s.functions[c.Name.Value] = c.Body
		}
	case *syntax.TestClause:
		return result{status: s.test(c.X)}
	case *syntax.TimeClause:
		if c.Stmt != nil {
			return s.statement(c.Stmt)
		}
	case *syntax.ArithmCmd:
		s.arithmetic(c.X)
		return result{status: maybe}
	case *syntax.LetClause:
		for _, expression := range c.Exprs {
			s.arithmetic(expression)
		}
	}
	return result{}
}

func (s *shell) binary(c *syntax.BinaryCmd) result {
	right := func() result { return s.statement(c.Y) }
	if c.Op != syntax.AndStmt && c.Op != syntax.OrStmt {
		left := s.subshell(func() result { return s.statement(c.X) })
		return s.withInput(left.output, func() result { return s.subshell(right) })
	}
	left := s.statement(c.X)
	var res result
	if c.Op == syntax.AndStmt {
		res = s.when(left.status, right, func() result { return result{status: no} })
	} else {
		res = s.when(left.status, nothing, right)
	}
	return result{left.output + res.output, res.status}
}

func (s *shell) ifClause(c *syntax.IfClause) result {
	if c == nil {
		return result{}
	}
	return s.when(s.list(c.Cond).status,
		func() result { return s.list(c.Then) },
		func() result { return s.ifClause(c.Else) })
}

func (s *shell) caseItems(subject string, items []*syntax.CaseItem) result {
	if len(items) == 0 {
		return result{}
	}
	matched := no
	for _, word := range items[0].Patterns {
		if match := s.matches(subject, word); match != no && matched != yes {
			matched = match
		}
	}
	rest := func() result { return s.caseItems(subject, items[1:]) }
	return s.when(matched, func() result {
		res := s.list(items[0].Stmts)
		if items[0].Op != syntax.Break { // ";&" and ";;&" go on to later items
			res.output += s.caseItems(unknown, items[1:]).output
		}
		return res
	}, rest)
}

func (s *shell) while(c *syntax.WhileClause, rounds int) result {
	goesOn := s.list(c.Cond).status
	if c.Until {
		goesOn = goesOn.not()
	}
	if rounds == 1 && goesOn == yes {
		goesOn = maybe
	}
	return s.when(goesOn, func() result {
		res := s.round(c.Do)
		if rounds > 1 {
			res.output += s.while(c, rounds-1).output
		}
		return res
	}, nothing)
}

func (s *shell) forLoop(c *syntax.ForClause) result {
	name, words := "", []string{unknown}
	if loop, ok := c.Loop.(*syntax.WordIter); ok {
		name, words = loop.Name.Value, s.words(loop.Items)
		if !loop.InPos.IsValid() {
			words = splitWords(s.vars["@"])
		}
	}
	var output strings.Builder
	round := func() result { return s.round(c.Do) }
	for _, word := range words {
		s.vars[name] = word
		if !isKnown(word) || strings.ContainsAny(word, "{*?") { // stands for one or more words
			s.vars[name] = unknown
			output.WriteString(s.when(maybe, round, nothing).output)
		}
		output.WriteString(round().output)
	}
	return result{output: output.String()}
}

func (s *shell) round(body []*syntax.Stmt) result {
	return s.until(continueJump, func() result { return s.list(body) })
}
