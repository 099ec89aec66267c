package awssim

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// LaunchEffect is what LaunchInstances does to desired capacity.
type LaunchEffect int

// The first is the likely one.
const (
	RaisesByLaunched LaunchEffect = iota
	RaisesByRequested
	RaisesNothing
)

// launchRecord is the stored answer to one idempotency token.
type launchRecord struct {
	request awsapi.LaunchRequest
	done    bool
	result  awsapi.LaunchResult
}

// Launch starts instances in one zone. It answers once they have landed.
func (a API) Launch(ctx context.Context, request awsapi.LaunchRequest) (awsapi.LaunchResult, error) {
	s := a.sim
	var record *launchRecord
	var wait time.Duration
	err := a.onGroup(ctx, "LaunchInstances", request.Group, func(g *group) error {
		if record = s.launches[request.Token]; record != nil {
			switch {
			case record.request != request:
				return &Error{http.StatusBadRequest, "IdempotentParameterMismatch", "The token was used with other parameters"}
			case !record.done && s.settings.LaunchAnswersEarly:
			case !record.done:
				return &Error{http.StatusInternalServerError, "IdempotentCallInProgress", "The token's first call is still running"}
			}
			return nil
		}
		if err := s.checkLaunch(g, request); err != nil {
			return err
		}
		record, wait = &launchRecord{request: request}, g.Timing.orRecorded().Launch
		s.noteCapacityRequest(g)
		s.launches[request.Token] = record
		s.later(g, wait, func() { s.launchNow(g, record) })
		return nil
	})
	if err != nil {
		return awsapi.LaunchResult{}, err
	}
	if s.currentSettings().LaunchAnswersEarly {
		wait = min(wait, time.Second)
	}
	if err := pause(ctx, wait); err != nil {
		return awsapi.LaunchResult{}, err
	}
	defer s.enter()()
	return record.result, nil
}

func (s *Sim) checkLaunch(g *group, request awsapi.LaunchRequest) error {
	mixesMarkets := g.Mixed != nil && g.Mixed.OnDemandPercent < 100 && (g.Mixed.OnDemandPercent > 0 || g.Mixed.OnDemandBase > 0)
	switch {
	case g.WarmPool || g.LaunchConfiguration != "" || mixesMarkets:
		return &Error{http.StatusBadRequest, "UnsupportedOperation", "The group's configuration does not support LaunchInstances"}
	case !slices.Contains(g.Zones, request.Zone):
		return invalid("Availability Zone %s is not in the group's configuration", request.Zone)
	case request.Capacity < 1 || request.Capacity > awsapi.MaxLaunchBatch*g.weight():
		return invalid("RequestedCapacity must come to between 1 and %d instances", awsapi.MaxLaunchBatch)
	case g.Desired+request.Capacity > g.Max && !s.settings.LaunchIgnoresMax:
		return invalid("The requested capacity is above max value %d", g.Max)
	}
	return nil
}

func (s *Sim) launchNow(g *group, record *launchRecord) {
	request, launched := record.request, 0
	for ; launched < request.Capacity; launched += g.weight() {
		if denied := s.settings.LaunchLacks; denied != "" {
			record.result.Errors = []string{"UnauthorizedOperation - You are not authorized to perform: " + denied}
			break
		}
		if g.lacksCapacity(request.Zone) {
			record.result.Errors = []string{"InsufficientInstanceCapacity - " + g.FailWith}
			break
		}
		record.result.Instances = append(record.result.Instances, s.launch(g, request.Zone))
	}
	switch {
	case s.settings.LaunchRaises == RaisesByLaunched:
		g.Desired += launched
	case s.settings.LaunchRaises == RaisesByRequested && launched > 0:
		g.Desired += request.Capacity
	}
	record.done = true
}
