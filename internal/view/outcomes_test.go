package view_test

import (
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
)

// waitAfterIncrease is how long the loops that follow an increase spend in Refresh.
func waitAfterIncrease(w *servertest.World, id string) time.Duration {
	w.OK(w.Increase(id, 2))
	began := time.Now()
	for range 4 {
		loop := time.Now()
		if w.OK(w.BeginLoop()); time.Since(loop) > 4*time.Second {
			w.Errorf("a Refresh took %s of its 5 s", time.Since(loop))
		}
	}
	return time.Since(began).Round(500 * time.Millisecond)
}

func TestRefreshWaitsOnlyWhereFailureIsLikely(t *testing.T) {
	spot := awsapi.Group{Mixed: simtest.Spot("m5.large")}
	for name, c := range map[string]struct {
		group     awssim.Group
		market    awsapi.Market
		askedOnce string
		ago       time.Duration
		wait      time.Duration
		failed    bool
	}{
		"on-demand":                      {},
		"on-demand, after Spot failed":   {askedOnce: "spot"},
		"on-demand that failed lately":   {group: awssim.Group{FailWith: awssim.NoZoneCapacity}, askedOnce: "g", wait: 8 * time.Second, failed: true},
		"the first Spot request":         {group: awssim.Group{Group: spot}, wait: 8 * time.Second},
		"the first, by launch template":  {market: awsapi.Spot, wait: 8 * time.Second},
		"Spot, after Spot launched":      {group: awssim.Group{Group: spot}, askedOnce: "healthy"},
		"Spot, long after Spot failed":   {group: awssim.Group{Group: spot}, askedOnce: "spot", ago: time.Hour},
		"Spot that launches, after Spot": {group: awssim.Group{Group: spot}, askedOnce: "spot", wait: 8 * time.Second},
		"Spot that fails, after Spot":    {group: awssim.Group{Group: spot, FailWith: awssim.NoSpotCapacity}, askedOnce: "spot", wait: 8 * time.Second, failed: true},
		"Spot with no outcome":           {group: awssim.Group{Group: spot, Timing: awssim.Timing{Decision: time.Minute}}, askedOnce: "spot", wait: 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			servertest.Run(t, func(w *servertest.World) {
				simtest.Add(w.Sim, c.group, awsapi.LaunchTemplate{Market: c.market})
				w.AddLive(awssim.Group{Group: awsapi.Group{Name: "spot", Mixed: simtest.Spot("m5a.large")}, FailWith: awssim.NoSpotCapacity})
				w.Add(awsapi.Group{Name: "healthy", Mixed: simtest.Spot("m6i.large")})
				w.Start()
				if c.askedOnce != "" {
					w.OK(w.Increase(c.askedOnce, 1))
					time.Sleep(15 * time.Second)
					if _, slots := w.Members(c.askedOnce); len(slots) > 0 {
						w.OK(w.Delete(c.askedOnce, slots...))
					}
					time.Sleep(c.ago)
				}
				servertest.Equal(w, "wait", waitAfterIncrease(w, "g"), c.wait)
				slots := w.Slots()
				servertest.Equal(w, "the loop sees a failure", len(slots) > 0 && slots[0].GetStatus().GetErrorInfo() != nil, c.failed)
			})
		})
	}
}
