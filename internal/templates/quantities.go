package templates

import (
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// amountPattern also bounds exponents, which cost the parser time.
var amountPattern = regexp.MustCompile(`^(\+?[\d.]{1,25}(?:[eE][-+]?\d{1,2})?)\s*([a-zA-Z]{0,3})$`)

var wellKnownResources = []corev1.ResourceName{
	corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods, corev1.ResourceEphemeralStorage, "hugepages-2Mi", "hugepages-1Gi",
	ResourceNVIDIA, ResourceAMD, ResourceGaudi, ResourceNeuron, resourceNeuronCore, resourceEFA, resourcePrivateIPv4, "vpc.amazonaws.com/pod-eni",
}

func parseResource(key, text string) (hint, error) {
	name := corev1.ResourceName(key)
	for _, known := range wellKnownResources {
		if squash(key) == squash(string(known)) {
			name = known
		}
	}
	match := amountPattern.FindStringSubmatch(text)
	if match == nil {
		return hint{}, fmt.Errorf("%q is not an amount such as 2, 500m or 20Gi", text)
	}
	number, unit := match[1], match[2]
	if name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
		if unit == "m" {
			return hint{}, fmt.Errorf("%q means thousandths of a byte; write %sM or %[2]sMi", text, number)
		}
		unit = byteUnit(unit)
	}
	quantity, err := resource.ParseQuantity(number + unit)
	if err != nil {
		return hint{}, fmt.Errorf("%q is not an amount such as 2, 500m or 20Gi", text)
	}
	return hint{string(name), number + unit, func(h *hints, source string) { h.resources[name] = newResource(quantity, source) }}, nil
}

// byteUnit turns units such as "gi", "GiB" and "GB" into Kubernetes' own.
func byteUnit(unit string) string {
	unit = strings.Replace(strings.TrimSuffix(strings.ToUpper(unit), "B"), "I", "i", 1)
	if unit == "K" {
		return "k"
	}
	return unit
}
