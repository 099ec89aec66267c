package caps_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/caps"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
)

const (
	noSpot      = "failing has just found no spot capacity for m5.xlarge in us-east-1a"
	vcpuLimit   = "You have requested more vCPU capacity than your current vCPU limit of 32 allows for the instance bucket that the specified instance type belongs to."
	spotLimit   = "Could not launch Spot Instances. MaxSpotInstanceCountExceeded - Max spot instance count exceeded."
	namesOne    = "We currently do not have sufficient m5a.xlarge capacity in the Availability Zone you requested (us-east-1a)."
	priceTooLow = "Could not launch Spot Instances. SpotMaxPriceTooLow - Your Spot request price of 0.01 is lower than the minimum required."
)

// trio is a group that fails, its sibling g, and one that has nothing in common with them.
type trio struct{ failing, g, other group }

func spotTrio() *trio {
	s := &trio{}
	s.failing.Mixed, s.failing.FailWith = simtest.Spot("m5.xlarge", "m5a.xlarge"), awssim.NoSpotCapacity
	s.g.Mixed, s.other.template.InstanceType = simtest.Spot("m5.xlarge"), "g5.xlarge"
	return s
}

func (s *trio) onDemand(message, sibling string) {
	s.failing.Mixed, s.failing.FailWith, s.g.Mixed = simtest.Mixed("m5.xlarge", "m5a.xlarge"), message, simtest.Mixed(sibling)
}

func (s *trio) start(w world) {
	w.add("failing", s.failing)
	w.add("g", s.g)
	w.add("other", s.other)
	w.Start()
}

func TestWhatAFailureSaysAboutASibling(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*trio)
		because string
	}{
		"the same pool": {func(*trio) {}, noSpot},
		"Spot by launch template": {func(s *trio) {
			s.g.Mixed, s.g.template = nil, awsapi.LaunchTemplate{InstanceType: "m5.xlarge", Market: awsapi.Spot}
		}, noSpot},
		"every zone has failed":      {func(s *trio) { s.failing.Zones, s.g.Zones = simtest.Zones(), []string{zoneA, zoneC} }, noSpot},
		"a further type":             {func(s *trio) { s.g.Mixed = simtest.Spot("m5.xlarge", "m6i.xlarge") }, ""},
		"a further zone":             {func(s *trio) { s.g.Zones = []string{zoneA, zoneB} }, ""},
		"a further market":           {func(s *trio) { s.g.Mixed.OnDemandPercent = 50 }, ""},
		"on-demand":                  {func(s *trio) { s.g.Mixed = simtest.Mixed("m5.xlarge") }, ""},
		"a mixed group lacks Spot":   {func(s *trio) { s.failing.Mixed.OnDemandPercent = 50 }, noSpot},
		"a mixed group does not say": {func(s *trio) { s.failing.Mixed.OnDemandPercent, s.failing.FailWith = 50, awssim.NoZoneCapacity }, ""},
		"a fault of configuration":   {func(s *trio) { s.failing.FailWith = awssim.MissingImage }, ""},
		"its own price limit":        {func(s *trio) { s.failing.FailWith = priceTooLow }, ""},
		"its own placement group":    {func(s *trio) { s.failing.Placed = true }, ""},
		"dedicated hardware":         {func(s *trio) { s.g.template.Placed = true }, ""},
		"zero or max":                {func(s *trio) { s.g.Tags = tags{zeroOrMaxTag: "true"} }, ""},
		"the type that is named":     {func(s *trio) { s.onDemand(namesOne, "m5a.xlarge") }, "no on-demand capacity for m5a.xlarge"},
		"a type that is not named":   {func(s *trio) { s.onDemand(namesOne, "m5.xlarge") }, ""},
		"a warm pool":                {func(s *trio) { s.onDemand(namesOne, "m5a.xlarge"); s.g.WarmPool = true }, ""},
		"a reservation comes first": {func(s *trio) {
			s.onDemand(namesOne, "m5a.xlarge")
			s.g.Reservation.Preference = awsapi.ReservationsFirst
		}, ""},
		"a reservation was full": {func(s *trio) {
			s.onDemand(namesOne, "m5a.xlarge")
			s.failing.Reservation.Preference = awsapi.ReservationsOnly
		}, ""},

		"quota, the same size elsewhere": {func(s *trio) { s.onDemand(vcpuLimit, "c5.xlarge"); s.g.Zones = []string{zoneB} }, "quota L-1216C47A has just refused m5.xlarge to failing"},
		"quota, a larger type":           {func(s *trio) { s.onDemand(vcpuLimit, "m5.4xlarge") }, "quota L-1216C47A"},
		"quota, a smaller type":          {func(s *trio) { s.onDemand(vcpuLimit, "m5.large") }, ""},
		"quota, another family's":        {func(s *trio) { s.onDemand(vcpuLimit, "g4dn.12xlarge") }, ""},
		"quota, the other market's":      {func(s *trio) { s.onDemand(vcpuLimit, "m5.xlarge"); s.g.Mixed.OnDemandPercent = 0 }, ""},
		"quota, of Spot":                 {func(s *trio) { s.failing.FailWith = spotLimit }, "spot vCPU quota L-34B43A08"},
		"quota, of volumes":              {func(s *trio) { s.onDemand("VolumeLimitExceeded", "m5.xlarge") }, ""},
		"quota, one of two": {func(s *trio) {
			s.onDemand(vcpuLimit, "m5.xlarge")
			s.failing.Mixed = simtest.Mixed("m5.xlarge", "g5.xlarge")
		}, ""},

		"the only other group is full":      {func(s *trio) { s.other.Max, s.other.Desired = 1, 1 }, ""},
		"the only other group is capped":    {func(s *trio) { s.other.Reservation.Preference = awsapi.ReservationsOnly }, ""},
		"the only other group is a sibling": {func(s *trio) { s.other.Mixed = simtest.Spot("m5a.xlarge") }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				s, want := spotTrio(), int32(0)
				c.change(s)
				s.start(w)
				w.offers("g", uncapped, "")
				if w.fail("failing"); c.because == "" {
					want = uncapped
				}
				w.offers("g", want, c.because)
			})
		})
	}
}

func TestASiblingsCapIsExplainedAndEnds(t *testing.T) {
	for _, synchronous := range []bool{false, true} {
		t.Run(fmt.Sprint("synchronous=", synchronous), func(t *testing.T) {
			inWorld(t, func(w world) {
				s := spotTrio()
				s.g.Min, s.g.Desired, w.Config.Mode.Synchronous = 1, 3, synchronous
				s.start(w)
				w.fail("failing")
				w.offers("g", 3, noSpot)
				w.offers("failing", uncapped, "")
				if left, _ := w.Metric("group_cap_remaining_seconds", caps.SiblingCapacity); left < 175 || left > 180 {
					w.Errorf("the metric has %v s left", left)
				}

				w.Loop(170 * time.Second)
				w.offers("g", 3, noSpot)
				time.Sleep(10 * time.Second)
				servertest.Equal(w.World, "limits after three minutes, with no new loop", w.Limits()["g"], [2]int32{1, uncapped})
				w.offers("g", uncapped, "")
				servertest.Equal(w.World, "log lines", [2]int{w.Logged("capped group"), w.Logged("cap ended")}, [2]int{1, 1})
			})
		})
	}
}

func TestAnIncreasePastACapIsTriedAndItsSuccessEndsTheCap(t *testing.T) {
	inWorld(t, func(w world) {
		spotTrio().start(w)
		w.fail("failing")
		w.offers("g", 0, noSpot)
		w.OK(w.Increase("g", 2))
		w.Loop(20 * time.Second)
		w.Sized(2, 2)
		w.offers("g", uncapped, "")
	})
}

func TestAPartialLaunchDoesNotCapAZeroOrMaxGroup(t *testing.T) {
	inWorld(t, func(w world) {
		var g group
		g.FailWith, g.Stock, w.Config.Mode.Synchronous = awssim.NoZoneCapacity, 2, true
		w.add("plain", g)
		g.Tags = tags{zeroOrMaxTag: "true"}
		w.add("g", g)
		w.Start()
		w.OK(w.Increase("plain", uncapped))
		w.OK(w.Increase("g", uncapped))
		w.Loop(10 * time.Second)
		w.offers("plain", 2, "only partly filled")
		w.offers("g", uncapped, "")
	})
}

func TestACapGoesWhenTheLastAlternativeFails(t *testing.T) {
	inWorld(t, func(w world) {
		s := spotTrio()
		s.other.FailWith = awssim.MissingImage
		s.start(w)
		w.fail("failing")
		w.offers("g", 0, noSpot)
		w.fail("other")
		w.offers("g", uncapped, "")
	})
}

func TestACapGoesWhenTheFailingGroupLaunchesAgain(t *testing.T) {
	inWorld(t, func(w world) {
		spotTrio().start(w)
		w.fail("failing")
		w.offers("g", 0, noSpot)
		w.Sim.Edit("failing", func(g *awssim.Group) { g.FailWith = "" })
		w.OK(w.Increase("failing", 1))
		w.Loop(80 * time.Second)
		w.offers("g", uncapped, "")
	})
}

func TestOnlyTheFailedZoneOfASplitGroupIsCapped(t *testing.T) {
	inWorld(t, func(w world) {
		s := spotTrio()
		s.g.Zones, s.g.Suspended, s.g.Tags = simtest.Zones(), []string{awsapi.ProcessAZRebalance}, tags{nodegroup.SplitZonesTag: "true"}
		s.start(w)
		w.fail("failing")
		w.offers("g:"+zoneA, 0, noSpot)
		w.offers("g:"+zoneB, uncapped, "")
	})
}

func TestNoSiblingIsCappedWithoutThePermissions(t *testing.T) {
	for _, action := range []string{"autoscaling:DescribeScalingActivities", "ec2:DescribeLaunchTemplateVersions"} {
		for _, message := range []string{awssim.NoSpotCapacity, spotLimit} {
			t.Run(action, func(t *testing.T) {
				inWorld(t, func(w world) {
					s := spotTrio()
					s.failing.FailWith, s.other.Desired = message, 1
					w.deny(action)
					s.start(w)
					w.OK(w.Increase("failing", 1))
					w.Loop(30 * time.Second)
					w.offers("g", uncapped, "")
				})
			})
		}
	}
}

func TestASiblingIsTriedWhileAGroupAtItsMinimumKeepsFailing(t *testing.T) {
	inWorld(t, func(w world) {
		s := spotTrio()
		s.onDemand(vcpuLimit, "m5.xlarge")
		s.failing.Min = 1
		s.failing.Desired = 1
		s.failing.Instances = []awsapi.Instance{}
		s.start(w)
		var cappedLoops int
		for start, lastOpen := time.Now(), time.Now(); time.Since(start) < time.Hour; time.Sleep(time.Minute) {
			if w.listed("g").GetMaxSize() == uncapped {
				lastOpen = time.Now()
				continue
			}
			cappedLoops++
			if time.Since(lastOpen) > 4*time.Minute {
				w.Fatalf("capped for %s on end", time.Since(lastOpen))
			}
		}
		if cappedLoops < 30 {
			w.Errorf("capped in only %d of 60 loops", cappedLoops)
		}
	})
}
