package userdata

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// maxTOMLBytes is lower than maxBytes, because the TOML library's time grows
// with the square of the number of keys.
const maxTOMLBytes = 64 << 10

var errTOMLTooLarge = fmt.Errorf("user data has more than %d KiB of Bottlerocket settings", maxTOMLBytes>>10)

// bottlerocketConfig uses any where TOML may hold one of several types.
type bottlerocketConfig struct {
	Settings struct {
		Kubernetes struct {
			MaxPods        any            `toml:"max-pods"`
			ReservedCPUs   any            `toml:"reserved-cpus"`
			NodeLabels     map[string]any `toml:"node-labels"`
			NodeTaints     map[string]any `toml:"node-taints"`
			KubeReserved   map[string]any `toml:"kube-reserved"`
			SystemReserved map[string]any `toml:"system-reserved"`
			EvictionHard   map[string]any `toml:"eviction-hard"`
		}
		BootstrapCommands map[string]struct {
			Commands [][]string
			Mode     string
		} `toml:"bootstrap-commands"`
		BootstrapContainers map[string]struct {
			Source, Mode string
			UserData     string `toml:"user-data"`
		} `toml:"bootstrap-containers"`
	}
}

func (r *reader) bottlerocketSettings() Settings {
	if len(r.bottlerocket) > maxTOMLBytes {
		r.fail(errTOMLTooLarge)
		return Settings{}
	}
	var config bottlerocketConfig
	if err := toml.Unmarshal([]byte(r.bottlerocket), &config); err != nil {
		where := ""
		if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := decodeErr.Position()
			where = fmt.Sprintf(" (line %d)", line)
		}
		r.fail(fmt.Errorf("user data has Bottlerocket settings that are not valid TOML of the expected shape%s", where))
		return Settings{}
	}
	k := newKubelet(FamilyBottlerocket)
	config.applyKubernetes(k)
	config.applyBootstrap(k)
	return k.settings()
}

func (c bottlerocketConfig) applyKubernetes(k *kubelet) {
	const prefix = "Bottlerocket settings.kubernetes."
	settings := c.Settings.Kubernetes
	if settings.MaxPods != nil {
		k.setNumber(fieldMaxPods, fmt.Sprint(settings.MaxPods), prefix+"max-pods")
	}
	if settings.ReservedCPUs != nil {
		k.setNumber(fieldReservedCPUs, fmt.Sprint(settings.ReservedCPUs), prefix+"reserved-cpus")
	}
	eachSetting(settings.NodeLabels, func(key, value string) { k.setLabel(key, value, prefix+"node-labels") })
	eachSetting(settings.NodeTaints, func(key, text string) {
		value, effect, _ := strings.Cut(text, ":")
		k.addTaint(key, value, effect, prefix+"node-taints")
	})
	eachSetting(settings.KubeReserved, func(key, value string) { k.setEntry(fieldKubeReserved, key, value, prefix+"kube-reserved") })
	eachSetting(settings.SystemReserved, func(key, value string) { k.setEntry(fieldSystemReserved, key, value, prefix+"system-reserved") })
	if len(settings.EvictionHard) > 0 {
		k.replaceMap(fieldEviction, prefix+"eviction-hard")
	}
	eachSetting(settings.EvictionHard, func(key, value string) { k.setEntry(fieldEviction, key, value, prefix+"eviction-hard") })
}

// eachSetting visits a table's values in order of key. It visits every item of
// a list, and rejoins keys that TOML split because their dots were not quoted.
func eachSetting(table map[string]any, visit func(key, value string)) {
	var walk func(keys []string, value any)
	walk = func(keys []string, value any) {
		switch v := value.(type) {
		case map[string]any:
			for _, key := range sortedKeys(v) {
				walk(append(keys, key), v[key])
			}
		case []any:
			for _, item := range v {
				walk(keys, item)
			}
		default:
			visit(strings.Join(keys, "."), fmt.Sprint(v))
		}
	}
	walk(nil, table)
}

func (c bottlerocketConfig) applyBootstrap(k *kubelet) {
	const source = "Bottlerocket settings.bootstrap-commands"
	runs := func(mode string) bool { return mode == "always" || mode == "once" }
	initialised := false
	for _, name := range sortedKeys(c.Settings.BootstrapCommands) {
		group := c.Settings.BootstrapCommands[name]
		for _, command := range group.Commands {
			switch line := strings.Join(command, " "); {
			case !runs(group.Mode):
			case strings.HasPrefix(line, "apiclient ephemeral-storage init"):
				initialised = true
				if strings.Contains(line, "disks") || strings.Contains(line, "--ebs-volumes") {
					k.doubt(fieldDisks, source, "uses chosen disks")
					initialised = false
				}
			case strings.HasPrefix(line, "apiclient ephemeral-storage bind") && initialised:
				if !strings.Contains(line, "--dirs") || slices.ContainsFunc(command, isKubeletDirectory) {
					k.LocalDisks = Sourced[DiskStrategy]{DisksRAID0, source}
				} else if !k.LocalDisks.IsSet() {
					k.LocalDisks = Sourced[DiskStrategy]{DisksMount, source}
				}
			case strings.HasPrefix(line, "apiclient apply"):
				k.doubt(flagFields, source, reasonEdited)
			default:
				k.doubt(mentioned(line), source, reasonEdited)
			}
		}
	}
	for _, name := range sortedKeys(c.Settings.BootstrapContainers) {
		const source = "Bottlerocket settings.bootstrap-containers"
		switch container := c.Settings.BootstrapContainers[name]; {
		case !runs(container.Mode):
		case container.Source != "":
			k.doubt(allFields, source, "a container may change any setting")
		default: // the default image runs its user data as a script
			script := string(decodeBase64(container.UserData))
			k.doubt(editedFields(script), source, reasonEdited)
			if strings.Contains(script, "ephemeral-storage") || strings.Contains(script, kubeletDirectory) {
				k.doubt(fieldDisks, source, reasonEdited)
			}
		}
	}
}

func isKubeletDirectory(word string) bool {
	return strings.TrimSuffix(strings.TrimPrefix(word, "--dirs="), "/") == kubeletDirectory
}
