package templates

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/asgprovider/asg-provider/internal/templates/memory"
	"github.com/asgprovider/asg-provider/internal/userdata/kubelet"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30

	kubeletMaxPods     = 110
	sourceInstanceType = "instance type"
)

// resources is what a kubelet would report on this launch.
func (l launch) resources() map[corev1.ResourceName]Resource {
	pods, sizingPods := l.pods()
	all := l.devices()
	all[corev1.ResourcePods], all[corev1.ResourceCPU], all[corev1.ResourceMemory] = pods, l.cpu(), l.memory(sizingPods)
	if storage, known := l.storage(); known {
		all[corev1.ResourceEphemeralStorage] = storage
	}
	for name, r := range all {
		r.InstanceType = l.machine.Name
		all[name] = r
	}
	return all
}

// pods returns the pod limit, and the number that sizes the default memory
// reservation. On Amazon Linux, overriding the first leaves the second alone.
func (l launch) pods() (limit Resource, sizing int64) {
	enis, ips := int64(l.machine.ENIs), int64(l.machine.IPsPerENI)
	pods, source := int64(kubeletMaxPods), l.defaults()
	if l.isEKSLinux() && enis > 0 {
		pods, source = enis*(ips-1)+2, fmt.Sprintf("%s: %d interfaces x (%d addresses - 1) + 2", source, enis, ips)
	}
	if expression := l.kubelet.MaxPodsExpression; expression != nil {
		if result, valid := expression.Eval(enis, ips, pods); valid {
			pods, source = result, expression.Source
		}
	}
	sizing = pods
	if skip := l.kubelet.SkipENIMaxPods; skip.Value {
		pods, source = kubeletMaxPods, skip.Source
	}
	if explicit := l.kubelet.MaxPods; explicit.IsSet() {
		pods, source = explicit.Value, explicit.Source
	}
	if l.family == kubelet.FamilyBottlerocket {
		sizing = pods
	}
	// Too low a guess would order too many nodes, or leave no room beside DaemonSets.
	if l.doubts(kubelet.AspectMaxPods) && !l.kubelet.MaxPods.IsSet() && pods < kubeletMaxPods {
		pods, source = kubeletMaxPods, "unknown, so as the in-tree provider"
	}
	if perCore := l.kubelet.PodsPerCore; perCore.Value > 0 && perCore.Value*int64(l.cpus()) < pods {
		pods, source = perCore.Value*int64(l.cpus()), perCore.Source
	}
	return newResource(count(pods), source), sizing
}

func (l launch) cpu() Resource {
	cpus, source := int64(l.cpus()), sourceInstanceType
	if l.cpus() != l.machine.VCPUs {
		source = "launch template CpuOptions"
	}
	if set := l.kubelet.ReservedCPUs; set.Value > 0 {
		return newResource(count(cpus), source, Amount{count(set.Value), "reserved CPUs", set.Source})
	}
	// EKS keeps 6% of the first CPU, 1% of the second, 0.5% of the next two and
	// 0.25% of the rest.
	reserved := 60 + 10*min(1, cpus-1) + 5*min(2, max(0, cpus-2)) + 5*max(0, cpus-4)/2
	return newResource(count(cpus), source, l.reservations(corev1.ResourceCPU, millicores(reserved), "")...)
}

func (l launch) memory(sizingPods int64) Resource {
	family := memory.Family(l.machine.Name, l.machine.Metal)
	line, measured := memory.For(family)
	if !measured {
		family = "an unmeasured family"
	}
	capacity := line.PromiseMiB(float64(l.machine.MemoryMiB)) * mib
	threshold := kubelet.Threshold{Bytes: 100 * mib}
	switch l.family {
	case kubelet.FamilyWindows:
		threshold.Bytes = 500 * mib
	case kubelet.FamilyRancher: // It replaces the kubelet's thresholds with ones for disks alone.
		threshold.Bytes = 0
	}
	source := fmt.Sprintf("%dMi nominal, less what hypervisor and kernel keep on %s", l.machine.MemoryMiB, family)
	reserved := l.reservations(corev1.ResourceMemory, byteCount((255+11*sizingPods)*mib), fmt.Sprintf(": 255Mi + 11Mi x %d pods", sizingPods))
	return newResource(byteCount(capacity), source, reserved...).less(l.eviction(kubelet.SignalMemory, threshold, capacity))
}

// reservations gives kube-reserved and system-reserved. eksDefault applies on
// the EKS Linux images alone, and formula explains it.
func (l launch) reservations(name corev1.ResourceName, eksDefault resource.Quantity, formula string) []Amount {
	kube, overridden := l.kubelet.KubeReserved.Lookup(name)
	if !overridden && l.isEKSLinux() {
		kube.Value, kube.Source = eksDefault, l.defaults()+formula
	}
	system, _ := l.kubelet.SystemReserved.Lookup(name)
	return []Amount{{kube.Value, "kube-reserved", kube.Source}, {system.Value, "system-reserved", system.Source}}
}

func (l launch) eviction(signal kubelet.Signal, usual kubelet.Threshold, capacity int64) Amount {
	threshold, overridden := l.kubelet.EvictionHard.Lookup(signal)
	if !overridden {
		threshold.Value = usual
	}
	source := cmp.Or(threshold.Source, l.defaults())
	if share := threshold.Value.Fraction; share > 0 {
		source += fmt.Sprintf(": %.4g%%", 100*share)
	}
	return Amount{byteCount(threshold.Value.Of(capacity)), "eviction threshold", source}
}
