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
	version                                 string
	largeUserData, managed, throttled, mTLS bool
}

var mainShape = shape{name: "main", groups: 200, nodes: 5000}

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

func (s shape) addGroup(sim *awssim.Sim, i, size int) {
	name, types := groupName(i), []string{"m5.large", "m5.xlarge", "m6i.xlarge", "c5.xlarge", "c5.2xlarge", "r5.xlarge", "m6a.xlarge", "g5.xlarge"}
	template := awsapi.LaunchTemplate{InstanceType: types[i%len(types)], UserData: awssim.NodeConfig("--node-labels=team=" + name)}
	if s.largeUserData {
		template.UserData = []byte("#!/bin/bash\n" + strings.Repeat("if [ -d /opt/$APP ]; then echo \"$APP\" >> /tmp/log; fi\n", 280) +
			"/etc/eks/bootstrap.sh demo --kubelet-extra-args --node-labels=team=" + name)
	}
	group := awsapi.Group{Name: name, Max: size + 100, Desired: size, Zones: simtest.Zones(), Template: sim.AddLaunchTemplate(name, template, template)}
	if s.version != "" {
		group.Template.Version = s.version
	}
	if s.managed {
		group.Tags = map[string]string{awsapi.TagEKSCluster: "demo", awsapi.TagEKSNodegroup: name}
		sim.AddNodegroup(awsapi.Nodegroup{Cluster: "demo", Name: name, CapacityType: "ON_DEMAND"})
	}
	simtest.Add(sim, awssim.Group{Group: group}, template)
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
