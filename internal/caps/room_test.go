package caps_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

const (
	readSubnets      = "ec2:DescribeSubnets"
	readReservations = "ec2:DescribeCapacityReservations"
	readShifts       = "arc-zonal-shift:GetManagedResource"
	shiftedAway      = "zonal shift away from us-east-1a"
)

// account has one group, g, with two nodes and room for more.
type account struct {
	group
	subnet      awsapi.Subnet
	reservation awsapi.Reservation
	shifts      []awssim.ZonalShift
}

func newAccount() *account {
	a := &account{
		subnet:      awsapi.Subnet{ID: "subnet-a", Zone: zoneA, FreeAddresses: 1},
		reservation: awsapi.Reservation{ID: "cr-1", InstanceType: "m5.large", Zone: zoneA, State: "active", Total: 10, Available: 3},
	}
	a.Desired, a.Subnets = 2, []string{"subnet-a"}
	return a
}

func (a *account) fillSubnet() { a.subnet.FreeAddresses = 0 }
func (a *account) reserve()    { a.template.Reservation.IDs = []string{"cr-1"} }
func (a *account) shift() {
	a.shifts = []awssim.ZonalShift{{ZoneID: zoneAID, End: time.Now().Add(time.Hour)}}
}

func (a *account) block(endsIn time.Duration) {
	a.reserve()
	a.template.Market, a.reservation.Block, a.reservation.End = awsapi.CapacityBlock, true, time.Now().Add(endsIn)
}

func (a *account) start(w world) {
	w.Sim.AddSubnet(a.subnet)
	w.Sim.AddSubnet(awsapi.Subnet{ID: "subnet-b", Zone: zoneB, FreeAddresses: 100})
	w.Sim.AddReservation(a.reservation)
	w.Sim.SetZonalShifts("ours", a.shifts...)
	w.add("g", a.group)
	w.Start()
}

func TestWhatAWSSaysAboutRoom(t *testing.T) {
	const only = awsapi.ReservationsOnly
	for name, c := range map[string]struct {
		change  func(*account)
		maximum int32
		because string
	}{
		"one address is free":  {func(*account) {}, uncapped, ""},
		"no address is free":   {(*account).fillSubnet, 2, "no address is free in subnet-a"},
		"another subnet":       {func(a *account) { a.fillSubnet(); a.Subnets = []string{"subnet-a", "subnet-b"} }, uncapped, ""},
		"an unknown subnet":    {func(a *account) { a.fillSubnet(); a.Subnets = []string{"subnet-a", "subnet-new"} }, uncapped, ""},
		"an IPv6 subnet":       {func(a *account) { a.fillSubnet(); a.subnet.IPv6Only = true }, uncapped, ""},
		"zero or max":          {func(a *account) { a.fillSubnet(); a.reserve(); a.shift(); a.Tags = tags{zeroOrMaxTag: "true"} }, uncapped, ""},
		"a warm pool":          {func(a *account) { a.fillSubnet(); a.reserve(); a.WarmPool = true }, uncapped, ""},
		"some is reserved":     {(*account).reserve, 5, "cr-1 had 3 of 10 left"},
		"enough is reserved":   {func(a *account) { a.reserve(); a.reservation.Available = 18 }, uncapped, ""},
		"a full reservation":   {func(a *account) { a.reserve(); a.reservation.Available = 0 }, 2, "cr-1 is full"},
		"a cancelled one":      {func(a *account) { a.reserve(); a.reservation.State = "cancelled" }, 2, "cr-1 is cancelled"},
		"one that is gone":     {func(a *account) { a.reserve(); a.reservation.ID = "cr-2" }, 2, "cr-1 does not exist"},
		"one for another zone": {func(a *account) { a.reserve(); a.reservation.Zone = zoneB }, 2, "none is for its types and zones"},
		"one that ends soon":   {func(a *account) { a.reserve(); a.reservation.End = time.Now().Add(5 * time.Minute) }, 5, "3 of 10 left"},
		"any open one":         {func(a *account) { a.Reservation.Preference = only }, 5, "cr-1 had 3 of 10 left"},
		"a reservation first":  {func(a *account) { a.reserve(); a.Reservation.Preference = awsapi.ReservationsFirst }, uncapped, ""},
		"a resource group": {func(a *account) {
			a.template.Reservation.ResourceGroups = []string{"arn:aws:resource-groups:::group/r"}
		}, uncapped, ""},
		"an interruptible one, named by the group": {func(a *account) {
			a.template.Market = awsapi.Interruptible
			a.Reservation.IDs = []string{"cr-1"}
		}, 5, "cr-1 had 3 of 10 left"},
		"Spot beside them":       {func(a *account) { a.Reservation.Preference, a.Mixed = only, simtest.Spot("m5.large") }, uncapped, ""},
		"a running block":        {func(a *account) { a.block(41 * time.Minute) }, 5, "3 of 10 left"},
		"a block about to end":   {func(a *account) { a.block(39 * time.Minute) }, 2, "cr-1 ends at 2000-01-01T00:39:00Z"},
		"a shift":                {(*account).shift, 2, "until 2000-01-01T01:00:00Z because the cluster has a " + shiftedAway},
		"an autoshift":           {func(a *account) { a.shifts = []awssim.ZonalShift{{ZoneID: zoneAID}} }, 2, shiftedAway},
		"a shift of another":     {func(a *account) { a.shift(); a.Zones = []string{zoneB} }, uncapped, ""},
		"a shift of one of two":  {func(a *account) { a.shift(); a.Zones = []string{zoneA, zoneB} }, uncapped, ""},
		"a shift not applied":    {func(a *account) { a.shift(); a.shifts[0].Outranked = true }, uncapped, ""},
		"a shift that has ended": {func(a *account) { a.shift(); a.shifts[0].End = time.Now().Add(-time.Second) }, uncapped, ""},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				a := newAccount()
				c.change(a)
				a.start(w)
				w.offers("g", c.maximum, c.because)
			})
		})
	}
}

func TestEachMissingPermissionCostsOnlyItsCap(t *testing.T) {
	for action, lost := range map[string]string{
		readSubnets: "subnet-full", readReservations: "reservation", readShifts: "zonal-shift", "ec2:DescribeAvailabilityZones": "zonal-shift",
	} {
		t.Run(action, func(t *testing.T) {
			inWorld(t, func(w world) {
				a := newAccount()
				a.fillSubnet()
				a.reserve()
				a.shift()
				w.deny(action)
				a.start(w)
				w.Loop(4 * time.Minute)
				for _, reason := range []string{"subnet-full", "reservation", "zonal-shift"} {
					_, series := w.Metric("group_cap_remaining_seconds", reason)
					servertest.Equal(w.World, reason+" caps the group", series == 1, reason != lost)
				}
				servertest.Equal(w.World, "log lines that name the action", w.Logged(action), 1)
				if calls := w.Sim.Calls()[action]; calls > 2 {
					w.Errorf("%d denied calls in four minutes", calls)
				}
			})
		})
	}
}

func TestACapGoesWhileItsSourceCannotBeRead(t *testing.T) {
	for action, spoil := range map[string]func(*account){readSubnets: (*account).fillSubnet, readReservations: (*account).reserve, readShifts: (*account).shift} {
		t.Run(action, func(t *testing.T) {
			inWorld(t, func(w world) {
				a := newAccount()
				a.reservation.Available = 0
				spoil(a)
				a.start(w)
				w.Loop(10 * time.Minute)
				w.offers("g", 2, "capped until")
				simtest.Fail(w.Sim, action, awssim.Unavailable())
				w.Loop(110 * time.Second)
				w.offers("g", uncapped, "")
				w.Loop(10 * time.Minute)
				simtest.Fail(w.Sim, action, nil)
				w.Loop(110 * time.Second)
				w.offers("g", 2, "capped until")
				servertest.Equal(w.World, "log lines", [3]int{w.Logged("capped group"), w.Logged("cannot read"), w.Logged("cap ended")}, [3]int{2, 1, 1})
			})
		})
	}
}

func TestAReservationIsOfferedOnce(t *testing.T) {
	inWorld(t, func(w world) {
		a := newAccount()
		a.reserve()
		a.start(w)
		w.OK(w.Increase("g", 2))
		w.offers("g", 5, "cr-1")
		time.Sleep(10 * time.Second)
		a.reservation.Available -= 2
		w.Sim.AddReservation(a.reservation)
		for range 12 {
			w.offers("g", 5, "cr-1")
			time.Sleep(10 * time.Second)
		}
		w.offers("g", 5, "had 1 of 10 left")
	})
}

func TestABlockIsOfferedFromItsStart(t *testing.T) {
	inWorld(t, func(w world) {
		a := newAccount()
		a.block(24 * time.Hour)
		a.Desired, a.reservation.State, a.reservation.Available, a.reservation.Start = 0, "scheduled", 0, time.Now().Add(10*time.Minute)
		a.start(w)
		w.offers("g", 0, "cr-1 starts at 2000-01-01T00:10:00Z")
		w.Loop(9*time.Minute + 50*time.Second)
		w.offers("g", 0, "capped until 2000-01-01T00:10:00Z")
		a.reservation.State, a.reservation.Available = "active", 10
		time.Sleep(10 * time.Second)
		w.Sim.AddReservation(a.reservation)
		w.offers("g", 10, "cr-1")
	})
}

func TestReservedCapacityIsAlmostFree(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*account)
		hourly float64
	}{
		"on-demand":             {func(*account) {}, 0.1},
		"only reserved":         {(*account).reserve, 0.0001},
		"reserved, or else not": {func(a *account) { a.reserve(); a.Reservation.Preference = awsapi.ReservationsFirst }, 0.1},
		"tagged":                {func(a *account) { a.reserve(); a.Tags = tags{"asg-provider/hourly-price": "2"} }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				a := newAccount()
				c.change(a)
				w.Sim.SetPrice("m5.large", awssim.Price{OnDemand: 0.1})
				a.start(w)
				reply, err := w.PricingNodePrice(w.Context(), &pb.PricingNodePriceRequest{Node: &pb.ExternalGrpcNode{Name: "template-node-for-g-1"}})
				if w.OK(err); math.Abs(reply.GetPrice()-c.hourly) > 1e-9 {
					w.Errorf("got %v, want %v", reply.GetPrice(), c.hourly)
				}
			})
		})
	}
}

func TestSynchronousLaunchesAvoidAShiftedZone(t *testing.T) {
	for _, zeroOrMax := range []string{"false", "true"} {
		t.Run("zeroOrMax="+zeroOrMax, func(t *testing.T) {
			inWorld(t, func(w world) {
				a := newAccount()
				a.shift()
				a.Desired, a.Zones, a.Tags = 0, simtest.Zones(), tags{nodegroup.SynchronousLaunchTag: "true", zeroOrMaxTag: zeroOrMax}
				a.Suspended = []string{awsapi.ProcessAZRebalance}
				a.start(w)
				grow := func(delta int32, want map[string]int) {
					w.OK(w.Increase("g", delta))
					w.Loop(time.Minute)
					got := map[string]int{}
					for _, instance := range w.Sim.Group("g").Instances {
						got[instance.Zone]++
					}
					servertest.Equal(w.World, "instances by zone", got, want)
				}
				w.offers("g", uncapped, "")
				grow(6, map[string]int{zoneB: 3, zoneC: 3})
				w.Sim.SetZonalShifts("ours")
				w.Loop(time.Minute)
				grow(3, map[string]int{zoneA: 3, zoneB: 3, zoneC: 3})
			})
		})
	}
}

func TestASplitGroupIsCappedByZone(t *testing.T) {
	for because, spoil := range map[string]func(*account){shiftedAway: (*account).shift, "subnet-a": (*account).fillSubnet} {
		t.Run(because, func(t *testing.T) {
			inWorld(t, func(w world) {
				a := newAccount()
				spoil(a)
				a.Desired, a.Zones, a.Subnets = 0, []string{zoneA, zoneB}, []string{"subnet-a", "subnet-b"}
				a.Suspended, a.Tags = []string{awsapi.ProcessAZRebalance}, tags{nodegroup.SplitZonesTag: "true"}
				a.start(w)
				w.offers("g:"+zoneA, 0, because)
				w.offers("g:"+zoneB, uncapped, "")
			})
		})
	}
}

func TestAnHourAtRestReadsOnlyWhatSomeGroupNeeds(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*account)
		cluster string
		want    [3]int
	}{
		"nothing":          {func(a *account) { a.Subnets, a.Zones = nil, simtest.Zones() }, "ours", [3]int{0, 0, 0}},
		"no known cluster": {func(*account) {}, "", [3]int{36, 0, 0}},
		"zonal shift off":  {func(*account) {}, "plain", [3]int{36, 0, 12}},
		"everything":       {(*account).reserve, "ours", [3]int{36, 48, 72}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				a := newAccount()
				c.change(a)
				for i := range 10 {
					w.add(fmt.Sprint("more-", i), a.group)
				}
				w.Cluster = c.cluster
				a.start(w)
				w.Loop(time.Hour - time.Second)
				calls := w.Sim.Calls()
				servertest.Equal(w.World, "reads of subnets, reservations and shifts", [3]int{calls[readSubnets], calls[readReservations], calls[readShifts]}, c.want)
			})
		})
	}
}
