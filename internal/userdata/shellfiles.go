package userdata

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (s *shell) resolve(name string) string {
	if path.IsAbs(name) || !s.spend(len(s.vars["PWD"])) {
		return path.Clean(name)
	}
	return path.Join(cmp.Or(s.vars["PWD"], "/"), name)
}

func (r *reader) readFile(name string) string {
	return r.each(lookup(r.files, name), func(content string) string {
		switch {
		case !r.spend(len(content)):
			return unknown
		case content != absent:
			return content
		case isImageFile(name):
			return imageContent
		case name == "/dev/null":
			return ""
		default:
			return unknown
		}
	})
}

func (r *reader) writeFile(name, content string, appending bool) {
	if strings.HasPrefix(name, "/dev/") {
		return
	}
	if _, written := r.files[name]; appending && (written || isImageFile(name)) {
		content = r.readFile(name) + content
	}
	r.files[name] = content
}

// filesIn lists the files of a directory in the order that programs read them.
func filesIn(files map[string]string, directory string) []string {
	var names []string
	for name, content := range files {
		if path.Dir(name) == directory && content != absent {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (s *shell) withInput(input string, run func() result) result {
	outer := s.stdin
	s.stdin = input
	res := run()
	s.stdin = outer
	return res
}

func (s *shell) redirect(redirects []*syntax.Redirect, run func() result) result {
	input, target, appending := s.stdin, "", false
	for _, r := range redirects {
		if r.N != nil && r.N.Value != "0" && r.N.Value != "1" {
			continue
		}
		switch op := r.Op.String(); op {
		case "<<", "<<-":
			input = s.hereDocument(r)
		case "<<<":
			input = s.text(r.Word) + "\n"
		case "<":
			input = s.readFile(s.resolve(s.text(r.Word)))
		case ">", ">|", "&>", ">>", "&>>":
			target, appending = s.resolve(s.text(r.Word)), strings.HasSuffix(op, ">>")
		case ">&":
			target = cmp.Or(target, "/dev/stderr")
		}
	}
	res := s.withInput(input, run)
	if target != "" {
		s.writeFile(target, res.output, appending)
		res.output = ""
	}
	return res
}

func (s *shell) hereDocument(r *syntax.Redirect) string {
	if r.Hdoc == nil {
		return ""
	}
	text := r.Hdoc.Lit()
	if delimiter := r.Word.Lit(); delimiter != "" && !strings.Contains(delimiter, `\`) {
		text = s.expand(r.Hdoc.Parts, hereDocument)
	}
	if !s.spend(len(text)) || r.Op != syntax.DashHdoc {
		return text
	}
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(strings.TrimLeft(line, "\t"))
	}
	return out.String()
}

// utility follows the programs that scripts use to make and change files.
func (s *shell) utility(name string, args []string) (result, bool) {
	operands := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return len(arg) > 1 && arg[0] == '-' })
	var output string
	switch name {
	case "echo":
		output = echo(args)
	case "printf":
		output = s.printf(args)
	case "cat":
		output = s.concatenate(operands)
	case "base64":
		if output = unknown; slices.Contains(args, "-d") || slices.Contains(args, "--decode") {
			output = plainText(decodeBase64(s.concatenate(operands)))
		}
	case "tee", "sponge":
		output = s.stdin
		for _, file := range operands {
			s.writeFile(s.resolve(file), output, slices.Contains(args, "-a") || slices.Contains(args, "--append"))
		}
	case "cp", "mv", "install":
		if n := len(operands); n >= 2 && !slices.Contains(args, "-d") {
			s.copyFile(operands[n-2], operands[n-1])
		}
	case "rm":
		for _, file := range operands {
			delete(s.files, s.resolve(file))
		}
	case "sed", "jq", "yq", "awk", "perl":
		output = s.filter(name, args)
	case "setup-local-disks":
		if len(operands) > 0 {
			s.files[disksEvent] = operands[len(operands)-1]
		}
	case "mount", "ln":
		if len(operands) > 0 && slices.Contains([]string{"/var", "/var/lib", kubeletDirectory}, path.Clean(operands[len(operands)-1])) {
			s.suspect(fieldDisks)
		}
	case "grep", "ls", "stat", "diff", "cmp", "head", "tail":
		return result{unknown, maybe}, true
	case "mkdir", "chmod", "chown", "touch", "sleep", "logger", "yum", "dnf", "apt", "apt-get", "sysctl", "modprobe":
		output = unknown // taken to succeed, as on a healthy node
	case "systemctl":
		status := yes
		if len(operands) == 0 || strings.HasPrefix(operands[0], "is-") || operands[0] == "status" {
			status = maybe
		}
		return result{unknown, status}, true
	default:
		return result{}, false
	}
	return result{output: output}, true
}

func echo(args []string) string {
	options := ""
	for ; len(args) > 0 && len(args[0]) > 1 && strings.TrimRight(args[0], "neE") == "-"; args = args[1:] {
		options += args[0]
	}
	text := strings.Join(args, " ")
	if strings.Contains(options, "e") {
		text = expandEscapes(text)
	}
	if strings.Contains(options, "n") {
		return text
	}
	return text + "\n"
}

// printf knows formats whose only verb is %s.
func (s *shell) printf(args []string) string {
	if len(args) > 2 && args[0] == "-v" && args[2] != "-v" {
		s.vars[args[1]] = s.printf(args[2:])
		return ""
	}
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	if len(args) == 0 || strings.Count(args[0], "%") != strings.Count(args[0], "%s") {
		return unknown
	}
	var out strings.Builder
	pieces, values := strings.Split(expandEscapes(args[0]), "%s"), args[1:]
	for s.spend(len(args[0])) {
		for i, piece := range pieces {
			if i > 0 && len(values) > 0 {
				out.WriteString(values[0])
				values = values[1:]
			}
			out.WriteString(piece)
		}
		if len(values) == 0 || len(pieces) == 1 {
			break
		}
	}
	return out.String()
}

func (s *shell) concatenate(files []string) string {
	if len(files) == 0 {
		return s.stdin
	}
	var out strings.Builder
	for _, file := range files {
		if file != "-" {
			out.WriteString(s.readFile(s.resolve(file)))
		} else if s.spend(len(s.stdin)) {
			out.WriteString(s.stdin)
		}
	}
	return out.String()
}

func (s *shell) copyFile(from, to string) {
	target := s.resolve(to)
	if strings.HasSuffix(to, "/") || target == nodeadmDropIns || target == kubeletDropIns {
		target = path.Join(target, path.Base(from))
	}
	s.writeFile(target, s.readFile(s.resolve(from)), false)
}
