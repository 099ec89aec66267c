package view_test

import (
	"strings"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/inspect"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/move/movetest"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// agree checks that the RPCs, the metrics and the status give every listed group the
// same minimum, maximum, target and open slots. It returns all that the status says of one.
func agree(w *servertest.World, id string) (status inspect.GroupStatus) {
	w.Helper()
	byRPC, byMetric, byStatus := map[string][4]int{}, map[string][4]int{}, map[string][4]int{}
	for id, limits := range w.Limits() {
		_, slots := w.Members(id)
		byRPC[id] = [4]int{int(limits[0]), int(limits[1]), w.Target(id), len(slots)}
	}
	for _, g := range inspect.StatusOf(w.Provider).Groups {
		if g.ID == id {
			status = g
		}
		if !g.Unlisted {
			byStatus[g.ID] = [4]int{g.Min, g.Max, g.Target, g.OpenSlots}
		}
		for i, name := range []string{"min_size", "max_size", "target_size", "shortfall"} {
			if value, series := w.Metric("group_"+name, g.ID); series > 0 {
				figures := byMetric[g.ID]
				figures[i] = int(value)
				byMetric[g.ID] = figures
			}
		}
	}
	servertest.Equal(w, "the metrics against the RPCs", byMetric, byRPC)
	servertest.Equal(w, "the status against the RPCs", byStatus, byRPC)
	return status
}

func says(g inspect.GroupStatus, words string) bool {
	return strings.Contains(strings.Join(g.Notes, "\n"), words)
}

func TestAllAgreeDuringACap(t *testing.T) {
	servertest.Run(t, func(w *servertest.World) {
		w.AddLive(awssim.Group{Group: awsapi.Group{Name: "dry", Mixed: simtest.Spot("m5.large")}, FailWith: awssim.NoSpotCapacity})
		w.Add(awsapi.Group{Desired: 2, Mixed: simtest.Spot("m5.large")})
		w.Add(awsapi.Group{Name: "on-demand"})
		w.Start()
		w.Loop(2 * time.Minute)
		w.OK(w.Increase("dry", 1))
		w.Loop(30 * time.Second)
		g := agree(w, "g")
		servertest.Equal(w, "the maximum, and its reasons", []int{g.Max, len(g.Caps)}, []int{2, 1})
		_, slots := w.Members("dry")
		w.OK(w.Delete("dry", slots...))
		w.Loop(10 * time.Minute)
		servertest.Equal(w, "the maximum afterwards", agree(w, "g").Max, 20)
	})
}

func TestAllAgreeDuringAMove(t *testing.T) {
	movetest.Run(t, func(c *movetest.Cluster) {
		c.AddGroup(awsapi.Group{Name: "od", Min: 1, Desired: 4, Tags: map[string]string{move.Tag: "^spot"}}, "m5.xlarge")
		c.AddGroup(awsapi.Group{Name: "spot", Mixed: simtest.Spot("m5.xlarge")}, "m5.xlarge", func(g *awssim.Group) { g.Timing.Launch = 30 * time.Second })
		c.Deploy(movetest.Workload{Replicas: 28})
		c.Start()
		var hidden, protected, offered bool
		c.RunUntil("the move", func() bool {
			spot := agree(c.World, "spot")
			hidden = hidden || says(spot, "its target leaves out 3") && spot.Target == 0 && c.Sizes("spot")[0] == 3
			protected = protected || says(spot, "kept from scale-down")
			offered = offered || says(agree(c.World, "od"), "may drain only")
			return c.Sizes("od")[0] == 1
		})
		servertest.Equal(c.World, "the status told of hidden slots, protected nodes and offers", []bool{hidden, protected, offered}, []bool{true, true, true})
	})
}

func TestAllAgreeDuringAnUnlisting(t *testing.T) {
	servertest.Run(t, func(w *servertest.World) {
		w.Add(awsapi.Group{})
		w.Add(awsapi.Group{Name: "other", Desired: 1})
		w.Start()
		w.OK(w.BeginLoop())
		w.Sim.Edit("g", func(g *awssim.Group) { g.Tags[templates.TagPrefix+"label/a"] = "b" })
		time.Sleep(time.Minute)
		for _, unlisted := range []bool{true, false} {
			w.OK(w.BeginLoop())
			g := agree(w, "g")
			servertest.Equal(w, "unlisted, and with a reason", []bool{g.Unlisted, says(g, "left out of one loop")}, []bool{unlisted, unlisted})
		}
	})
}
