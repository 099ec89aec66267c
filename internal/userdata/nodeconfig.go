package userdata

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
)

// userDataSource is nodeadm's name for the NodeConfig parts of user data.
const userDataSource = "imds://user-data"

var errNodeConfig = errors.New("user data has a NodeConfig that is not valid YAML or JSON of the expected shape")

type nodeConfig struct {
	Kind string
	Spec struct {
		Instance struct {
			LocalStorage struct{ Strategy string } `yaml:"localStorage"`
		}
		Kubelet struct {
			Config            kubeletConfig
			Flags             []string
			MaxPodsExpression string `yaml:"maxPodsExpression"`
		}
	}
}

// decodeNodeConfig returns the first NodeConfig of a part or file. nodeadm
// merges parts and files, but never reads further documents inside one.
func (r *reader) decodeNodeConfig(text string) (nodeConfig, bool) {
	configs, _ := decodeYAML[nodeConfig](&r.budget, text)
	for _, config := range configs {
		if config.Kind == "NodeConfig" {
			return config, true
		}
	}
	return nodeConfig{}, false
}

func (r *reader) addNodeConfig(text string) {
	config, ok := r.decodeNodeConfig(text)
	if !ok {
		r.fail(errNodeConfig)
	}
	r.nodeConfigs = append(r.nodeConfigs, config)
}

func nodeConfigFiles(files map[string]string, directory string) []string {
	return slices.DeleteFunc(filesIn(files, directory), func(name string) bool {
		return !slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name))
	})
}

// runNodeadm records `nodeadm init` with the text of its sources at that time.
func (s *shell) runNodeadm(args []string) {
	if !slices.Contains(args, "init") {
		return
	}
	var inputs []string
	for i, arg := range args {
		option, sources, joined := strings.Cut(arg, "=")
		if option != "-c" && option != "--config-source" {
			continue
		}
		if !joined && i+1 < len(args) {
			sources = args[i+1]
		}
		for source := range strings.SplitSeq(sources, ",") {
			inputs = append(inputs, s.readNodeadmSource(source)...)
		}
	}
	if len(inputs) == 0 {
		inputs = []string{userDataSource}
	}
	s.launch(FamilyAL2023, inputs...)
}

func (s *shell) readNodeadmSource(source string) []string {
	name, isFile := strings.CutPrefix(source, "file://")
	switch name = s.resolve(name); {
	case source == userDataSource:
		return []string{source}
	case !isFile || !s.spend(stepCost*len(s.files)):
		return []string{unknown}
	case name == "/dev/stdin":
		return []string{s.stdin}
	}
	var texts []string
	for _, file := range nodeConfigFiles(s.files, name) {
		texts = append(texts, s.files[file])
	}
	if len(texts) == 0 && name != nodeadmDropIns {
		return []string{s.readFile(name)}
	}
	return texts
}

// al2023 does what nodeadm and the kubelet do with NodeConfig sources, each
// of them userDataSource or the text of a file.
func (r *reader) al2023(files map[string]string, inputs []string) *kubelet {
	k := newKubelet(FamilyAL2023)
	var configs []Sourced[nodeConfig]
	complete := true
	for _, input := range inputs {
		found, source := r.nodeConfigs, "NodeConfig"
		if input == absent {
			continue
		}
		if input != userDataSource {
			config, ok := r.decodeNodeConfig(input)
			found, source, complete = []nodeConfig{config}, "NodeConfig file", complete && ok
		}
		for _, config := range found {
			if r.spend(stepCost * (1 + len(config.Spec.Kubelet.Flags))) {
				configs = append(configs, Sourced[nodeConfig]{config, source})
			}
		}
	}

	r.applyHistory(k, files[al2023ConfigPath], "kubelet config.json", func() {})
	dropIns := append(filesIn(files, kubeletDropIns), nodeadmDropIn)
	slices.Sort(dropIns)
	for _, name := range slices.Compact(dropIns) {
		if name == nodeadmDropIn {
			for _, config := range configs {
				k.applyConfig(config.Value.Spec.Kubelet.Config, config.Source+" kubelet.config")
			}
			r.applyHistory(k, files[name], "nodeadm's kubelet drop-in", func() {})
		} else if path.Ext(name) == ".conf" {
			r.applyConfigText(k, files[name], "kubelet drop-in file")
		}
	}

	var flags []Sourced[string]
	for _, config := range configs {
		spec := config.Value.Spec
		for _, entry := range spec.Kubelet.Flags {
			if r.spend(len(entry)) {
				flags = append(flags, splitFlags(entry, config.Source+" kubelet.flags")...)
			}
		}
		if text := spec.Kubelet.MaxPodsExpression; text != "" {
			k.setExpression(text, config.Source+" kubelet.maxPodsExpression")
		}
		if strategy := spec.Instance.LocalStorage.Strategy; strategy != "" {
			k.setDisks(strategy, config.Source+" instance.localStorage")
		}
	}
	k.applyFlagWords(flags)
	if !complete {
		k.doubt(allFields, "NodeConfig file", reasonUnreadable)
	}
	return k
}

// kubeletConfig is the part of a KubeletConfiguration that shapes the Node.
// Numbers are read as text because they may be symbolic.
type kubeletConfig struct {
	MaxPods            string                                `yaml:"maxPods"`
	PodsPerCore        string                                `yaml:"podsPerCore"`
	ReservedSystemCPUs string                                `yaml:"reservedSystemCPUs"`
	KubeReserved       map[string]string                     `yaml:"kubeReserved"`
	SystemReserved     map[string]string                     `yaml:"systemReserved"`
	EvictionHard       map[string]string                     `yaml:"evictionHard"`
	RegisterWithTaints []struct{ Key, Value, Effect string } `yaml:"registerWithTaints"`
}

func (r *reader) applyConfigText(k *kubelet, text, source string) {
	configs, ok := decodeYAML[kubeletConfig](&r.budget, text)
	if !ok {
		k.doubt(configFields, source, reasonUnreadable)
	}
	for _, config := range configs {
		k.applyConfig(config, source)
	}
}

// applyConfig merges as a drop-in does: maps by key, and lists as a whole.
func (k *kubelet) applyConfig(c kubeletConfig, source string) {
	for f, text := range map[field]string{fieldMaxPods: c.MaxPods, fieldPodsPerCore: c.PodsPerCore, fieldReservedCPUs: c.ReservedSystemCPUs} {
		if text != "" {
			k.setNumber(f, text, source)
		}
	}
	for f, entries := range map[field]map[string]string{fieldKubeReserved: c.KubeReserved, fieldSystemReserved: c.SystemReserved, fieldEviction: c.EvictionHard} {
		for _, key := range sortedKeys(entries) {
			k.setEntry(f, key, cmp.Or(entries[key], "0"), source) // null removes the entry
		}
	}
	if c.RegisterWithTaints != nil {
		k.reset(fieldTaints)
	}
	for _, taint := range c.RegisterWithTaints {
		k.addTaint(taint.Key, taint.Value, taint.Effect, source)
	}
}
