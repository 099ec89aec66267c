package scale

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// endMemory can be long, because an instance that has ended never comes back.
const endMemory = 10 * time.Minute

// roster is a group's instances, corrected for reads that are too old to show
// that one has arrived or is ending.
type roster struct {
	// listed is shared with readers, so it is replaced and never changed.
	listed []awsapi.Instance
	// since is the time of the first read, any of whose instances may have just arrived.
	since time.Time
	// These map ids to when we learnt that an instance had arrived, was ending, or
	// had died while pending or left the group.
	arrived, ending, died map[string]time.Time
}

func newRoster() roster {
	return roster{arrived: map[string]time.Time{}, ending: map[string]time.Time{}, died: map[string]time.Time{}}
}

func (r *roster) observe(read *awsapi.Group, began, now time.Time) {
	forget(r.arrived, began.Add(-MaxReadLag))
	forget(r.ending, began.Add(-endMemory))
	forget(r.died, began.Add(-endMemory))
	// A termination may wait for as long as Terminate is suspended.
	waits := read.Suspends(awsapi.ProcessTerminate)
	for _, instance := range read.Instances {
		if _, asked := r.ending[instance.ID]; asked && waits || strings.HasPrefix(instance.State, "Terminat") {
			r.ending[instance.ID] = now
		}
	}
	var unseen []awsapi.Instance
	if !slices.Equal(r.listed, read.Instances) {
		known := byID(r.listed)
		for _, instance := range read.Instances {
			if _, found := known[instance.ID]; !found {
				r.arrived[instance.ID] = now
			}
			delete(known, instance.ID)
		}
		for _, instance := range r.listed {
			_, missing := known[instance.ID]
			if _, young := r.arrived[instance.ID]; missing && (young || began.Sub(r.since) <= MaxReadLag) && capacity.Fills(instance) {
				unseen = append(unseen, instance)
			} else if missing {
				r.died[instance.ID] = now
			}
		}
	}
	r.listed = append(slices.Clip(read.Instances), unseen...)
	r.markEnds()
}

// add lists instances that were launched at the given time, unless a read has.
func (r *roster) add(instances []awsapi.Instance, at time.Time) {
	known := byID(r.listed)
	r.listed = slices.Clip(r.listed)
	for _, instance := range instances {
		if _, found := known[instance.ID]; !found && !r.hasEnded(instance) {
			r.listed, r.arrived[instance.ID] = append(r.listed, instance), at
		}
	}
}

// end notes that we have ended the instances.
func (r *roster) end(ids []string, now time.Time) {
	for _, id := range ids {
		r.ending[id] = now
	}
	r.markEnds()
}

// markEnds shows the instances that we know to be ending as such.
func (r *roster) markEnds() {
	if !slices.ContainsFunc(r.listed, r.endIsHidden) {
		return
	}
	r.listed = slices.Clone(r.listed)
	for i, instance := range r.listed {
		if r.endIsHidden(instance) {
			r.listed[i].State = capacity.StateTerminating
		}
	}
}

func (r *roster) endIsHidden(instance awsapi.Instance) bool {
	return r.hasEnded(instance) && capacity.PhaseOf(instance.State) != capacity.Leaving
}

// hasEnded lets a read that shows an instance in service overrule its activity.
func (r *roster) hasEnded(instance awsapi.Instance) bool {
	_, ending := r.ending[instance.ID]
	_, died := r.died[instance.ID]
	return ending || died && capacity.PhaseOf(instance.State) == capacity.Starting
}

func forget(times map[string]time.Time, before time.Time) {
	maps.DeleteFunc(times, func(_ string, at time.Time) bool { return at.Before(before) })
}

func byID(instances []awsapi.Instance) map[string]awsapi.Instance {
	index := make(map[string]awsapi.Instance, len(instances))
	for _, instance := range instances {
		index[instance.ID] = instance
	}
	return index
}
