package userdata

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// These keys of shell.vars cannot be the names of variables.
const (
	exportPrefix    = "export "
	exportAll       = "set -a"
	unseenVariables = "unseen variables" // set once code that we cannot read was sourced
)

func (s *shell) simpleCommand(c *syntax.CallExpr) result {
	args := s.words(c.Args)
	if len(args) == 0 {
		status := yes
		for _, assignment := range c.Assigns {
			s.assign(assignment)
			if assignment.Name != nil && !isKnown(s.vars[assignment.Name.Value]) {
				status = maybe
			}
		}
		return result{status: status}
	}
	outer := map[string]string{}
	for _, assignment := range c.Assigns {
		if name := assignment.Name; name != nil {
			s.shadow(outer, name.Value)
			s.assign(assignment)
			s.vars[exportPrefix+name.Value] = "true"
		}
	}
	res := s.call(args)
	maps.Copy(s.vars, outer)
	return res
}

// shadow saves a variable in outer, to be restored later.
func (s *shell) shadow(outer map[string]string, name string) {
	if _, saved := outer[name]; !saved {
		outer[name], outer[exportPrefix+name] = lookup(s.vars, name), lookup(s.vars, exportPrefix+name)
	}
}

func (s *shell) assign(a *syntax.Assign) {
	if a.Name == nil || a.Naked {
		return
	}
	name, value := a.Name.Value, s.text(a.Value)
	if a.Array != nil {
		for _, element := range a.Array.Elems {
			if element.Index != nil || element.Value == nil {
				value = unknown
				break
			}
			value += joinWords(s.words([]*syntax.Word{element.Value}))
			s.spend(len(value))
		}
	}
	if a.Index != nil {
		value = unknown
	} else if a.Append {
		value = s.each(lookup(s.vars, name), func(old string) string {
			if old = s.orEmpty(old); a.Array != nil {
				old = joinWords(splitWords(old))
			}
			s.spend(len(old))
			return old + value
		})
	}
	s.vars[name] = value
	if s.vars[exportAll] == "true" {
		s.vars[exportPrefix+name] = "true"
	}
}

// orEmpty reads a missing variable as empty, unless unseen code may have set it.
func (s *shell) orEmpty(value string) string {
	switch {
	case value != absent:
		return value
	case s.vars[unseenVariables] != "":
		return unknown
	default:
		return ""
	}
}

func (s *shell) declare(c *syntax.DeclClause) {
	exports := c.Variant.Value == "export"
	local := !exports && c.Variant.Value != "readonly" && s.shadowed != nil
	for _, arg := range c.Args {
		if arg.Name != nil {
			if local {
				s.shadow(s.shadowed, arg.Name.Value)
				if arg.Naked {
					s.vars[arg.Name.Value] = ""
				}
			}
			if s.assign(arg); exports {
				s.vars[exportPrefix+arg.Name.Value] = "true"
			}
			continue
		}
		for _, word := range s.words([]*syntax.Word{arg.Value}) {
			if strings.HasPrefix(word, "-") {
				exports = exports || strings.Contains(word, "x")
				local = local && !strings.Contains(word, "g")
			} else {
				s.setFromWord(word, exports)
			}
		}
	}
}

// setFromWord applies an expanded NAME=value.
func (s *shell) setFromWord(word string, export bool) {
	name, value, assigns := strings.Cut(word, "=")
	if !syntax.ValidName(name) {
		s.vars[unseenVariables] = "true"
		return
	}
	if assigns {
		s.vars[name] = value
	}
	if export {
		s.vars[exportPrefix+name] = "true"
	}
}

// child returns the shell of a new process, which sees only exported variables.
func (s *shell) child(args []string) *shell {
	child := s.newShell()
	child.stdin, child.vars["@"] = s.stdin, joinWords(args)
	s.spend(stepCost * len(s.vars) / 4)
	for key, exported := range s.vars {
		if name, ok := strings.CutPrefix(key, exportPrefix); ok && exported != absent {
			child.vars[key], child.vars[name] = exported, lookup(s.vars, name)
			if exported != "true" {
				child.vars[name] = s.symbols.either(child.vars[name], absent)
			}
		} else if key == unseenVariables || key == "PWD" {
			child.vars[key] = exported
		}
	}
	return child
}

// call follows one command, given its expanded words.
func (s *shell) call(words []string) result {
	defer s.leave()
	if !s.enter() || len(words) == 0 || !s.spend(len(words)+len(s.stdin)) {
		return result{}
	}
	if a, b, found := s.decide(words[0]); found {
		return s.fork(
			func() result { return s.call(append(splitWords(a), words[1:]...)) },
			func() result { return s.call(append(splitWords(b), words[1:]...)) })
	}
	if body, ok := s.functions[words[0]]; ok {
		return s.callFunction(body, words[1:])
	}
	if res, ok := s.builtin(words[0], words[1:]); ok {
		return res
	}
	return s.program(words[0], words[1:])
}

func (s *shell) callFunction(body *syntax.Stmt, args []string) result {
	outer := s.shadowed
	s.shadowed = map[string]string{"@": s.vars["@"]}
	s.vars["@"] = joinWords(args)
	res := s.until(returnJump, func() result { return s.statement(body) })
	maps.Copy(s.vars, s.shadowed)
	s.shadowed = outer
	return res
}

// builtin follows the commands that change the shell itself.
func (s *shell) builtin(name string, args []string) (result, bool) {
	first := ""
	if len(args) > 0 {
		first = args[0]
	}
	var res result
	switch name {
	case ":", "true", "trap":
	case "false":
		res.status = no
	case "test":
		res.status = s.testWords(args)
	case "[":
		res.status = s.testWords(args[:max(0, len(args)-1)])
	case "break":
		s.jump = breakJump
	case "continue":
		s.jump = continueJump
	case "return":
		s.jump, res.status = returnJump, compare(first, "-eq", "0")
	case "exit":
		// Once the kubelet runs, the node exists whatever the status.
		if s.jump = failJump; first == "" || first == "0" || lookup(s.files, launchEvent) != absent {
			s.jump = exitJump
		}
	case "exec":
		if res = s.call(args); len(args) > 0 && s.jump == noJump {
			s.jump = exitJump
		}
	case "cd":
		s.vars["PWD"] = s.resolve(first)
	case "eval":
		res = s.evaluate(strings.Join(args, " "))
	case "source", ".":
		res = s.sourceFile(first)
	case "set":
		s.setOptions(args)
	case "shift":
		count, err := strconv.ParseUint(first, 10, 16)
		if err != nil {
			count = 1
		}
		s.vars["@"] = s.each(s.vars["@"], func(joined string) string {
			words := splitWords(joined)
			s.spend(len(joined))
			return joinWords(words[min(int(count), len(words)):])
		})
	case "unset":
		for _, variable := range args {
			if syntax.ValidName(variable) {
				s.vars[variable] = ""
			}
		}
	case "read", "mapfile", "readarray", "getopts":
		s.read(args)
		res.status = maybe
	default:
		return res, false
	}
	return res, true
}

// read knows the value only when one variable takes a whole here-document.
func (s *shell) read(args []string) {
	value := unknown
	if i := slices.Index(args, "-d"); i >= 0 && i+3 == len(args) && args[i+1] == "" {
		value = strings.TrimSpace(s.stdin)
	}
	for _, name := range args {
		if syntax.ValidName(name) {
			s.vars[name] = value
		}
	}
}

func (s *shell) setOptions(args []string) {
	for i, arg := range args {
		switch {
		case arg == "--":
			s.vars["@"] = joinWords(args[i+1:])
			return
		case arg == "allexport" && i > 0:
			s.vars[exportAll] = strconv.FormatBool(strings.HasPrefix(args[i-1], "-"))
		case strings.Contains(arg, "a") && (arg[0] == '-' || arg[0] == '+'):
			s.vars[exportAll] = strconv.FormatBool(arg[0] == '-')
		}
	}
}

func (s *shell) sourceFile(name string) result {
	name = s.resolve(name)
	if name == "/etc/profile" && s.spend(stepCost*len(s.files)) {
		for _, file := range filesIn(s.files, "/etc/profile.d") {
			s.sourceFile(file)
		}
	}
	if _, written := s.files[name]; !written && slices.Contains([]string{"/etc/os-release", "/etc/environment", "/etc/profile"}, name) {
		return result{} // as shipped, these set nothing that the bootstrap reads
	}
	if name == bootstrapPath {
		return s.program(name, nil)
	}
	return s.until(returnJump, func() result { return s.evaluate(s.readFile(name)) })
}

// evaluate follows code in the current shell, noting when some of it is unseen.
func (s *shell) evaluate(code string) result {
	for line := range strings.Lines(code) {
		if startsUnknown(line) {
			s.vars[unseenVariables] = "true"
		}
	}
	return s.source(code)
}

// program follows a command that runs as another process.
func (s *shell) program(command string, args []string) result {
	name := path.Base(command)
	file := s.resolve(command)
	content, written := s.files[file]
	switch {
	case file == bootstrapPath, name == "bootstrap.sh" && isEmpty(lookup(s.files, file)) == maybe && looksLikeBootstrap(args):
		s.child(nil).runBootstrap(args)
		return result{output: unknown}
	case name == "nodeadm":
		s.runNodeadm(args)
		return result{output: unknown}
	case written && strings.Contains(command, "/") && isKnown(file):
		return s.child(args).script(content)
	}
	for _, directory := range []string{"/usr/local/bin/", "/usr/local/sbin/", "/usr/bin/"} {
		if content, ok := s.files[directory+command]; ok && content != unknown {
			return s.child(args).script(content)
		}
	}
	switch name {
	case "sudo", "env", "nohup", "command", "timeout", "nice", "setsid", "stdbuf", "retry":
		return s.wrapper(name, args)
	case "bash", "sh", "dash", "zsh":
		return s.interpreter(args)
	}
	if res, ok := s.utility(name, args); ok {
		return res
	}
	if !isKnown(command) && looksLikeBootstrap(args) {
		s.child(nil).runBootstrap(args)
	}
	s.ranUnseenCode = s.ranUnseenCode || !isKnown(command) || strings.HasSuffix(name, ".sh")
	s.touch(name, args)
	return result{unknown, maybe}
}

// wrapper follows a program whose arguments are another command.
func (s *shell) wrapper(name string, args []string) result {
	if name == "command" && len(args) > 0 && strings.EqualFold(args[0], "-v") {
		return result{unknown, maybe}
	}
	child, keepsEnvironment := s.child(nil), name != "sudo"
	var assignments []string
options:
	for ; len(args) > 0; args = args[1:] {
		switch arg := args[0]; {
		case arg == "-E" || strings.HasPrefix(arg, "--preserve-env"):
			keepsEnvironment = true
		case arg == "-i" && name == "env":
			keepsEnvironment = false
		case (arg == "-u" || arg == "-g") && len(args) > 1:
			args = args[1:]
		case strings.Contains(arg, "=") && !strings.HasPrefix(arg, "-"):
			assignments = append(assignments, arg)
		case strings.IndexAny(arg, "-0123456789") != 0:
			break options
		}
	}
	if !keepsEnvironment {
		maps.DeleteFunc(child.vars, func(key, _ string) bool { return key != "PWD" })
	}
	for _, assignment := range assignments {
		child.setFromWord(assignment, true)
	}
	return child.call(args)
}

// interpreter follows `bash file`, `bash -c code` and `... | bash`.
func (s *shell) interpreter(args []string) result {
	for ; len(args) > 0 && strings.HasPrefix(args[0], "-"); args = args[1:] {
		switch option := args[0]; {
		case strings.HasPrefix(option, "--"):
		case strings.Contains(option, "c") && len(args) > 1:
			return s.child(args[min(3, len(args)):]).script(args[1])
		case strings.Contains(option, "s"):
			return s.child(slices.DeleteFunc(args[1:], func(arg string) bool { return arg == "--" })).script(s.stdin)
		case strings.HasSuffix(option, "o") && len(args) > 1:
			args = args[1:]
		}
	}
	if len(args) == 0 {
		return s.child(nil).script(s.stdin)
	}
	return s.program(s.resolve(args[0]), args[1:])
}

// unreadable notes what a program that cannot be parsed as shell might change.
func (s *shell) unreadable(text string) result {
	s.ranUnseenCode = true
	if strings.Contains(text, bootstrapPath) {
		s.newShell().runBootstrap([]string{"--kubelet-extra-args", unknown})
	}
	s.suspect(mentioned(text))
	return result{unknown, maybe}
}
