package server_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/inspect"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

func statusShows(w *servertest.World, patterns ...string) {
	w.Helper()
	var text strings.Builder
	inspect.StatusOf(w.Provider).WriteText(&text)
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text.String()) {
			w.Errorf("no %s in:\n%s", pattern, &text)
		}
	}
}

func TestStatusFollowsAFailedScaleUp(t *testing.T) {
	servertest.Run(t, func(w *servertest.World) {
		w.Add(awsapi.Group{Name: "g", Desired: 2, Max: 5})
		w.Latency(100 * time.Millisecond)
		w.Start()
		w.Loop(2 * time.Minute)
		w.Sim.Edit("g", func(g *awssim.Group) { g.FailWith = awssim.NoSpotCapacity })
		w.OK(w.Increase("g", 3))
		w.Loop(30 * time.Second)
		statusShows(w, `\ng +0 +5 \(reached\) +5 +3 +2 +0 +0.19 +- +- +capacity, \d+s ago\n`, `Note: g: last failure: .*no Spot capacity`,
			`g +bufconn +provider +increase, delta=3 +ok\n.* g +provider +AWS +set desired capacity to 5 +ok\n`)

		w.OK(w.Delete("g", w.Slots()...))
		w.Loop(20 * time.Second)
		statusShows(w, `\ng +0 +.* 2 +0 .*capacity`, `Note: g: fence: up, 19s`, `(?s)delete, nodes=3 +ok.*suspend Terminate +ok.*set desired capacity to 2 +ok`)
		w.Loop(2 * time.Minute)
		statusShows(w, `resume Terminate +ok`)
		servertest.Equal(w, "the fence", inspect.StatusOf(w.Provider).Groups[0].Fence, nil)

		simtest.Fail(w.Sim, "autoscaling:SetDesiredCapacity", simtest.Denied())
		if w.Increase("g", 1) == nil {
			w.Fatal("the increase was not denied")
		}
		statusShows(w, `increase, delta=1 +.*AccessDenied.*\n.*set desired capacity to 3 +.*AccessDenied`)
	})
}

func TestStatusSaysWhyAGroupIsCapped(t *testing.T) {
	servertest.Run(t, func(w *servertest.World) {
		w.Config.Mode.Synchronous = true
		w.AddLive(awssim.Group{Group: awsapi.Group{Name: "g", Max: 5}})
		w.Start()
		w.Loop(2 * time.Minute)
		statusShows(w, `\ng +0 +5 +0 `)
		w.Sim.Edit("g", func(g *awssim.Group) { g.FailWith, g.Stock = awssim.NoZoneCapacity, 1 })
		w.OK(w.Increase("g", 3))
		w.Loop(10 * time.Second)
		statusShows(w, `\ng +0 +\d \(capped\) `, `Note: g: capped for another \d\w+, because \w+`)
	})
}

func TestAnInstanceWithNoNodeIsReported(t *testing.T) {
	servertest.Run(t, func(w *servertest.World) {
		w.Add(awsapi.Group{Name: "g", Desired: 2})
		w.Start()
		standby := w.Replica()
		standby.Start()
		nodes := w.Instances("g")
		loops := func(d time.Duration, registered ...*pb.Instance) {
			for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Second) {
				w.OK(w.BeginLoop())
				for _, node := range registered {
					w.GroupOf(node.GetId())
				}
			}
		}
		expect := func(replica *servertest.World, when string, shown int, overdue float64) {
			w.Helper()
			counted, _ := replica.Metric("group_instances_without_node", "g")
			servertest.Equal(w, when+": in the status", len(inspect.StatusOf(replica.Provider).Groups[0].WithoutNode), shown)
			servertest.Equal(w, when+": in the metric", counted, overdue)
		}
		loops(10*time.Minute, nodes...)
		w.OK(w.BeginLoop())
		expect(w, "as a loop begins", 0, 0)

		w.OK(w.Increase("g", 1))
		loops(2*time.Minute, nodes...)
		expect(w, "while it may be booting", 1, 0)
		loops(5*time.Minute, nodes...)
		expect(w, "after seven minutes", 1, 1)
		expect(standby, "on a spare replica", 0, 0)
		statusShows(w, `\ng +0 +20 +3 +0 +1 `, `Note: g: in service with no Node: i-\w+ \(6m\d*s?\)\n`)

		loops(10*time.Second, w.Instances("g")...)
		expect(w, "once it has joined", 0, 0)
		loops(6*time.Minute, nodes[0])
		expect(w, "after two Nodes are deleted", 2, 2)
		w.OK(w.Conn.Close())
		time.Sleep(time.Second)
		expect(w, "after the autoscaler has gone", 0, 0)
	})
}

func TestStatusGivesCostsAndMarksEstimates(t *testing.T) {
	servertest.Run(t, func(w *servertest.World) {
		w.Sim.SetPrice("m5.large", awssim.Price{OnDemand: 1, Spot: map[string]float64{"us-east-1a": 0.25}})
		w.Add(awsapi.Group{Name: "steady", Desired: 2})
		w.Add(awsapi.Group{Name: "spot", Desired: 4, Mixed: simtest.Spot("m5.large")})
		w.Start()
		w.Loop(time.Minute)
		statusShows(w, `Cost: +\$3.00 an hour, which saves \$3.00 \(50%\) against on-demand\n`, `\nspot .* 1.00 +3.00 `, `\nsteady .* 2.00 +- `)

		simtest.Fail(w.Sim, "ec2:DescribeSpotPriceHistory", simtest.Denied())
		w.Start()
		w.Loop(time.Minute)
		statusShows(w, `Cost: +~\$3.60 an hour.*~ marks an estimate`, `\nspot .* ~1.60 +~2.40 `, `\nsteady .* 2.00 +- `)
	})
}

func TestTheHistoryIsBounded(t *testing.T) {
	servertest.Run(t, func(w *servertest.World) {
		w.Start()
		for delta := range int32(500) {
			if _, err := w.NodeGroupIncreaseSize(w.Context(), &pb.NodeGroupIncreaseSizeRequest{Id: "\x1b[2J" + strings.Repeat("g", 5000), Delta: delta + 1}); err == nil {
				w.Fatal("an unknown group grew")
			}
		}
		writes := inspect.StatusOf(w.Provider).Writes
		if last := writes[len(writes)-1]; len(writes) != 200 || last.What != "increase, delta=500" || len(last.Group) > 320 {
			w.Errorf("%d writes, the last being %+v", len(writes), last)
		}
		statusShows(w, `^[^\x1b]*$`, `all 200 remembered writes`)
	})
}
