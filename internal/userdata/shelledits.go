package userdata

import (
	"path"
	"slices"
	"strings"
)

// filter follows an editor such as sed or jq. It does not run the editor's
// program, but records it in the history of a file that came with the image.
func (s *shell) filter(name string, args []string) string {
	var files, program []string
	inPlace := false
	for i := 0; i < len(args); i++ {
		arg, file := args[i], s.resolve(args[i])
		switch _, written := s.files[file]; {
		case arg == "--arg" || arg == "--argjson":
			i += 2
		case written || isImageFile(file) || len(program) > 0 && path.IsAbs(arg) && path.Ext(arg) == ".json":
			files = append(files, file)
		case strings.HasPrefix(arg, "-"):
			inPlace = inPlace || strings.HasPrefix(arg, "--in") && arg != "--indent" || !strings.HasPrefix(arg, "--") && strings.Contains(arg, "i")
		default:
			program = append(program, arg)
		}
	}
	change := symbol{kind: editSymbol, text: strings.Join(program, "\n")}
	edit := func(content string) string {
		if name == "sed" && !slices.Contains(args, "-n") {
			return s.each(content, func(content string) string { return s.sed(content, change) })
		}
		return s.edited(content, change)
	}
	if inPlace {
		for _, file := range files {
			s.files[file] = edit(s.readFile(file))
		}
		return ""
	}
	if name == "jq" && len(files) == 2 && strings.ReplaceAll(change.text, " ", "") == ".[0]*.[1]" {
		return s.each(s.readFile(files[1]), func(overlay string) string {
			return s.edited(s.readFile(files[0]), symbol{kind: mergeSymbol, text: overlay})
		})
	}
	input := s.stdin
	for _, file := range files {
		if isImageFile(file) || len(files) == 1 {
			input = s.readFile(file)
		} else {
			change.text += "\n" + s.readFile(file)
		}
	}
	return edit(input)
}

// sed carries out the replacement of plain text, with which scripts fill in
// placeholders. Any other program is only recorded.
func (r *reader) sed(content string, change symbol) string {
	if strings.HasPrefix(content, imageContent) {
		return r.edited(content, change)
	}
	for command := range strings.SplitSeq(change.text, "\n") {
		if len(command) < 2 || command[0] != 's' {
			return unknown
		}
		parts := strings.Split(command[2:], command[1:2])
		if len(parts) != 3 || parts[0] == "" || !isKnown(parts[0]) || parts[2] != "" && parts[2] != "g" ||
			strings.ContainsAny(parts[0], `\.*[]^$+?(){}|`) || strings.ContainsAny(parts[1], `\&`) ||
			!r.spend(len(content)+strings.Count(content, parts[0])*len(parts[1])) {
			return unknown
		}
		perLine := 1
		if parts[2] == "g" {
			perLine = -1
		}
		var out strings.Builder
		for line := range strings.Lines(content) {
			out.WriteString(strings.Replace(line, parts[0], parts[1], perLine))
		}
		content = out.String()
	}
	return content
}

// edited appends a change to the history of a file from the image. Any other
// content is lost, because the change is not carried out.
func (r *reader) edited(content string, change symbol) string {
	return r.each(content, func(content string) string {
		if !strings.HasPrefix(content, imageContent) || !r.spend(len(content)+len(change.text)) {
			return unknown
		}
		return content + r.symbols.name(change)
	})
}

// touch accounts for a program that we know nothing about.
func (s *shell) touch(name string, args []string) {
	for i, arg := range args {
		file := s.resolve(arg)
		downloads := i > 0 && strings.HasPrefix(args[i-1], "s3://") || i > 0 && (name == "curl" || name == "wget") &&
			(args[i-1] == "--output" || strings.HasPrefix(args[i-1], "-") && strings.HasSuffix(strings.ToLower(args[i-1]), "o"))
		if _, written := s.files[file]; downloads && (written || shapesKubelet(file)) {
			s.files[file] = unknown
		} else if isImageFile(file) {
			s.files[file] = s.edited(s.readFile(file), symbol{kind: editSymbol, text: name + " " + strings.Join(args, " ")})
		}
	}
	if name == "kubectl" && slices.Contains(args, "taint") {
		s.suspect(fieldTaints)
	}
	if name == "kubectl" && slices.Contains(args, "label") {
		s.suspect(fieldLabels)
	}
}
