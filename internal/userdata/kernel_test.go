package userdata

import "testing"

func TestMemoryThatTheKernelSetsAside(t *testing.T) {
	const enclaves = "AL2 ?the-share-of-Nitro-Enclaves"
	check(t, []example{
		{"a file, loaded with the rest", bash("echo 'vm.nr_hugepages = 8' > /etc/sysctl.d/a.conf; sysctl --system; JOIN --v=2"), "AL2 huge(8)"},
		{"the main file", bash("echo vm.nr_hugepages=8 >> /etc/sysctl.conf; sudo sysctl -p; JOIN --v=2"), "AL2 huge(8)"},
		{"an argument", bash("sysctl -w vm.nr_hugepages=8 vm.swappiness=1; JOIN --v=2"), "AL2 huge(8)"},
		{"a file that is never loaded", bash("echo vm.nr_hugepages=8 > /etc/sysctl.d/a.conf; JOIN --v=2"), "AL2 ?huge-pages"},
		{"a computed number", bash("sysctl -w vm.nr_hugepages=$(pages); JOIN --v=2"), "AL2 ?huge-pages"},
		{"after the kubelet has started", bash("JOIN --v=2; sysctl -w vm.nr_hugepages=8"), "AL2 ?huge-pages"},
		{"under a condition", bash("probe && sysctl -w vm.nr_hugepages=8; JOIN --v=2"), "AL2 ?huge-pages"},
		{"through /sys", bash("echo 2 > /sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages; JOIN --v=2"), "AL2 ?huge-pages"},
		{"a kernel argument", bash("grubby --update-kernel=ALL --args=hugepages=8; JOIN --v=2"), "AL2 ?huge-pages"},
		{"Bottlerocket", "[settings.kubernetes]\n[settings.kernel.sysctl]\n'vm.nr_hugepages' = '8'", "Bottlerocket ?huge-pages"},
		{"Talos", "machine:\n  type: worker\n  sysctls: {vm.nr_hugepages: '8'}", "Talos system.cpu(50m) system.memory(384Mi) system.ephemeral-storage(256Mi) ?huge-pages"},
		{"transparent ones take nothing", bash("echo never > /sys/kernel/mm/transparent_hugepage/enabled; grubby --args=transparent_hugepages=never; JOIN --v=2"), "AL2"},
		{"the allocator's file", bash("echo 'memory_mib: 4096' > /etc/nitro_enclaves/allocator.yaml; JOIN --v=2"), enclaves},
		{"the allocator's service", bash("systemctl enable --now nitro-enclaves-allocator; JOIN --v=2"), enclaves},
	})
}
