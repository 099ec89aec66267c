package userdata

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	eksctlEnvPath    = "/etc/eksctl/kubelet.env"
	eksctlConfigPath = "/etc/eksctl/kubelet-extra.json"
)

// The well-known sed patches of bootstrap.sh.
var (
	// sourcePatch makes it read a file of variables, as in Terraform's EKS module.
	sourcePatch = regexp.MustCompile(`^/\^?set -o \w+/a[\\n\s]*(?:source|\.) +(/\S+)\s*$`)
	// argumentPatch adds flags to its argument, as eksctl does for max pods.
	argumentPatch = regexp.MustCompile(`^s.KUBELET_EXTRA_ARGS=\\?\$2.KUBELET_EXTRA_ARGS="\\?\$2( [^"$]*)".g?$`)
	// appendPatch adds flags after the arguments were read.
	appendPatch = regexp.MustCompile(`^/\^KUBELET_EXTRA_ARGS=/a[\\\s]*KUBELET_EXTRA_ARGS\+="( [^"$]*)"\s*$`)
)

// looksLikeBootstrap tells the EKS script from others of the same name.
func looksLikeBootstrap(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		return slices.Contains([]string{"--kubelet-extra-args", "--b64-cluster-ca", "--apiserver-endpoint", "--use-max-pods"}, arg)
	})
}

// runBootstrap records a call of bootstrap.sh, in the shell of that process.
func (s *shell) runBootstrap(args []string) {
	script := s.readFile(bootstrapPath)
	if a, b, found := s.decide(script); found {
		variant := func(script string) func() result {
			return func() result {
				defer s.leave()
				if s.files[bootstrapPath] = script; s.enter() {
					s.runBootstrap(args)
				}
				return result{}
			}
		}
		s.fork(variant(a), variant(b))
		return
	}
	if !strings.HasPrefix(script, imageContent) {
		s.suspect(allFields)
	}
	var afterArgument, afterAll string
	for _, char := range script {
		patch := s.symbols.at(char).text
		if patch == "" || !s.spend(len(patch)+len(afterArgument)+len(afterAll)) {
			continue
		}
		if match := sourcePatch.FindStringSubmatch(patch); match != nil {
			s.sourceFile(match[1])
		} else if match := argumentPatch.FindStringSubmatch(patch); match != nil {
			afterArgument += match[1]
		} else if match := appendPatch.FindStringSubmatch(patch); match != nil {
			afterAll += match[1]
		} else {
			s.suspect(editedFields(patch))
		}
	}
	s.launch(FamilyAL2, joinWords(args), s.each(lookup(s.vars, "KUBELET_EXTRA_ARGS"), s.orEmpty),
		lookup(s.vars, "USE_MAX_PODS"), lookup(s.vars, "LOCAL_DISKS"), afterArgument, afterAll)
	s.writeFile(al2ConfigPath, bootstrapRan, true)
}

// assumeBootstrap covers user data that prepares for a call of bootstrap.sh
// which is made elsewhere, such as in a systemd unit or in the image.
func (r *reader) assumeBootstrap() {
	s := r.newShell()
	if _, ok := r.files[eksctlEnvPath]; ok {
		s.sourceFile(eksctlEnvPath)
		value := func(name string) string { return s.each(lookup(s.vars, name), s.orEmpty) }
		flags := "--node-labels=" + value("NODE_LABELS") + ",node-lifecycle=" + unknown + ",alpha.eksctl.io/instance-id=" + unknown +
			" --register-with-taints=" + value("NODE_TAINTS")
		if pods := value("MAX_PODS"); pods != "" {
			flags += " --max-pods=" + pods
		}
		s.runBootstrap([]string{"--kubelet-extra-args", flags})
		if overlay, ok := r.files[eksctlConfigPath]; ok {
			r.files[al2ConfigPath] = r.edited(r.files[al2ConfigPath], symbol{kind: mergeSymbol, text: overlay})
		}
		return
	}
	for name, content := range r.files {
		if name == bootstrapPath || path.IsAbs(name) && strings.Contains(content, bootstrapPath) {
			s.runBootstrap([]string{"--kubelet-extra-args", unknown})
			return
		}
	}
}

// al2 does what bootstrap.sh does with the inputs that runBootstrap recorded.
func (r *reader) al2(files map[string]string, inputs []string) *kubelet {
	k := newKubelet(FamilyAL2)
	if len(inputs) != 6 {
		k.doubt(allFields, "bootstrap.sh", reasonComputed)
		return k
	}
	options := map[string]Sourced[string]{
		"--kubelet-extra-args": {inputs[1], "bootstrap.sh KUBELET_EXTRA_ARGS"},
		"--use-max-pods":       {inputs[2], "bootstrap.sh USE_MAX_PODS"},
		"--local-disks":        {inputs[3], "bootstrap.sh LOCAL_DISKS"},
	}
	complete := readBootstrapArguments(splitWords(inputs[0]), options)

	usesENIs := options["--use-max-pods"]
	if isKnown(usesENIs.Value) && usesENIs.Value != "" && usesENIs.Value != "true" {
		k.SkipENIMaxPods = Sourced[bool]{true, usesENIs.Source}
	}
	r.applyHistory(k, files[al2ConfigPath], "kubelet-config.json", func() {
		k.reset(fieldKubeReserved | fieldEviction)
		if !k.SkipENIMaxPods.Value {
			k.reset(fieldMaxPods)
		}
	})
	if !isKnown(usesENIs.Value) && usesENIs.Value != absent {
		k.doubt(fieldMaxPods, usesENIs.Source, reasonComputed)
	}
	if table, ok := files[eniMaxPodsPath]; ok && table != absent {
		k.doubt(fieldMaxPods|fieldKubeReserved, "eni-max-pods.txt", reasonEdited)
	}
	if disks := options["--local-disks"]; disks.Value != absent {
		k.setDisks(disks.Value, disks.Source)
	}

	flags := options["--kubelet-extra-args"]
	patches := inputs[5]
	if strings.HasSuffix(flags.Source, "--kubelet-extra-args") {
		patches = inputs[4] + patches
	}
	k.applyFlags(flags.Value, flags.Source)
	k.applyFlags(patches, "sed patch of bootstrap.sh")
	if !complete {
		k.doubt(allFields, "bootstrap.sh arguments", reasonComputed)
	}
	return k
}

// readBootstrapArguments stores options, and reports false if an unknown word
// may hold more. Like the script, it takes "--option=value" for a stray word.
func readBootstrapArguments(args []string, options map[string]Sourced[string]) bool {
	positional, unknowns := 0, 0
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case strings.HasPrefix(arg, "--") && strings.Contains(arg, "="):
		case strings.HasPrefix(arg, "--") && isKnown(arg) && i+1 < len(args):
			i++
			if _, ok := options[arg]; ok {
				options[arg] = Sourced[string]{args[i], "bootstrap.sh " + arg}
			}
		default:
			positional++
			if startsUnknown(strings.TrimLeft(arg, "-")) {
				unknowns++
			}
		}
	}
	return unknowns == 0 || positional == 1 // a lone word is the cluster's name
}
