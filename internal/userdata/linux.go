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

const kubeletDirectory = "/var/lib/kubelet"

// node is a Linux machine during one boot. It stands in for the programs that
// configure and start the kubelet.
type node struct {
	*reader
	*script.Boot
	family kubelet.Family

	// current reads the kubelet's options from the files as they are now. The
	// Node is registered at the first start, and sized at the last.
	current     func() *kubelet.Options
	first, last *kubelet.Options

	expression  string   // nodeadm's maxPodsExpression
	rancherArgs []string // as the installer of k3s saved them
	disks       kubelet.Sourced[string]
	units       map[string]bool // true once started, false if only enabled
	edited      kubelet.Field   // what commands that were not followed may change
	unseen      bool            // something ran or was fetched that is not in the user data
	unfollowed  []string

	hugePages string            // the kernel's vm.nr_hugepages, if sysctl has set it
	loaded    map[string]string // the files that sysctl has read, as they were then
}

// linux follows one boot.
func (r *reader) linux(b *script.Boot) *kubelet.Options {
	n := &node{reader: r, Boot: b, units: map[string]bool{}, loaded: map[string]string{}, unseen: r.fetches, edited: r.unread}
	b.Host = n
	maps.Copy(b.Files, map[string]string{
		"/etc/environment": "", "/etc/os-release": strings.ReplaceAll("ID=? NAME=? VERSION=? VERSION_ID=? PRETTY_NAME=?", "?", "_"+script.Unknown),
		"/etc/profile": `for file in /etc/profile.d/*.sh; do . $file; done`, "/etc/profile.d/lang.sh": "", "/root/.bashrc": "",
	})
	if len(r.nodeConfigs) > 0 {
		n.configureNodeadm(r.nodeConfigs)
	} else {
		maps.Copy(b.Files, al2Files)
	}
	n.runCloudInit()
	for _, name := range r.cloud.units {
		n.startUnit(name, false)
	}
	n.finishNodeadm()
	for _, name := range append(slices.Sorted(maps.Keys(n.units)), kubeletUnit) {
		if n.first == nil { // an enabled unit starts with the next reboot
			n.startUnit(name, false)
		}
	}
	if n.first == nil {
		n.assumeStart()
	}
	return n.outcome()
}

// start records that the kubelet starts, or restarts, with the given options.
func (n *node) start(current func() *kubelet.Options) {
	n.current, n.last = current, current()
	n.first = cmp.Or(n.first, n.last)
}

func (n *node) outcome() *kubelet.Options {
	o := kubelet.NewOptions(kubelet.FamilyUnknown)
	if n.first == nil {
		for _, name := range slices.Sorted(maps.Keys(n.Files)) {
			n.Spend(len(n.Files[name]))
			if n.Files[name] != al2Files[name] {
				n.unfollowed = append(n.unfollowed, n.Files[name])
			}
		}
		for _, s := range n.cloud.scripts {
			n.unfollowed = append(n.unfollowed, s.text)
		}
		text := unitComment.ReplaceAllString(strings.Join(n.unfollowed, "\n"), "")
		n.Spend(len(text))
		scan(o, text)
		if n.unseen {
			o.Doubt(kubelet.AllFields, "script", "runs or fetches what cannot be read")
		}
	} else {
		// A change that no restart follows races with the kubelet's start.
		o = n.current()
		o.Intersect(n.last, kubelet.AllFields|kubelet.HugePages, "changed after the kubelet starts")
		o.Intersect(n.first, kubelet.Labels|kubelet.Taints, "changed after the Node registers")
	}
	if n.expression != "" {
		o.Set(kubelet.MaxPodsExpression, n.expression, "NodeConfig kubelet.maxPodsExpression")
	}
	if n.disks.IsSet() {
		o.Set(kubelet.LocalDisks, n.disks.Value, n.disks.Source)
	}
	if strings.Contains(n.Files["/etc/fstab"], kubeletDirectory) {
		n.edited |= kubelet.LocalDisks
	}
	if n.Files[eniMaxPodsPath] != "" {
		n.edited |= kubelet.MaxPods | kubelet.KubeReserved
	}
	o.Doubt(n.edited|n.unfollowedKernelSettings(), "script", kubelet.ReasonEdited)
	return o
}

var plainFlag = regexp.MustCompile(`(--(?:node-labels|register-with-taints|max-pods))[= ]["']?([^\s"'\\]+)`)

// scan is the last resort for text that cannot be followed. It takes the flags
// that are written out, and doubts every setting that is named.
func scan(o *kubelet.Options, text string) {
	for _, match := range plainFlag.FindAllStringSubmatch(text, 64) {
		o.ApplyFlags("text of a script", kubelet.Flag{Name: match[1], Value: match[2]})
	}
	o.Doubt(kubelet.Mentioned(text), "script", kubelet.ReasonUnreadable)
	if strings.Contains(text, bootstrapPath) || strings.Contains(text, "--kubelet-extra-args") {
		o.Doubt(kubelet.FlagFields, "script", kubelet.ReasonUnreadable)
	}
}

// kubeletOptions reads a command line, after the files that it names.
func (n *node) kubeletOptions(args []string) *kubelet.Options {
	o := kubelet.NewOptions(cmp.Or(n.family, kubelet.FamilyPlain))
	if n.hugePages != "" {
		o.Set(kubelet.HugePages, n.hugePages, "sysctl "+hugePagesSetting)
	}
	flags, paths := kubelet.ParseFlags(args), kubelet.FlagValues(args)
	if name := paths["--config"]; name != "" && path.Base(name) != "manifests" { // its meaning before Kubernetes 1.6
		if config := n.applyConfigFile(o, name, true); name == al2ConfigPath && n.family == kubelet.FamilyAL2 && config.MaxPods == "" {
			o.Set(kubelet.SkipENIMaxPods, "", "bootstrap.sh --use-max-pods")
		}
	}
	for _, name := range n.filesIn(paths["--config-dir"], ".conf") {
		n.applyConfigFile(o, name, false)
	}
	source := cmp.Or(map[kubelet.Family]string{
		kubelet.FamilyAL2023: "NodeConfig kubelet.flags", kubelet.FamilyKubeadm: "kubeadm nodeRegistration", kubelet.FamilyAL2: "bootstrap.sh --kubelet-extra-args",
	}[n.family], "kubelet command line")
	generated := n.Files[al2FlagsPath] + n.Files[nodeadmFlagsPath] + n.Files[kubeadmFlagsPath]
	for _, flag := range flags {
		n.Spend(len(generated)/8 + script.StepCost*(len(flag.Value)+len(flags))/8)
		if generated == "" || strings.Contains(generated, flag.Value) {
			o.ApplyFlags(source, flag)
		} else {
			o.ApplyFlags("kubelet service files", flag)
		}
	}
	return o
}

func (n *node) applyConfigFile(o *kubelet.Options, name string, isBase bool) (last kubelet.Config) {
	source := "kubelet configuration file"
	if name == nodeadmConfigPath {
		source = "NodeConfig kubelet.config"
	}
	text, written := n.Files[name]
	configs, ok := decodeYAML[kubelet.Config](n.Budget, text)
	if !ok || !written {
		o.Doubt(kubelet.ConfigFields, source, kubelet.ReasonUnreadable)
		last.MaxPods = script.Unknown
	}
	for _, last = range configs {
		o.ApplyConfig(last, isBase, source)
	}
	return last
}
