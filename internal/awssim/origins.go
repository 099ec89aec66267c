package awssim

import (
	"cmp"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// noteOrigin gives a new instance the version and the image that the group's aliases stand for now.
func (s *Sim) noteOrigin(g *group, instance *awsapi.Instance) {
	ref := g.Template
	if g.Mixed != nil && len(g.Mixed.Overrides) > 0 {
		ref = cmp.Or(g.Mixed.Overrides[0].Template, ref)
	}
	template, err := s.findVersion(cmp.Or(g.PoolTemplate, ref))
	if err == nil {
		instance.Template = template.Ref
	} else {
		template = s.configurations[g.LaunchConfiguration]
		instance.LaunchConfiguration = g.LaunchConfiguration
	}
	if strings.HasPrefix(template.ImageID, awsapi.ImageAliasPrefix) {
		template.ImageID = s.parameters[template.ImageID]
	}
	g.origins[instance.ID] = awsapi.Origin{Launched: s.now, ImageID: template.ImageID}
}

// Age makes an instance as old as given.
func (s *Sim) Age(name, id string, age time.Duration) {
	defer s.enter()()
	origins := s.groups[name].origins
	origins[id] = awsapi.Origin{Launched: s.now.Add(-age), ImageID: origins[id].ImageID}
}

func (s *Sim) describeOrigins(f form) (any, error) {
	type instance struct {
		ID       string    `xml:"instancesSet>item>instanceId"`
		ImageID  string    `xml:"instancesSet>item>imageId"`
		Launched time.Time `xml:"instancesSet>item>launchTime"`
		Type     string    `xml:"instancesSet>item>instanceType"`
		Cores    int       `xml:"instancesSet>item>cpuOptions>coreCount"`
		Threads  int       `xml:"instancesSet>item>cpuOptions>threadsPerCore"`
	}
	all := map[string]instance{}
	for _, g := range s.groups {
		for _, in := range g.Instances {
			origin := g.origins[in.ID]
			machine := s.instanceTypes[in.Type]
			all[in.ID] = instance{in.ID, origin.ImageID, origin.Launched.Add(s.settings.ClockSkew).UTC(), in.Type, machine.Cores, machine.VCPUs / max(1, machine.Cores)}
		}
	}
	var reply struct {
		Reservations []instance `xml:"reservationSet>item"`
		NextToken    string     `xml:"nextToken,omitempty"`
	}
	found, err := selected(all, f, "InstanceId", "instance-id", "InvalidInstanceID.NotFound")
	reply.Reservations, reply.NextToken = ec2Page(s, found, f, 1000)
	return reply, err
}

func (s *Sim) describeRefreshes(f form) (any, error) {
	g := s.groups[f.Get(groupName)]
	if g == nil {
		return nil, invalid("AutoScalingGroup name not found")
	}
	type refresh struct{ Status string }
	var reply struct {
		Refreshes []refresh `xml:"InstanceRefreshes>member"`
	}
	if g.Refresh != "" {
		reply.Refreshes = []refresh{{g.Refresh}}
	}
	return reply, nil
}
