package templates

import (
	"cmp"
	"slices"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/userdata"
)

// readUserData does the slow part of inZone for every zone, ahead of any request.
func (f *facts) readUserData() {
	for _, zone := range f.zones {
		for _, l := range f.launches {
			compute(func() { l.userData.ReadFor(f.machineOf(l, zone)) })
		}
	}
}

// inZone returns the facts with user data read as each launch would run it in
// a zone, or in the group's first for "".
func (f *facts) inZone(zone string) *facts {
	if zone == "" && len(f.zones) > 0 {
		zone = cmp.Or(f.firstZone, f.zones[0])
	}
	placed := *f
	placed.launches = slices.Clone(f.launches)
	for i, l := range f.launches {
		placed.launches[i].kubelet = l.userData.On(f.machineOf(l, zone))
	}
	return &placed
}

func (f *facts) machineOf(l launch, zone string) userdata.Machine {
	t := l.machine
	machine := userdata.Machine{
		Type:   userdata.InstanceType{Name: t.Name, VCPUs: t.VCPUs, ENIs: t.ENIs, IPsPerENI: t.IPsPerENI, Nitro: !t.Metal && !t.Xen},
		Region: f.region, Zone: zone, ZoneID: f.zoneIDs[zone], Market: string(l.market), Architecture: t.Arch,
	}
	if l.image != nil {
		machine.ImageID = l.image.ID
	}
	return machine
}

// onlyMarket is On-Demand or Spot if all of a group's launches are, or else empty.
func onlyMarket(group *awsapi.Group, b *blueprint) awsapi.Market {
	markets := group.Markets(b.Market)
	if len(markets) > 1 || b.Market == awsapi.CapacityBlock || group.Mixed != nil && len(group.Mixed.CapacityTypes) > 0 {
		return ""
	}
	return markets[0]
}
