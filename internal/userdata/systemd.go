package userdata

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/asgprovider/asg-provider/internal/userdata/kubelet"
	"github.com/asgprovider/asg-provider/internal/userdata/script"
)

const (
	kubeletUnit = "kubelet.service"
	// stockKubeletUnit is where a family's own unit goes. One in /etc overrides it.
	stockKubeletUnit = "/usr/share/systemd/" + kubeletUnit
)

var (
	unitDirectories = []string{path.Dir(stockKubeletUnit), "/lib/systemd/system", "/usr/lib/systemd/system", "/run/systemd/system", "/etc/systemd/system"}
	unitComment     = regexp.MustCompile(`(?m)^[ \t]*[#;].*\n?`)
	unitVariable    = regexp.MustCompile(`\$\$|\$\{\w+\}|%%`)
)

// systemctl follows the starting of services, and reports false for other uses.
func (n *node) systemctl(args []string) bool {
	verbs := []string{"start", "restart", "enable", "stop", "daemon-reload"}
	has := func(words ...string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(words, arg) })
	}
	for _, name := range args {
		if strings.HasPrefix(name, "-") || slices.Contains(verbs, name) {
			continue
		}
		name = strings.Replace(name, "kubelet-eks", "kubelet", 1)
		if path.Ext(name) == "" {
			name += ".service"
		}
		switch {
		case has("start", "restart") || has("enable") && has("--now"):
			n.startUnit(name, has("restart"))
		case has("enable", "stop"):
			n.units[name] = n.units[name] && !has("stop")
		}
	}
	return has(verbs...)
}

// parseSettings lists the assignments in a unit or an environment file, and
// reports whether it also has lines that are unknown.
func parseSettings(b *script.Budget, text string) (settings []kubelet.Flag, incomplete bool) {
	b.Spend(8 * len(text))
	for line := range strings.Lines(strings.ReplaceAll(unitComment.ReplaceAllString(text, ""), "\\\n", " ")) {
		name, value, assigns := strings.Cut(line, "=")
		incomplete = incomplete || !script.Known(name)
		if assigns {
			settings = append(settings, kubelet.Flag{Name: strings.TrimSpace(name), Value: strings.TrimSpace(value)})
		}
	}
	return settings, incomplete
}

// service is a unit with its drop-ins and environment files applied.
type service struct {
	settings    map[string][]string
	environment map[string]string
	// incomplete is set if variables come from a file that is not known.
	incomplete bool
}

func (n *node) loadService(name string) service {
	s := service{settings: map[string][]string{}, environment: map[string]string{}}
	settingsOf := func(file string) []kubelet.Flag {
		settings, incomplete := script.ParseOnce(n.Budget, n.Files[file], parseSettings)
		s.incomplete = s.incomplete || incomplete
		return settings
	}
	main, dropIns := "", map[string]string{}
	for _, directory := range unitDirectories {
		// A unit that is downloaded is taken to be the family's usual one.
		unit := directory + "/" + name
		if text, ok := n.Files[unit]; ok && strings.TrimSpace(text) != script.Unknown {
			main = unit
		}
		for _, file := range n.filesIn(unit+".d", ".conf") {
			dropIns[path.Base(file)] = file
		}
	}
	for _, file := range append([]string{""}, slices.Sorted(maps.Keys(dropIns))...) {
		for _, setting := range settingsOf(cmp.Or(dropIns[file], main)) {
			s.settings[setting.Name] = append(s.settings[setting.Name], setting.Value)
			if setting.Value == "" {
				s.settings[setting.Name] = nil
			}
		}
	}
	for _, word := range kubelet.SplitWords(strings.Join(s.settings["Environment"], " ")) {
		key, value, _ := strings.Cut(word, "=")
		s.environment[key] = value
	}
	for _, file := range s.settings["EnvironmentFile"] {
		_, written := n.Files[file]
		s.incomplete = s.incomplete || !written && file[0] != '-' || strings.Contains(file, "/run/metadata/")
		for _, setting := range settingsOf(strings.TrimPrefix(file, "-")) {
			if strings.IndexAny(setting.Value, `"'`) == 0 {
				setting.Value = strings.Join(kubelet.SplitWords(setting.Value), " ")
			}
			s.environment[setting.Name] = setting.Value
		}
	}
	return s
}

// commandLine expands variables as systemd does: $NAME as words, ${NAME} in place.
func (n *node) commandLine(s service, line string) (args []string) {
	lookup := func(name string) string {
		value, set := s.environment[name]
		n.Spend(8 * len(value))
		if !set && s.incomplete {
			return script.Unknown
		}
		return value
	}
	for _, word := range kubelet.SplitWords(strings.TrimLeft(line, "-+!@")) {
		if name, isVariable := strings.CutPrefix(word, "$"); isVariable && !strings.ContainsAny(name, "{$( ") {
			args = append(args, kubelet.SplitWords(lookup(name))...)
			continue
		}
		args = append(args, unitVariable.ReplaceAllStringFunc(word, func(reference string) string {
			if len(reference) == 2 {
				return reference[1:]
			}
			return lookup(strings.Trim(reference, "${}"))
		}))
	}
	return args
}

func (n *node) startUnit(name string, restart bool) {
	defer n.Enter()()
	if n.units[name] && !restart {
		return
	}
	s := n.loadService(name)
	if distribution, _, _ := strings.Cut(strings.TrimSuffix(name, ".service"), "-"); s.settings["ExecStart"] == nil && (distribution == "k3s" || distribution == "rke2") {
		n.runRancher(distribution, n.rancherArgs)
	}
	if s.settings["ExecStart"] == nil {
		n.edited |= kubelet.Mentioned(name) & kubelet.KernelFields
		return
	}
	n.units[name] = true
	for _, other := range strings.Fields(strings.Join(slices.Concat(s.settings["Requires"], s.settings["Wants"]), " ")) {
		n.startUnit(other, false)
	}
	for _, line := range s.settings["ExecStartPre"] {
		n.NewShell(s.environment).Call(n.commandLine(s, line))
	}
	s = n.loadService(name) // what ran so far may have written its environment
	for _, line := range s.settings["ExecStart"] {
		args := n.commandLine(s, line)
		if len(args) == 0 || path.Base(args[0]) != "kubelet" {
			sh := n.NewShell(s.environment)
			sh.UnseenVariables = s.incomplete
			sh.Call(args)
			continue
		}
		n.start(func() *kubelet.Options {
			s := n.loadService(name)
			return n.kubeletOptions(n.commandLine(s, strings.Join(s.settings["ExecStart"], " ")))
		})
	}
}
