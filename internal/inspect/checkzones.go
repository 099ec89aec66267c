package inspect

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// zonalTemplates lists, by zone, the nodes that are sure to launch there.
func (s *Survey) zonalTemplates() map[string][]*templates.Prediction {
	byZone := map[string][]*templates.Prediction{}
	for _, n := range s.NodeGroups {
		zone := n.Zone
		if len(n.Group.Zones) == 1 {
			zone = n.Group.Zones[0]
		}
		if zone == "" || n.Held || n.Group.Max == 0 {
			continue
		}
		if template, err := s.Templates.Explain(n.Group.Name, n.Zone); err == nil {
			byZone[zone] = append(byZone[zone], template)
		}
	}
	return byZone
}

func (c *groupCheck) zones(zonal map[string][]*templates.Prediction) {
	if len(c.group.Zones) < 2 || c.node.Zone != "" {
		return
	}
	if !c.group.Suspends(awsapi.ProcessAZRebalance) {
		c.report(Warning, "az-rebalance", "spans zones with AZRebalance active", "after a scale-down, AWS may terminate busy nodes undrained to even out the zones", c.howToStopRebalancing())
	}
	fix := c.howToChooseZones()
	uncovered := slices.DeleteFunc(slices.Clone(c.group.Zones), func(zone string) bool {
		return c.template != nil && slices.ContainsFunc(zonal[zone], func(other *templates.Prediction) bool { return takesPodsOf(other, c.template) })
	})
	if c.hasTagged("label/"+corev1.LabelTopologyZone) || c.hasTagged("label/topology.ebs.csi.aws.com/zone") {
		c.report(Warning, "several-zones", "is tagged with one zone but launches in several", "a pod that needs that zone may get a node in another", fix)
	} else if c.node.Min == 0 && len(uncovered) > 0 {
		c.report(Warning, "several-zones", "can be empty and spans zones, and no group with like nodes is sure to launch in "+strings.Join(uncovered, ", "),
			"a pod bound to a zone, as by an EBS volume, may wait for ever", fix)
	}
}

// zonalNodegroups is the only advice for a managed node group, since splitting it
// needs AZRebalance suspended too.
const zonalNodegroups = "replace it with one node group for each zone; AZRebalance cannot stay suspended, because EKS updates rely on it"

func (c *groupCheck) howToStopRebalancing() string {
	switch {
	case c.isManagedByEKS():
		return zonalNodegroups
	case c.isManagedByClusterAPI():
		return "set spec.suspendProcesses.processes.azRebalance in its AWSMachinePool"
	}
	return awsapi.GroupCommand("suspend-processes", c.group.Name) + " --scaling-processes " + awsapi.ProcessAZRebalance
}

// howToChooseZones offers splitting only to a group that can be split.
func (c *groupCheck) howToChooseZones() string {
	switch {
	case c.isManagedByEKS():
		return zonalNodegroups
	case !(nodegroup.LaunchMode{Synchronous: true}).For(c.group, "").Synchronous:
		return "use one group for each zone"
	}
	return "use one group for each zone, or tag the group " + nodegroup.SplitZonesTag + "=true"
}

// takesPodsOf reports whether one node would do for the pods of another: it has
// the other's labels, no further taints and about as much of everything.
func takesPodsOf(node, other *templates.Prediction) bool {
	for key, label := range other.Labels {
		if node.Labels[key].Value != label.Value && !differsBetweenLikeGroups(key) {
			return false
		}
	}
	for _, taint := range node.Taints {
		same := func(t templates.Taint) bool { return t.ToString() == taint.ToString() }
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(other.Taints, same) {
			return false
		}
	}
	for name, wanted := range other.Resources {
		if offered := node.Resources[name].Allocatable; sizeTolerance*offered.AsApproximateFloat64() < wanted.Allocatable.AsApproximateFloat64() {
			return false
		}
	}
	return true
}

// differsBetweenLikeGroups is true of labels that give a group's place or name.
func differsBetweenLikeGroups(key string) bool {
	_, name, qualified := strings.Cut(key, "/")
	return qualified && slices.ContainsFunc([]string{"zone", "nodegroup", "instancegroup", "sourceLaunchTemplate", "instance-type"}, func(prefix string) bool {
		return strings.HasPrefix(name, prefix)
	})
}
