package pricing

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// Hourly dollar rates that come near the c5, m5 and r5 prices of us-east-1.
const (
	perCPU         = 0.035
	perGiB         = 0.0035
	perAccelerator = 0.70
	perWindowsCPU  = 0.046
	// spotShare is the part of the on-demand price that Spot is taken to cost.
	spotShare = 0.4
)

func rate(cpus, gib, accelerators float64) float64 {
	return cpus*perCPU + gib*perGiB + accelerators*perAccelerator
}

func estimate(machine templates.Machine) float64 {
	hourly := rate(float64(machine.VCPUs), float64(machine.MemoryMiB)/1024, float64(machine.AcceleratorCount()))
	if machine.Windows {
		hourly += float64(machine.VCPUs) * perWindowsCPU
	}
	return hourly
}

// machineNamed guesses a general-purpose shape from a type's size, for when EC2
// cannot be asked.
func machineNamed(instanceType string) templates.Machine {
	cpus := 2
	_, size, _ := strings.Cut(instanceType, ".")
	if multiple, large := strings.CutSuffix(size, "xlarge"); large {
		n, _ := strconv.ParseUint(multiple, 10, 8)
		cpus = 4 * max(1, int(n))
	}
	return templates.Machine{InstanceType: &awsapi.InstanceType{Name: instanceType, VCPUs: cpus, MemoryMiB: cpus * 4096}}
}

// Pod is the hourly worth of a pod's requests. The price expander divides by
// it, so it needs to be fair between pods rather than exact.
func Pod(pod *corev1.Pod) float64 {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	accelerators := 0.0
	for _, name := range []corev1.ResourceName{templates.ResourceNVIDIA, templates.ResourceAMD, templates.ResourceGaudi, templates.ResourceNeuron} {
		accelerators += requests.Name(name, "").AsApproximateFloat64()
	}
	return rate(requests.Cpu().AsApproximateFloat64(), requests.Memory().AsApproximateFloat64()/(1<<30), accelerators)
}
