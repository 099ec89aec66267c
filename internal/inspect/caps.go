package inspect

import (
	"context"
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/failure"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/caps"
)

// capsWait is short because a private network may lack the zonal shift endpoint.
const capsWait = 5 * time.Second

// CapStatus is one reason for a lower maximum.
type CapStatus struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Until   time.Time `json:"until"`
}

func (c CapStatus) String() string { return nodegroup.Cap{Message: c.Message, Until: c.Until}.String() }

func capsOf(n *nodegroup.NodeGroup) (list []CapStatus) {
	for _, limit := range n.Caps {
		list = append(list, CapStatus{limit.Reason, limit.Message, limit.Until})
	}
	return list
}

// ApplyCaps gives the survey's node groups the caps that a server would.
func (s *Survey) ApplyCaps(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, capsWait)
	defer cancel()
	// As in the server, what cannot be read caps nothing.
	activities, _ := s.Cloud.Activities(ctx, "", time.Now().Add(-caps.Backoff))
	if slices.ContainsFunc(activities, awsapi.Activity.Failed) {
		// A survey of one group has not read what the others launch.
		<-s.Templates.Update(ctx, s.everyGroup)
	}
	s.applyCaps(ctx, activitiesByGroup(activities))
}

func (s *Survey) applyCaps(ctx context.Context, history map[string][]awsapi.Activity) {
	ctx, cancel := context.WithTimeout(ctx, capsWait)
	defer cancel()
	outcomes := map[string]failure.Outcomes{}
	for name, activities := range history {
		outcomes[name] = failure.Outcomes{}.With(failure.Launches{}.Observe(activities, time.Now())...)
	}
	s.Caps.UseHistory(outcomes)
	s.Caps.Update(ctx)
	for i, n := range s.NodeGroups {
		s.NodeGroups[i] = s.Caps.Capped(n)
	}
}
