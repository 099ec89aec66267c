package asg

import (
	"maps"
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// ReadLag is how far behind AWS's reads are assumed to be, at worst. AWS
	// promises nothing, and no write is conditional.
	ReadLag = 3 * time.Second
	// writeMemory is how long a write corrects reads that predate it.
	writeMemory = ReadLag + 2*time.Second
	// terminationMemory can be long: a terminated instance never comes back.
	terminationMemory = 10 * time.Minute
)

// write is one change that we made to a group.
type write struct {
	at time.Time
	// from and to are desired capacity.
	from, to   int
	terminated []string
	launched   []awsapi.Instance
}

// journal lets a group's recent writes correct reads that predate them.
type journal struct {
	writes     []write
	terminated map[string]time.Time
	// doubt is a write whose reply was lost. No other is made until a read shows
	// it or ReadLag has passed.
	doubt *write
	// presumed says that the last read predates a termination, so desired
	// capacity is our own sum. It is too low if AWS was already ending the
	// instance and so took nothing off.
	presumed bool
}

func (j *journal) record(w write) {
	j.writes = append(j.writes, w)
	for _, id := range w.terminated {
		if j.terminated == nil {
			j.terminated = map[string]time.Time{}
		}
		j.terminated[id] = w.at
	}
}

// open reports whether AWS's reads may still be behind our writes.
func (j *journal) open() bool { return len(j.writes) > 0 || j.doubt != nil }

// correct returns the read, or a copy with the writes that it lacks applied.
func (j *journal) correct(read *awsapi.Group, began time.Time) *awsapi.Group {
	if doubt := j.doubt; doubt != nil && doubt.shownBy(read) {
		doubt.at = time.Now()
		j.record(*doubt)
		j.doubt = nil
	} else if doubt != nil && began.Sub(doubt.at) > ReadLag {
		j.doubt = nil
	}
	j.writes = slices.DeleteFunc(j.writes, func(w write) bool { return began.Sub(w.at) > writeMemory })
	maps.DeleteFunc(j.terminated, func(_ string, at time.Time) bool { return began.Sub(at) > terminationMemory })

	j.presumed = slices.ContainsFunc(j.writes, func(w write) bool { return len(w.terminated) > 0 && w.missingFrom(read) })
	corrected := j.withInstances(read)
	for i, w := range j.writes {
		last := i == len(j.writes)-1
		if w.missingFrom(read) || !last && read.Desired == w.to {
			corrected.Desired = j.writes[len(j.writes)-1].to
			break
		}
	}
	return corrected
}

// withInstances copies the group, with our terminations and launches applied.
func (j *journal) withInstances(g *awsapi.Group) *awsapi.Group {
	changed := *g
	if len(j.writes)+len(j.terminated) == 0 {
		return &changed
	}
	changed.Instances = slices.Clone(g.Instances)
	listed := instancesByID(g)
	for _, w := range j.writes {
		for _, instance := range w.launched {
			if _, present := listed[instance.ID]; !present {
				changed.Instances = append(changed.Instances, instance)
			}
		}
	}
	for i, instance := range changed.Instances {
		if _, ended := j.terminated[instance.ID]; ended && phaseOf(instance.State) != Leaving {
			changed.Instances[i].State = stateTerminating
		}
	}
	return &changed
}

// shownBy reports whether the read shows all of the write.
func (w write) shownBy(read *awsapi.Group) bool {
	if len(w.terminated) == 0 {
		return read.Desired == w.to
	}
	// Absence proves nothing: the read may be older than the instance.
	listed := instancesByID(read)
	return !slices.ContainsFunc(w.terminated, func(id string) bool {
		instance, present := listed[id]
		return !present || fills(instance)
	})
}

// missingFrom reports whether the read looks older than the write.
func (w write) missingFrom(read *awsapi.Group) bool {
	if len(w.terminated) == 0 {
		return read.Desired == w.from
	}
	listed := instancesByID(read)
	return slices.ContainsFunc(w.terminated, func(id string) bool {
		instance, present := listed[id]
		return present && fills(instance)
	})
}

func instancesByID(g *awsapi.Group) map[string]awsapi.Instance {
	byID := make(map[string]awsapi.Instance, len(g.Instances))
	for _, instance := range g.Instances {
		byID[instance.ID] = instance
	}
	return byID
}
