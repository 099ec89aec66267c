package awssim

import "github.com/asgprovider/asg-provider/internal/awsapi"

// The images that every simulated account can see.
const (
	ImageAL2023       = "ami-0a12023a12023a120"
	ImageAL2023ARM    = "ami-0a12023a12023a164"
	ImageAL2023NVIDIA = "ami-0a12023a12023a1d1"
	ImageAL2          = "ami-0a12a12a12a12a120"
	ImageBottlerocket = "ami-0b0771e0b0771e000"
	ImageUbuntu       = "ami-00b00700b00700b00"
	ImageWindows      = "ami-0111d0250111d0250"
	// ImageCustom has a name that reveals no operating system.
	ImageCustom = "ami-0c0570c0570c05700"
)

func stockImages() []awsapi.Image {
	linux := func(id, name, arch, root string) awsapi.Image {
		return awsapi.Image{ID: id, Name: name, Arch: arch, RootDevice: root, VolumeGiB: map[string]int{root: 20}}
	}
	return []awsapi.Image{
		linux(ImageAL2023, "amazon-eks-node-al2023-x86_64-standard-1.34-v20260601", awsapi.ArchX86, "/dev/xvda"),
		linux(ImageAL2023ARM, "amazon-eks-node-al2023-arm64-standard-1.34-v20260601", awsapi.ArchARM, "/dev/xvda"),
		linux(ImageAL2023NVIDIA, "amazon-eks-node-al2023-x86_64-nvidia-1.34-v20260601", awsapi.ArchX86, "/dev/xvda"),
		linux(ImageAL2, "amazon-eks-node-1.32-v20251101", awsapi.ArchX86, "/dev/xvda"),
		linux(ImageUbuntu, "ubuntu-eks/k8s_1.34/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20260601", awsapi.ArchX86, "/dev/sda1"),
		linux(ImageCustom, "golden-2026-06", awsapi.ArchX86, "/dev/sda1"),
		{
			ID: ImageBottlerocket, Name: "bottlerocket-aws-k8s-1.34-x86_64-v1.50.0-0123abcd", Arch: awsapi.ArchX86,
			RootDevice: "/dev/xvda", VolumeGiB: map[string]int{"/dev/xvda": 2, "/dev/xvdb": 20},
		},
		{
			ID: ImageWindows, Name: "Windows_Server-2022-English-Core-EKS_Optimized-1.34-2026.06.01", Arch: awsapi.ArchX86,
			Windows: true, RootDevice: "/dev/sda1", VolumeGiB: map[string]int{"/dev/sda1": 50},
		},
	}
}

type zoneXML struct {
	Name string `xml:"zoneName"`
	ID   string `xml:"zoneId"`
}

func stockZones() []zoneXML {
	return []zoneXML{{Region + "a", "use1-az6"}, {Region + "b", "use1-az1"}, {Region + "c", "use1-az2"}}
}

// stockInstanceTypes takes its figures from the DescribeInstanceTypes data in
// moto 5.1.22 (https://github.com/getmoto/moto, Apache-2.0).
func stockInstanceTypes() []awsapi.InstanceType {
	return []awsapi.InstanceType{
		{Name: "t2.small", Arch: "x86_64", VCPUs: 1, Cores: 1, MemoryMiB: 2048, ENIs: 3, IPsPerENI: 4, Xen: true},
		{Name: "t3.medium", Arch: "x86_64", VCPUs: 2, Cores: 1, MemoryMiB: 4096, ENIs: 3, IPsPerENI: 6},
		{Name: "t3.large", Arch: "x86_64", VCPUs: 2, Cores: 1, MemoryMiB: 8192, ENIs: 3, IPsPerENI: 12},
		{Name: "m5.large", Arch: "x86_64", VCPUs: 2, Cores: 1, MemoryMiB: 8192, ENIs: 3, IPsPerENI: 10},
		{Name: "m5.xlarge", Arch: "x86_64", VCPUs: 4, Cores: 2, MemoryMiB: 16384, ENIs: 4, IPsPerENI: 15},
		{Name: "m5.2xlarge", Arch: "x86_64", VCPUs: 8, Cores: 4, MemoryMiB: 32768, ENIs: 4, IPsPerENI: 15},
		{Name: "m5.4xlarge", Arch: "x86_64", VCPUs: 16, Cores: 8, MemoryMiB: 65536, ENIs: 8, IPsPerENI: 30},
		{Name: "m5a.large", Arch: "x86_64", VCPUs: 2, Cores: 1, MemoryMiB: 8192, ENIs: 3, IPsPerENI: 10},
		{Name: "m5a.xlarge", Arch: "x86_64", VCPUs: 4, Cores: 2, MemoryMiB: 16384, ENIs: 4, IPsPerENI: 15},
		{Name: "m5d.xlarge", Arch: "x86_64", VCPUs: 4, Cores: 2, MemoryMiB: 16384, ENIs: 4, IPsPerENI: 15, NVMeDisks: 1, NVMeGB: 150},
		{Name: "m6i.large", Arch: "x86_64", VCPUs: 2, Cores: 1, MemoryMiB: 8192, ENIs: 3, IPsPerENI: 10},
		{Name: "m6i.xlarge", Arch: "x86_64", VCPUs: 4, Cores: 2, MemoryMiB: 16384, ENIs: 4, IPsPerENI: 15},
		{Name: "m6a.xlarge", Arch: "x86_64", VCPUs: 4, Cores: 2, MemoryMiB: 16384, ENIs: 4, IPsPerENI: 15},
		{Name: "m6g.large", Arch: "arm64", VCPUs: 2, Cores: 2, MemoryMiB: 8192, ENIs: 3, IPsPerENI: 10},
		{Name: "m7g.xlarge", Arch: "arm64", VCPUs: 4, Cores: 4, MemoryMiB: 16384, ENIs: 4, IPsPerENI: 15},
		{Name: "c5.large", Arch: "x86_64", VCPUs: 2, Cores: 1, MemoryMiB: 4096, ENIs: 3, IPsPerENI: 10},
		{Name: "c5.xlarge", Arch: "x86_64", VCPUs: 4, Cores: 2, MemoryMiB: 8192, ENIs: 4, IPsPerENI: 15},
		{Name: "c5.2xlarge", Arch: "x86_64", VCPUs: 8, Cores: 4, MemoryMiB: 16384, ENIs: 4, IPsPerENI: 15},
		{Name: "c6i.xlarge", Arch: "x86_64", VCPUs: 4, Cores: 2, MemoryMiB: 8192, ENIs: 4, IPsPerENI: 15},
		{Name: "r5.large", Arch: "x86_64", VCPUs: 2, Cores: 1, MemoryMiB: 16384, ENIs: 3, IPsPerENI: 10},
		{Name: "r5.xlarge", Arch: "x86_64", VCPUs: 4, Cores: 2, MemoryMiB: 32768, ENIs: 4, IPsPerENI: 15},
		{Name: "i3en.12xlarge", Arch: "x86_64", VCPUs: 48, Cores: 24, MemoryMiB: 393216, ENIs: 8, IPsPerENI: 30, MaxEFAs: 1, NVMeDisks: 4, NVMeGB: 30000},
		{Name: "g4dn.xlarge", Arch: "x86_64", VCPUs: 4, Cores: 2, MemoryMiB: 16384, ENIs: 3, IPsPerENI: 10, NVMeDisks: 1, NVMeGB: 125, Accelerators: []awsapi.Accelerator{{Maker: awsapi.NVIDIA, Model: "T4", Count: 1}}},
		{Name: "g4dn.12xlarge", Arch: "x86_64", VCPUs: 48, Cores: 24, MemoryMiB: 196608, ENIs: 8, IPsPerENI: 30, MaxEFAs: 1, NVMeDisks: 1, NVMeGB: 900, Accelerators: []awsapi.Accelerator{{Maker: awsapi.NVIDIA, Model: "T4", Count: 4}}},
		{Name: "g5.xlarge", Arch: "x86_64", VCPUs: 4, Cores: 2, MemoryMiB: 16384, ENIs: 4, IPsPerENI: 15, NVMeDisks: 1, NVMeGB: 250, Accelerators: []awsapi.Accelerator{{Maker: awsapi.NVIDIA, Model: "A10G", Count: 1}}},
		{Name: "g6f.large", Arch: "x86_64", VCPUs: 2, Cores: 1, MemoryMiB: 8192, ENIs: 2, IPsPerENI: 10, NVMeDisks: 1, NVMeGB: 100, Accelerators: []awsapi.Accelerator{{Maker: awsapi.NVIDIA, Model: "L4", Count: 1, Fractional: true}}},
		{Name: "g4ad.xlarge", Arch: "x86_64", VCPUs: 4, Cores: 2, MemoryMiB: 16384, ENIs: 2, IPsPerENI: 4, NVMeDisks: 1, NVMeGB: 150, Accelerators: []awsapi.Accelerator{{Maker: awsapi.AMD, Model: "Radeon Pro V520", Count: 1}}},
		{Name: "p4d.24xlarge", Arch: "x86_64", VCPUs: 96, Cores: 48, MemoryMiB: 1179648, ENIs: 15, IPsPerENI: 50, MaxEFAs: 4, NVMeDisks: 8, NVMeGB: 8000, Accelerators: []awsapi.Accelerator{{Maker: awsapi.NVIDIA, Model: "A100", Count: 8}}},
		{Name: "dl1.24xlarge", Arch: "x86_64", VCPUs: 96, Cores: 48, MemoryMiB: 786432, ENIs: 15, IPsPerENI: 50, MaxEFAs: 4, NVMeDisks: 4, NVMeGB: 4000, Accelerators: []awsapi.Accelerator{{Maker: awsapi.Habana, Model: "Gaudi HL-205", Count: 8}}},
		{Name: "inf2.xlarge", Arch: "x86_64", VCPUs: 4, Cores: 2, MemoryMiB: 16384, ENIs: 4, IPsPerENI: 15, Accelerators: []awsapi.Accelerator{{Maker: awsapi.Neuron, Model: "Inferentia2", Count: 1, CoresEach: 2}}},
		{Name: "trn1.32xlarge", Arch: "x86_64", VCPUs: 128, Cores: 64, MemoryMiB: 524288, ENIs: 5, IPsPerENI: 50, MaxEFAs: 8, NVMeDisks: 4, NVMeGB: 7600, Accelerators: []awsapi.Accelerator{{Maker: awsapi.Neuron, Model: "Trainium", Count: 16, CoresEach: 2}}},
	}
}
