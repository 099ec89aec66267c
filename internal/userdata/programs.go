package userdata

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/asgprovider/asg-provider/internal/userdata/kubelet"
	"github.com/asgprovider/asg-provider/internal/userdata/script"
)

var (
	unseenCode = regexp.MustCompile(`^\S*(` + script.Unknown + `|\.sh\b|\.py\b)|^(ansible|cfn-init|chef|puppet|salt|python)|^/(opt|home|root|tmp|usr/local)/|^\./`)
	nodeEdit   = regexp.MustCompile(`^\S*kubectl .*\b(label|taint) .*\b(no|nodes?)\b`)
	// bootstrapPatch matches an edit that may bring in flags without naming them.
	bootstrapPatch = regexp.MustCompile(`(?s)^(sed|perl) .*(KUBELET_(EXTRA_)?ARGS|source |` + script.Unknown + `).*` + bootstrapPath)
	kubeletImage   = regexp.MustCompile(` run .*(kubelet|hyperkube).* --kubeconfig`)
)

// Unread notes what a command that cannot be followed may change.
func (n *node) Unread(text string) {
	edited, unseen := script.ParseOnce(n.Budget, text, effectsOf)
	n.unfollowed, n.edited, n.unseen = append(n.unfollowed, text), n.edited|edited, n.unseen || unseen
}

func effectsOf(_ *script.Budget, command string) (edited kubelet.Field, runsUnseenCode bool) {
	edited = kubelet.Mentioned(command)
	if match := nodeEdit.FindStringSubmatch(command); match != nil {
		edited |= map[string]kubelet.Field{"label": kubelet.Labels, "taint": kubelet.Taints}[match[1]]
	}
	if bootstrapPatch.MatchString(command) {
		edited |= kubelet.FlagFields
	}
	return edited, unseenCode.MatchString(command)
}

// IsOutline is true of the files that an image or its bootstrap provides.
func (n *node) IsOutline(file string) bool {
	return slices.Contains([]string{bootstrapPath, al2ConfigPath, al2023ConfigPath, nodeadmFlagsPath, nodeadmConfigPath, kubeadmFlagsPath, kubeadmConfigPath}, file)
}

// Run stands in for the programs that tell about the machine or set up the kubelet.
func (n *node) Run(sh *script.Shell, command []string) (string, bool) {
	switch name, args := path.Base(command[0]), command[1:]; name {
	case "curl", "wget", "aws", "imds", "ec2-metadata", "ec2metadata":
		return n.download(sh, name, args), true
	case "max-pods-calculator.sh":
		return n.maxPodsCalculator(args) + "\n", true
	case "nodeadm":
		n.runNodeadm(sh, args)
	case "kubeadm":
		n.runKubeadm(sh, args)
	case "k3s", "rke2":
		n.runRancher(name, args)
	case "kubelet", "kubelet-wrapper", "hyperkube", "docker", "podman", "ctr":
		// A container runtime's own options are none of the kubelet's.
		if len(args) < 2 || !strings.Contains(name, "kube") && !kubeletImage.MatchString(strings.Join(command, " ")) {
			return "", false
		}
		n.start(func() *kubelet.Options { return n.kubeletOptions(args) })
	case "systemctl", "service", "snap":
		return "", n.systemctl(args)
	case "sysctl":
		n.sysctl(sh, args)
		return script.Unknown, true
	case "setup-local-disks":
		n.disks = kubelet.Sourced[string]{Value: strings.Join(args, " "), Source: name}
	case "mount", "ln":
		if slices.ContainsFunc(args, isKubeletDirectory) {
			n.edited |= kubelet.LocalDisks
		}
		return script.Unknown, true
	case "uname":
		if !slices.Equal(args, []string{"-m"}) {
			return script.Unknown, true
		}
		return strings.Replace(n.metadata("architecture"), "arm64", "aarch64", 1) + "\n", true
	default:
		return "", n.runBootstrap(sh, command)
	}
	return "", true
}

// download gives what a command fetches to the file that it names, or prints it.
func (n *node) download(sh *script.Shell, name string, args []string) string {
	content := cmp.Or(rancherInstaller(args), n.fetch(name, args))
	options, _ := script.SplitOptions(args, map[string]string{"curl": "oHX", "wget": "O"}[name])
	n.unseen = n.unseen || content == script.Unknown
	source, target := "", options["o"]+options["O"]
	if i := slices.IndexFunc(args, func(arg string) bool { return arg == "--output" && name == "curl" || strings.HasPrefix(arg, "s3://") }); i >= 0 && i+1 < len(args) {
		source, target = args[i], args[i+1]
	}
	if target == "" || target == "-" {
		return content
	}
	sh.CopyFile(source, target, content)
	return script.Unknown // it may fail
}
