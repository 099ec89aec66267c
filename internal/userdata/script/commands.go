package script

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// wordAt is empty past either end of the list.
func wordAt(words []string, i int) string {
	if i < 0 || i >= len(words) {
		return ""
	}
	return words[i]
}

// from returns the words from an index on, which may be past the end.
func from(words []string, i int) []string { return words[min(i, len(words)):] }

func (s *Shell) simpleCommand(c *syntax.CallExpr) {
	s.substituted = false
	args := s.fields(c.Args...)
	outer := map[string]variable{}
	for _, assignment := range c.Assigns {
		if len(args) > 0 {
			outer[assignment.Name.Value] = s.vars[assignment.Name.Value]
		}
		s.assign(assignment, len(args) > 0)
	}
	if len(args) == 0 && !s.substituted {
		s.status = succeeded
	}
	s.Call(args)
	maps.Copy(s.vars, outer)
}

// Call follows one command, given its expanded words.
func (s *Shell) Call(args []string) {
	defer s.Enter()()
	if len(args) == 0 {
		return
	}
	if body, ok := s.functions[args[0]]; ok {
		s.callWith(args[1:], func() { s.statement(body) })
	} else if !s.builtin(path.Base(args[0]), args[1:]) {
		s.program(args)
	}
}

// callWith follows a function or a sourced file, up to its return.
func (s *Shell) callWith(args []string, body func()) {
	outerArgs, outerShadowed := s.args, s.shadowed
	s.args, s.shadowed = args, map[string]variable{}
	body()
	if s.jump == "return" {
		s.jump = ""
	}
	maps.Copy(s.vars, s.shadowed)
	s.args, s.shadowed = outerArgs, outerShadowed
}

var unknownLine = regexp.MustCompile(`(?m)^\s*` + Unknown)

// evaluate follows code in this shell, where unseen lines may set variables.
func (s *Shell) evaluate(code string) {
	s.UnseenVariables = s.UnseenVariables || unknownLine.MatchString(code)
	s.Script(code)
}

func (s *Shell) builtin(name string, args []string) bool {
	first, previous := wordAt(args, 0), s.status
	s.status = succeeded
	switch name {
	case ":", "true", "trap", "sleep", "mkdir", "chmod", "chown", "logger":
	case "false":
		s.status = failed
	case "test", "[":
		s.status = s.testCommand(slices.DeleteFunc(args, func(arg string) bool { return arg == "]" }))
	case "break", "continue", "return", "exit":
		s.jump, s.status = name, previous
		if first != "" {
			s.status = compare(first, "-eq", "0")
			s.Failed = s.Failed || name == "exit" && s.status == failed && s.conditions == 0
		}
	case "exec":
		s.Call(args)
		if len(args) > 0 {
			s.jump = "exit"
		}
	case "cd", "pushd":
		s.set("PWD", s.Path(first), true)
	case "eval":
		s.evaluate(strings.Join(args, " "))
	case "source", ".":
		s.Spend(len(s.args))
		s.callWith(slices.Concat(from(args, 1), s.args), func() { s.evaluate(s.ReadFile(first)) })
	case "set":
		if first == "--" {
			s.args = args[1:]
		} else if slices.Contains(args, "allexport") || strings.Contains(first, "a") {
			s.exportAll = strings.HasPrefix(first, "-")
		}
	case "shift":
		count, _ := strconv.ParseUint(cmp.Or(first, "1"), 10, 16)
		s.args = from(s.args, int(count))
	case "unset":
		for _, name := range args {
			s.vars[name] = variable{}
		}
	case "read", "mapfile", "readarray", "getopts":
		for _, name := range slices.DeleteFunc(args, func(arg string) bool { return !syntax.ValidName(arg) }) {
			s.set(name, Unknown, false)
		}
		s.status = undecided
	case "echo":
		s.echo(args)
	case "printf":
		s.printf(args)
	default:
		return false
	}
	return true
}

func (s *Shell) echo(args []string) {
	var options string
	for ; len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' && strings.Trim(args[0][1:], "neE") == ""; args = args[1:] {
		options += args[0]
	}
	text := strings.Join(args, " ")
	if strings.Contains(options, "e") {
		text, _, _ = expand.Format(s.config(), text, nil)
	}
	if !strings.Contains(options, "n") {
		text += "\n"
	}
	s.print(text, succeeded)
}

// printf follows one use of a format with only %s. A width could fill memory,
// and a numeric conversion would turn Unknown into zero.
func (s *Shell) printf(args []string) {
	if wordAt(args, 0) == "--" {
		args = args[1:]
	}
	switch format, values := wordAt(args, 0), from(args, 1); {
	case format == "-v":
		s.set(wordAt(args, 1), Unknown, false)
	case strings.Count(format, "%") != len(values) || strings.Count(format, "%s") != len(values):
		s.unread("printf " + strings.Join(args, " "))
	default:
		text, _, _ := expand.Format(s.config(), format, values) // %s cannot fail
		s.print(text, succeeded)
	}
}

// program follows a command that runs as another process.
func (s *Shell) program(args []string) {
	if output, ok := s.Host.Run(s, args); ok {
		s.print(output, statusOf(true, output))
		return
	}
	for _, file := range []string{s.Path(args[0]), "/usr/local/bin/" + args[0], "/usr/bin/" + args[0], "/usr/local/sbin/" + args[0]} {
		if content, written := s.Files[file]; written && content != Unknown {
			s.runChild(args[1:], content)
			return
		}
	}
	switch name := path.Base(args[0]); name {
	case "sudo", "env", "nohup", "timeout", "nice", "setsid", "stdbuf", "retry", "command":
		child := s.Child(nil)
		child.wrapper(name, args[1:])
		s.status = child.status
	case "bash", "sh", "dash", "zsh":
		s.interpreter(args[1:])
	default:
		if !s.utility(name, args[1:]) {
			s.unread(strings.Join(args, " "))
		}
	}
}

func (s *Shell) runChild(args []string, code string) {
	child := s.Child(args)
	child.Script(code)
	s.status = child.status
}

// wrapper follows a program whose arguments are another command.
func (s *Shell) wrapper(name string, args []string) {
	if name == "sudo" && !slices.Contains(args, "-E") && !slices.Contains(args, "--preserve-env") {
		s.vars = map[string]variable{"PWD": s.vars["PWD"]}
	}
	for i, arg := range args {
		switch name, value, assigns := strings.Cut(arg, "="); {
		case arg == "-v":
			s.print(Unknown, undecided)
			return
		case assigns:
			s.set(name, value, true)
		case strings.IndexAny(arg, "-0123456789") != 0 && wordAt(args, i-1) != "-u":
			s.Call(args[i:])
			return
		}
	}
}

// interpreter follows `bash file`, `bash -c code` and `... | bash`.
func (s *Shell) interpreter(args []string) {
	var options string
	for ended := false; !ended && len(args) > 0 && (strings.HasPrefix(args[0], "-") || args[0] == "pipefail"); args = args[1:] {
		ended = args[0] == "-" || args[0] == "--"
		if !strings.HasPrefix(args[0], "--") {
			options += args[0]
		}
	}
	switch {
	case strings.Contains(options, "c"):
		s.runChild(from(args, 2), wordAt(args, 0))
	case strings.Contains(options, "s") || len(args) == 0:
		s.runChild(args, s.stdin)
	default:
		s.program(append([]string{s.Path(args[0])}, args[1:]...))
	}
}
