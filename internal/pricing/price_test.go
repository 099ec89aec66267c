package pricing_test

import (
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/pricing"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// load reads the simulator's groups and prices, in a region.
func load(t *testing.T, sim *awssim.Sim, region string) *pricing.Book {
	config := simtest.Config(sim)
	config.Region = region
	cloud := awsapi.New(config, zap.NewNop(), prometheus.NewRegistry())
	store := templates.NewStore(cloud, zap.NewNop())
	<-store.Update(t.Context(), sim.Groups())
	book := pricing.NewBook(cloud, store, zap.NewNop())
	book.Update(t.Context(), sim.Groups())
	return book
}

func expect(t *testing.T, got pricing.Price, hourly float64, source pricing.Source) {
	t.Helper()
	if math.Abs(got.Hourly-hourly) > 1e-9 || got.Source != source {
		t.Errorf("got %+v, want %v from %s", got, hourly, source)
	}
}

func TestGroupPrices(t *testing.T) {
	policy := func(percent, base int, strategy string) *awsapi.MixedPolicy {
		mixed := simtest.Mixed("m5.large", "m5a.large")
		mixed.OnDemandPercent, mixed.OnDemandBase, mixed.SpotStrategy = percent, base, strategy
		return mixed
	}
	const spread = "capacity-optimized"
	for name, c := range map[string]struct {
		group    awsapi.Group
		template awsapi.LaunchTemplate
		region   string
		denied   string
		hourly   float64
		source   pricing.Source
	}{
		"on demand":            {hourly: 1, source: pricing.FromAWS},
		"Spot template":        {template: awsapi.LaunchTemplate{Market: awsapi.Spot}, hourly: 0.2, source: pricing.FromAWS},
		"Spot over zones":      {group: awsapi.Group{Zones: simtest.Zones()}, template: awsapi.LaunchTemplate{Market: awsapi.Spot}, hourly: 0.3, source: pricing.FromAWS},
		"first on-demand type": {group: awsapi.Group{Mixed: policy(100, 0, spread)}, hourly: 1, source: pricing.FromAWS},
		"Spot over types":      {group: awsapi.Group{Mixed: policy(0, 0, spread)}, hourly: 0.15, source: pricing.FromAWS},
		"lowest Spot price":    {group: awsapi.Group{Mixed: policy(0, 0, "lowest-price")}, hourly: 0.1, source: pricing.FromAWS},
		"blend":                {group: awsapi.Group{Mixed: policy(20, 0, spread)}, hourly: 0.32, source: pricing.FromAWS},
		"within the base":      {group: awsapi.Group{Mixed: policy(0, 2, spread)}, hourly: 1, source: pricing.FromAWS},
		"tag":                  {group: awsapi.Group{Tags: map[string]string{" ASG-provider/Hourly-Price": " $0.5 "}}, hourly: 0.5, source: pricing.FromTag},
		"unreadable tag":       {group: awsapi.Group{Tags: map[string]string{pricing.Tag: "NaN"}}, hourly: 1, source: pricing.FromAWS},
		"no permission":        {denied: "pricing:GetProducts", hourly: 0.098, source: pricing.Estimate},
		"no endpoint":          {region: "us-gov-west-1", hourly: 0.098, source: pricing.Estimate},
		"no Spot permission":   {template: awsapi.LaunchTemplate{Market: awsapi.Spot}, denied: "ec2:DescribeSpotPriceHistory", hourly: 0.4, source: pricing.Estimate},
		"unlisted GPU type":    {template: awsapi.LaunchTemplate{InstanceType: "g4dn.xlarge"}, hourly: 0.896, source: pricing.Estimate},
		"no template": {
			group: awsapi.Group{Desired: 1}, template: awsapi.LaunchTemplate{InstanceType: "m5.4xlarge"},
			denied: "ec2:DescribeLaunchTemplateVersions", hourly: 0.784, source: pricing.Estimate,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				sim := awssim.New()
				sim.SetPrice("m5.large", awssim.Price{OnDemand: 1, Spot: map[string]float64{"us-east-1a": 0.2, "us-east-1b": 0.4}})
				sim.SetPrice("m5a.large", awssim.Price{OnDemand: 0.8, Spot: map[string]float64{"us-east-1a": 0.1}})
				simtest.Add(sim, awssim.Group{Group: c.group}, c.template)
				if c.denied != "" {
					simtest.Fail(sim, c.denied, simtest.Denied())
				}
				if c.region == "" {
					c.region = awssim.Region
				}
				expect(t, load(t, sim, c.region).Group(sim.Group("g"), ""), c.hourly, c.source)
			})
		})
	}
}

func TestRunningInstancesArePricedByTheirOwnTypeAndZone(t *testing.T) {
	instances := []awsapi.Instance{
		{Type: "m5.large", Zone: "us-east-1b"}, {Type: "m5a.large", Zone: "us-east-1a"}, {Type: "m5.large", Zone: "us-east-1a", State: "Terminating:Wait"},
	}
	for name, c := range map[string]struct {
		percent, base     int
		tags              map[string]string
		hourly, estimated float64
		denied            string
	}{
		"Spot":           {hourly: 0.5},
		"no Spot prices": {denied: "ec2:DescribeSpotPriceHistory", hourly: 0.72, estimated: 1},
		"on demand":      {percent: 100, hourly: 1.8},
		"a base":         {base: 1, hourly: 1.15, estimated: 1},
		"tag":            {tags: map[string]string{pricing.Tag: "3"}, hourly: 6},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				sim, mixed := awssim.New(), simtest.Mixed("m5.large") // It no longer launches m5a.large.
				sim.SetPrice("m5.large", awssim.Price{OnDemand: 1, Spot: map[string]float64{"us-east-1a": 0.2, "us-east-1b": 0.4}})
				sim.SetPrice("m5a.large", awssim.Price{OnDemand: 0.8, Spot: map[string]float64{"us-east-1a": 0.1}})
				mixed.OnDemandPercent, mixed.OnDemandBase = c.percent, c.base
				simtest.Add(sim, awssim.Group{Group: awsapi.Group{Desired: 2, Zones: simtest.Zones(), Mixed: mixed, Instances: instances, Tags: c.tags}}, awsapi.LaunchTemplate{})
				if c.denied != "" {
					simtest.Fail(sim, c.denied, simtest.Denied())
				}
				registry := prometheus.NewRegistry()
				registry.MustRegister(load(t, sim, awssim.Region).Collector(func() []*nodegroup.NodeGroup { return []*nodegroup.NodeGroup{{ID: "g", Group: sim.Group("g")}} },
					func() map[string]int { return map[string]int{"g": 1} }))
				families, err := registry.Gather()
				if err != nil {
					t.Fatal(err)
				}
				const onDemand = 1.8
				for i, want := range []float64{c.hourly / 2, c.hourly, onDemand, c.estimated} {
					expect(t, pricing.Price{Hourly: families[i].GetMetric()[0].GetGauge().GetValue()}, want, "")
				}
			})
		})
	}
}

func TestPricesAreListedOnceAndOutliveAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := awssim.New()
		var types []string
		for i := range 30 {
			name := fmt.Sprintf("x%d.large", i)
			sim.AddInstanceType(awsapi.InstanceType{Name: name, VCPUs: 2, MemoryMiB: 4096})
			sim.SetPrice(name, awssim.Price{OnDemand: 3})
			types = append(types, name)
		}
		simtest.Add(sim, awssim.Group{Group: awsapi.Group{Mixed: simtest.Mixed(types...)}}, awsapi.LaunchTemplate{})
		book := load(t, sim, awssim.Region)
		time.Sleep(time.Hour)
		book.Update(t.Context(), sim.Groups())
		if calls := sim.Calls()["pricing:GetProducts"]; calls != 1 {
			t.Errorf("%d calls", calls)
		}
		simtest.Fail(sim, "", awssim.Unavailable())
		time.Sleep(48 * time.Hour)
		book.Update(t.Context(), sim.Groups())
		expect(t, book.Group(sim.Group("g"), ""), 3, pricing.FromAWS)
	})
}
