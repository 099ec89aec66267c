package asg

import "slices"

// splitByZone makes one node group per zone. Each is offered all of the room
// that the group has left, in both directions; writes enforce the total.
func splitByZone(whole NodeGroup, load map[string]int) []*NodeGroup {
	// A zone that was taken out of the group stays until its instances have gone.
	zones := slices.Clone(whole.Group.Zones)
	for _, instance := range whole.Group.Instances {
		if !slices.Contains(zones, instance.Zone) {
			zones = append(zones, instance.Zone)
		}
	}
	slices.Sort(zones)

	headroom, spare := max(0, whole.Max-whole.Target), max(0, whole.Target-whole.Min)
	failable := spare
	list := make([]*NodeGroup, len(zones))
	for i, zone := range zones {
		n := whole
		n.ID, n.Zone, n.Target = whole.ID+":"+zone, zone, load[zone]
		n.Limits = Limits{max(0, n.Target-spare), n.Target}
		if slices.Contains(whole.Group.Zones, zone) {
			n.Max += headroom
		}
		n.slots = slices.DeleteFunc(slices.Clone(whole.slots), func(open slot) bool { return open.zone != zone })
		waiting := len(n.slots)
		for _, instance := range whole.pending {
			if instance.zone == zone {
				waiting++
			}
		}
		n.failable = min(failable, waiting)
		failable -= n.failable
		list[i] = &n
	}
	return list
}
