package templates

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/userdata/kubelet"
)

// AcceleratorLabel tells the autoscaler to wait for a new node's GPUs.
const AcceleratorLabel = "k8s.amazonaws.com/accelerator"

// The extended resources that instances can have.
const (
	ResourceNVIDIA      corev1.ResourceName = "nvidia.com/gpu"
	ResourceAMD         corev1.ResourceName = "amd.com/gpu"
	ResourceGaudi       corev1.ResourceName = "habana.ai/gaudi"
	ResourceNeuron      corev1.ResourceName = "aws.amazon.com/neuron"
	resourceNeuronCore  corev1.ResourceName = "aws.amazon.com/neuroncore"
	resourceEFA         corev1.ResourceName = "vpc.amazonaws.com/efa"
	resourcePrivateIPv4 corev1.ResourceName = "vpc.amazonaws.com/PrivateIPv4Address"
)

var resourceOfMaker = map[awsapi.Maker]corev1.ResourceName{
	awsapi.NVIDIA: ResourceNVIDIA, awsapi.AMD: ResourceAMD, awsapi.Habana: ResourceGaudi, awsapi.Neuron: ResourceNeuron,
}

// devices lists extended resources and huge pages. A device that is absent has
// no entry: the autoscaler's test for similar groups tells zero from absent.
func (l launch) devices() map[corev1.ResourceName]Resource {
	counts := map[corev1.ResourceName]int{resourceEFA: min(l.EFAs, l.machine.MaxEFAs)}
	for _, accelerator := range l.machine.Accelerators {
		if name, known := resourceOfMaker[accelerator.Maker]; known {
			counts[name] += accelerator.Count
			counts[resourceNeuronCore] += accelerator.Count * accelerator.CoresEach
		}
	}
	if l.family == kubelet.FamilyWindows {
		counts[resourcePrivateIPv4] = l.machine.IPsPerENI - 1
	}
	devices := map[corev1.ResourceName]Resource{}
	for name, n := range counts {
		if n > 0 {
			devices[name] = newResource(count(int64(n)), sourceInstanceType)
		}
	}
	for _, size := range l.hugePageSizes() {
		devices[corev1.ResourceHugePagesPrefix+size] = newResource(count(0), "none preallocated")
	}
	if pages := l.kubelet.HugePages; pages.Value > 0 {
		devices[corev1.ResourceHugePagesPrefix+"2Mi"] = newResource(byteCount(pages.Value*2*mib), pages.Source)
	}
	return devices
}

func (l launch) hugePageSizes() []corev1.ResourceName {
	switch {
	case l.family == kubelet.FamilyWindows:
		return nil
	case l.machine.Arch == awsapi.ArchARM:
		return []corev1.ResourceName{"64Ki", "2Mi", "32Mi", "1Gi"}
	case l.machine.Xen:
		return []corev1.ResourceName{"2Mi"}
	}
	return []corev1.ResourceName{"2Mi", "1Gi"}
}
