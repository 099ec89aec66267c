package userdata

import (
	"slices"
	"strings"

	"github.com/asgprovider/asg-provider/internal/userdata/kubelet"
	"github.com/asgprovider/asg-provider/internal/userdata/script"
)

const (
	hugePagesSetting = "vm.nr_hugepages"
	sysctlFile       = "/etc/sysctl.conf"
)

// sysctl follows the one way of asking for huge pages that is understood.
func (n *node) sysctl(sh *script.Shell, args []string) {
	options, operands := script.SplitOptions(args, "")
	_, loads := options["p"]
	switch {
	case slices.Contains(args, "--system"):
		operands = append(n.filesIn("/etc/sysctl.d", ".conf"), sysctlFile)
	case !loads:
		n.setKernel(strings.Join(operands, "\n"))
		return
	case len(operands) == 0:
		operands = []string{sysctlFile}
	}
	for _, name := range operands {
		file := sh.Path(name)
		n.loaded[file] = n.Files[file]
		n.setKernel(n.Files[file])
	}
}

func (n *node) setKernel(assignments string) {
	settings, _ := script.ParseOnce(n.Budget, assignments, parseSettings)
	for _, setting := range settings {
		if setting.Name == hugePagesSetting {
			n.hugePages = setting.Value
		} else {
			n.edited |= kubelet.Mentioned(setting.Name) & kubelet.KernelFields
		}
	}
}

// unfollowedKernelSettings finds huge pages and enclaves in the files that sysctl
// has not read, such as those under /sys or of a boot loader.
func (n *node) unfollowedKernelSettings() (fields kubelet.Field) {
	note := func(text string) {
		named, _ := script.ParseOnce(n.Budget, text, effectsOf)
		fields |= named & kubelet.KernelFields
	}
	for name, content := range n.Files {
		note(name)
		if content != n.loaded[name] {
			note(content)
		}
	}
	return fields
}

// doubtKernel is for formats whose kernel settings are not followed at all.
func doubtKernel(o *kubelet.Options, text string) *kubelet.Options {
	o.Doubt(kubelet.Mentioned(text)&kubelet.KernelFields, string(o.Family)+" settings", kubelet.ReasonUnreadable)
	return o
}
