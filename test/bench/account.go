package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

const (
	awsLatency = 100 * time.Millisecond
	// bigDelete is how many nodes the first group has beyond its share.
	bigDelete = 50
)

// shape is a kind of account.
type shape struct {
	name                     string
	groups, nodes, unrelated int
	// version replaces the groups' numbered launch template version.
	version                           string
	largeUserData, managed, throttled bool
	// asksZone makes large user data look up its zone, so that it is read for each.
	asksZone bool
	// fileEntries is the length of the tags file.
	fileEntries int
	// movers is how many groups, from the second on, move their pods to another.
	movers int
	// replacers is how many groups, from the first on, have all of their nodes outdated and to be
	// replaced. Beside movers it can only be one, which then has the first turn.
	replacers int
	// capped gives each group one zone, and a subnet without a free address.
	capped bool
}

var (
	mainShape     = shape{name: "main", groups: 200, nodes: 5000}
	tenfoldShape  = shape{name: "tenfold", groups: 2000, nodes: 50000}
	instanceTypes = []string{"m5.large", "m5.xlarge", "m6i.xlarge", "c5.xlarge", "c5.2xlarge", "r5.xlarge", "m6a.xlarge", "g5.xlarge"}
)

func groupName(i int) string { return fmt.Sprintf("workers-%04d", i) }

func (s shape) build() *awssim.Sim {
	sim := awssim.New()
	for i := range s.unrelated {
		sim.AddLaunchTemplate(fmt.Sprint("unrelated-", i), awsapi.LaunchTemplate{InstanceType: "m5.large", UserData: awssim.NodeConfig()})
	}
	for i := range s.groups {
		shared := max(0, s.nodes-bigDelete)
		size := (shared + i) / s.groups
		if i == 0 {
			size += s.nodes - shared
		}
		s.addGroup(sim, i, size)
	}
	sim.Configure(func(settings *awssim.Settings) { settings.Latency = awsLatency })
	if s.throttled {
		sim.Configure(func(settings *awssim.Settings) {
			settings.Intercept = func(string) (fault awssim.Fault) {
				if rand.IntN(4) == 0 {
					fault.Before = awssim.Throttled()
				}
				return fault
			}
		})
	}
	return sim
}

func (s shape) launchTemplate(i int, team string) awsapi.LaunchTemplate {
	template := awsapi.LaunchTemplate{InstanceType: instanceTypes[i%len(instanceTypes)], UserData: awssim.NodeConfig("--node-labels=team=" + team)}
	if s.largeUserData {
		template.UserData = []byte("#!/bin/bash\n" + strings.Repeat("if [ -d /opt/$APP ]; then echo \"$APP\" >> /tmp/log; fi\n", 280) +
			"/etc/eks/bootstrap.sh demo --kubelet-extra-args --node-labels=team=" + team)
	}
	if s.asksZone {
		template.UserData = append(template.UserData, ",zone=$(imds meta-data/placement/availability-zone)"...)
	}
	return template
}

// moveTarget is a group of the same instance type that is no mover itself.
func (s shape) moveTarget(i int) int { return i + (s.movers/len(instanceTypes)+1)*len(instanceTypes) }

// tagsFile has entries that each match one group, with more for each as it grows.
func (s shape) tagsFile() []byte {
	var file []byte
	for i := range s.fileEntries {
		file = fmt.Appendf(file, "- match: ^work(ers|loads)-0*%d$\n  tags:\n    k8s.io/cluster-autoscaler/node-template/label/entry-%d: set\n", i%s.groups, i)
	}
	return file
}

func (s shape) addGroup(sim *awssim.Sim, i, size int) {
	name := groupName(i)
	template := s.launchTemplate(i, name)
	group := awsapi.Group{Name: name, Max: size + 100, Desired: size, Zones: simtest.Zones(), Template: sim.AddLaunchTemplate(name, template, template)}
	if s.version != "" {
		group.Template.Version = s.version
	}
	if s.managed {
		group.Tags = map[string]string{awsapi.TagEKSCluster: "demo", awsapi.TagEKSNodegroup: name}
		sim.AddNodegroup(awsapi.Nodegroup{Cluster: "demo", Name: name, CapacityType: "ON_DEMAND"})
	}
	if i >= 1 && i <= s.movers {
		group.Tags = map[string]string{"asg-provider/move-to": groupName(s.moveTarget(i))}
	}
	if i < s.replacers {
		group.Tags = map[string]string{"asg-provider/replace-outdated": "true", "asg-provider/max-node-age": "30d"}
	}
	if s.movers > 0 {
		group.Suspended = []string{awsapi.ProcessAZRebalance} // It would end nodes that pods have just moved to.
	}
	if s.capped {
		subnet := awsapi.Subnet{ID: fmt.Sprint("subnet-", i), Zone: group.Zones[i%len(group.Zones)]}
		sim.AddSubnet(subnet)
		group.Zones, group.Subnets = []string{subnet.Zone}, []string{subnet.ID}
	}
	simtest.Add(sim, awssim.Group{Group: group}, template)
	if i < s.replacers {
		version := sim.AddVersion(name, template)
		sim.Edit(name, func(g *awssim.Group) { g.Template = version })
	}
}

// nodesOf gives a group's Nodes, each with 20 labels.
func nodesOf(group *awsapi.Group) (nodes []*pb.ExternalGrpcNode) {
	labels := map[string]string{}
	for i := range 20 {
		labels[fmt.Sprint("example.kubernetes.io/label-", i)] = fmt.Sprint("some-value-", i)
	}
	for _, instance := range group.Instances {
		nodes = append(nodes, &pb.ExternalGrpcNode{ProviderID: "aws:///" + instance.Zone + "/" + instance.ID, Name: instance.ID + ".ec2.internal", Labels: labels})
	}
	return nodes
}

func totalCalls(sim *awssim.Sim) (total float64) {
	for _, calls := range sim.Calls() {
		total += float64(calls)
	}
	return total
}
