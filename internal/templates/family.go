package templates

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/userdata/kubelet"
)

// familyPrefixes holds the starts of image names and of EKS's image types, in
// lower case. AL2023 comes before AL2, whose prefix it shares.
var familyPrefixes = []struct {
	prefix string
	family kubelet.Family
}{
	{"amazon-eks-node-al2023-", kubelet.FamilyAL2023}, {"al2023_", kubelet.FamilyAL2023},
	{"amazon-eks-", kubelet.FamilyAL2}, {"al2_", kubelet.FamilyAL2}, {"ubuntu-eks", kubelet.FamilyAL2},
	{"bottlerocket", kubelet.FamilyBottlerocket},
	{"windows", kubelet.FamilyWindows},
}

// familyOf trusts user data first, because custom images have any name.
func familyOf(b *blueprint, image *awsapi.Image, nodegroup *awsapi.Nodegroup) kubelet.Family {
	if b.userData.Settings.Family != kubelet.FamilyUnknown {
		return b.userData.Settings.Family
	}
	var names []string
	if image != nil {
		if image.Windows {
			return kubelet.FamilyWindows
		}
		names = append(names, image.Name)
	}
	if nodegroup != nil {
		names = append(names, nodegroup.AMIType)
	}
	for _, name := range names {
		for _, known := range familyPrefixes {
			if strings.HasPrefix(strings.ToLower(name), known.prefix) {
				return known.family
			}
		}
	}
	return kubelet.FamilyUnknown
}

// isEKSLinux reports whether the image sizes pods and reservations by EKS's rules.
func (l launch) isEKSLinux() bool {
	return l.family == kubelet.FamilyAL2023 || l.family == kubelet.FamilyAL2 || l.family == kubelet.FamilyBottlerocket
}

// defaults names the source of a value that nothing overrides.
func (l launch) defaults() string {
	if l.isEKSLinux() || l.family == kubelet.FamilyRancher {
		return string(l.family) + " default"
	}
	return "kubelet default"
}

// release is the text from which versions are read: the image's name, then
// what EKS says of the node group.
func (l launch) release(nodegroup *awsapi.Nodegroup) string {
	if nodegroup == nil {
		return l.imageName()
	}
	return l.imageName() + " " + nodegroup.AMIType + " " + nodegroup.Version
}

var (
	kubernetesMinor = regexp.MustCompile(`\b1\.(\d\d)\b`)
	windowsYear     = regexp.MustCompile(`(?i)windows\D*(20\d\d)`)
	windowsBuilds   = map[string]string{"2019": "10.0.17763", "2022": "10.0.20348", "2025": "10.0.26100"}
)

// kubeletMinor is 0 where the release does not tell.
func kubeletMinor(release string) int {
	minor, _ := strconv.Atoi(firstGroup(kubernetesMinor, release))
	return minor
}

func windowsBuild(release string) string { return windowsBuilds[firstGroup(windowsYear, release)] }

func firstGroup(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}
