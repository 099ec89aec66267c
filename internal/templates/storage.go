package templates

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/userdata/kubelet"
)

// disk is how an image lays out the volume that holds the kubelet's directory.
type disk struct {
	// devices are the names that the volume may have, likeliest first.
	devices []string
	// defaultGiB is 0 where only the image can tell.
	defaultGiB int
	// The filesystem is the volume less lostBytes, less lostShare of the rest.
	lostBytes int64
	lostShare float64
}

func (l launch) disk() disk {
	arm := l.machine.Arch == awsapi.ArchARM
	// Any other image may have boot partitions and ext4, as Ubuntu 24.04 does.
	d := disk{[]string{"/dev/xvda", "/dev/sda1"}, 0, 1200 * mib, 0.035}
	switch {
	case l.family == kubelet.FamilyBottlerocket:
		return disk{[]string{"/dev/xvdb"}, 20, 66 * mib, 0}
	case l.family == kubelet.FamilyWindows:
		d = disk{[]string{"/dev/sda1"}, 50, 128 * mib, 0}
	case strings.Contains(strings.ToLower(l.imageName()), "ubuntu"):
	case l.family == kubelet.FamilyAL2023 && arm:
		d.defaultGiB, d.lostBytes, d.lostShare = 20, 88*mib, 0
	case l.family == kubelet.FamilyAL2023:
		d.defaultGiB, d.lostBytes, d.lostShare = 20, 77844*kib, 0
	case l.family == kubelet.FamilyAL2 && arm:
		d.defaultGiB, d.lostBytes, d.lostShare = 20, 23*mib, 0
	case l.family == kubelet.FamilyAL2:
		d.defaultGiB, d.lostBytes, d.lostShare = 20, 12308*kib, 0
	}
	if l.image != nil && l.image.RootDevice != "" {
		d.devices = []string{l.image.RootDevice}
	}
	return d
}

// storage is unknown where nothing gives the size of the kubelet's volume.
func (l launch) storage() (storage Resource, known bool) {
	capacity, source := l.instanceStore()
	if capacity == 0 {
		capacity, source = l.volume()
	}
	if capacity <= 0 {
		return Resource{}, false
	}
	capacity -= capacity % kib
	threshold := kubelet.Threshold{Fraction: 0.1}
	if l.family == kubelet.FamilyRancher {
		threshold.Fraction = 0.05
	}
	return newResource(byteCount(capacity), source, l.reservations(corev1.ResourceEphemeralStorage, byteCount(gib), "")...).
		less(l.eviction(kubelet.SignalNodeFS, threshold, capacity)), true
}

// instanceStore is 0 unless user data moves the kubelet to local disks.
func (l launch) instanceStore() (capacity int64, source string) {
	const afterFilesystem = 0.99
	strategy, usableGB := l.kubelet.LocalDisks, 0
	if strategy.Value == kubelet.DisksRAID0 {
		usableGB = l.machine.NVMeGB
	} else if strategy.Value == kubelet.DisksRAID10 && l.machine.NVMeDisks >= 4 {
		usableGB = l.machine.NVMeGB / 2
	}
	return int64(float64(usableGB) * 1e9 * afterFilesystem), fmt.Sprintf("%d GB of instance store (%s), less 1%%", usableGB, strategy.Source)
}

func (l launch) volume() (capacity int64, source string) {
	d := l.disk()
	size, device, origin := d.defaultGiB, d.devices[0], l.defaults()
	if l.image != nil && l.image.VolumeGiB[device] > 0 {
		size, origin = l.image.VolumeGiB[device], "image"
	}
	for _, candidate := range d.devices {
		if l.VolumeGiB[candidate] > 0 {
			size, device, origin = l.VolumeGiB[candidate], candidate, "launch template"
			break
		}
	}
	capacity = int64(size)*gib - d.lostBytes
	return capacity - int64(float64(capacity)*d.lostShare), fmt.Sprintf("%dGi %s (%s), less the filesystem's share", size, device, origin)
}
