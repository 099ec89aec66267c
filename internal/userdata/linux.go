package userdata

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Paths on the EKS images.
const (
	bootstrapPath    = "/etc/eks/bootstrap.sh"
	eniMaxPodsPath   = "/etc/eks/eni-max-pods.txt"
	al2ConfigPath    = "/etc/kubernetes/kubelet/kubelet-config.json"
	al2023ConfigPath = "/etc/kubernetes/kubelet/config.json"
	kubeletDropIns   = "/etc/kubernetes/kubelet/config.json.d"
	nodeadmDropIns   = "/etc/eks/nodeadm.d"
	nodeadmDropIn    = kubeletDropIns + "/40-nodeadm.conf"
	kubeletDirectory = "/var/lib/kubelet"
)

// Events, kept among reader.files.
const (
	launchEvent   = "launch"   // the first start of the kubelet: a Family and its inputs
	disksEvent    = "disks"    // the argument of setup-local-disks
	suspectPrefix = "suspect " // followed by the fields that unread code may change
)

// isServiceFile reports whether a file contributes to the kubelet's command line.
func isServiceFile(name string) bool {
	return name == "/etc/eks/kubelet/environment" || name == "/etc/eks/containerd/kubelet-containerd.service" ||
		strings.HasPrefix(name, "/etc/systemd/system/kubelet.service")
}

// isImageFile reports whether a file shapes the kubelet and exists without a
// script writing it.
func isImageFile(name string) bool {
	return isServiceFile(name) ||
		slices.Contains([]string{bootstrapPath, eniMaxPodsPath, al2ConfigPath, al2023ConfigPath, nodeadmDropIn}, name)
}

func shapesKubelet(name string) bool {
	return isImageFile(name) || path.Dir(name) == kubeletDropIns || path.Dir(name) == nodeadmDropIns
}

// launch records a start of the kubelet. Only the first counts, because both
// bootstraps leave a running kubelet alone.
func (r *reader) launch(family Family, inputs ...string) {
	record := string(family) + recordBreak + strings.Join(inputs, recordBreak)
	r.spend(len(record))
	r.files[launchEvent] = r.orElse(lookup(r.files, launchEvent), record)
}

func (r *reader) suspect(fields field) {
	if fields != 0 {
		r.files[suspectPrefix+strconv.Itoa(int(fields))] = ""
	}
}

// linuxSettings reads the machine as the scripts left it.
func (r *reader) linuxSettings() Settings {
	if _, launched := r.files[launchEvent]; !launched && len(r.nodeConfigs) == 0 {
		r.assumeBootstrap()
	}
	files := maps.Clone(r.files)
	maps.DeleteFunc(files, func(name, _ string) bool { return path.IsAbs(name) && !shapesKubelet(name) })
	return r.overChoices(files, r.linuxOutcome, 0)
}

// overChoices settles every choice in files both ways, and keeps what all the
// outcomes agree on.
func (r *reader) overChoices(files map[string]string, outcome func(map[string]string) *kubelet, depth int) Settings {
	for _, name := range sortedKeys(files) {
		char, choice := r.symbols.firstChoice(files[name])
		if !r.spend(stepCost + len(files[name])) {
			return Settings{}
		}
		if char == "" {
			continue
		}
		if depth == maxChoices {
			k := newKubelet(outcome(files).Family)
			k.doubt(allFields, "script", reasonConditional)
			return k.settings()
		}
		settle := func(text string) Settings {
			settled := make(map[string]string, len(files))
			for name, content := range files {
				settled[name] = r.replace(content, char, text)
			}
			return r.overChoices(settled, outcome, depth+1)
		}
		return agree(settle(choice.text), settle(choice.other))
	}
	return outcome(files).settings()
}

func (r *reader) linuxOutcome(files map[string]string) *kubelet {
	record := strings.Split(files[launchEvent], recordBreak)
	var k *kubelet
	switch family := Family(record[0]); {
	case family == FamilyAL2023:
		k = r.al2023(files, record[1:])
	case len(r.nodeConfigs) > 0 || family != FamilyAL2 && len(filesIn(files, nodeadmDropIns)) > 0:
		inputs := []string{userDataSource}
		for _, name := range nodeConfigFiles(files, nodeadmDropIns) {
			inputs = append(inputs, files[name])
		}
		k = r.al2023(files, inputs)
	case family == FamilyAL2:
		k = r.al2(files, record[1:])
	default:
		k = newKubelet(FamilyUnknown)
		if r.ranUnseenCode || startsUnknown(record[0]) && record[0] != absent {
			k.doubt(allFields, "script", "runs code that cannot be read")
		}
	}
	for _, name := range sortedKeys(files) {
		content := files[name]
		switch fields, suspected := strings.CutPrefix(name, suspectPrefix); {
		case content == absent:
		case suspected:
			number, _ := strconv.Atoi(fields) // written by suspect
			k.doubt(field(number), "script", reasonEdited)
		case name == disksEvent:
			k.setDisks(content, "setup-local-disks")
		case isServiceFile(name):
			k.doubt(r.changedBy(content)&^fieldDisks, "kubelet service files", reasonEdited)
		}
	}
	return k
}

// changedBy returns the fields that a file's text and recorded edits may change.
func (r *reader) changedBy(content string) field {
	if strings.HasPrefix(content, unknown) {
		return allFields
	}
	fields := mentioned(content)
	for _, char := range content {
		if change := r.symbols.at(char); change.kind != 0 && r.spend(len(change.text)) {
			fields |= editedFields(change.text)
		}
	}
	return fields
}

// editedFields returns the fields that an editor's program may change.
func editedFields(program string) field {
	for line := range strings.Lines(program) {
		if startsUnknown(line) {
			return allFields
		}
	}
	return mentioned(program)
}

// applyHistory replays what happened to the kubelet's base configuration file.
// rewrite is what bootstrap.sh does to it.
func (r *reader) applyHistory(k *kubelet, history, source string, rewrite func()) {
	if history == "" || history == absent {
		return
	}
	if !strings.HasPrefix(history, imageContent) {
		written, _, _ := strings.Cut(history, bootstrapRan)
		r.applyConfigText(k, written, source)
		k.doubt(fieldMaxPods|fieldKubeReserved|fieldEviction, source, "replaced by a script")
	}
	for _, char := range history {
		switch change := r.symbols.at(char); {
		case string(char) == bootstrapRan:
			rewrite()
		case change.kind == mergeSymbol:
			r.applyConfigText(k, change.text, "JSON merged into "+source)
		case change.kind == editSymbol && r.spend(len(change.text)):
			k.doubt(editedFields(change.text)&configFields, source, reasonEdited)
		}
	}
}
