package awssim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// MaxReadLag is how long past states of a group are kept for stale reads.
const MaxReadLag = 30 * time.Second

// Messages that AWS records for failed launches.
const (
	NoSpotCapacity = "Could not launch Spot Instances. InsufficientInstanceCapacity - There is no Spot capacity available that matches your request. Launching EC2 instance failed."
	NoZoneCapacity = "We currently do not have sufficient capacity in the Availability Zone you requested. Launching EC2 instance failed."
	UnusableKey    = "Instance became unhealthy while waiting for instance to be in InService state. Termination Reason: Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state"
	MissingImage   = "The image id '[ami-0dead]' does not exist. Launching EC2 instance failed."
)

const launching = "Launching a new EC2 instance"

// Group is a simulated group: what AWS reports, and how it behaves.
type Group struct {
	awsapi.Group

	Timing Timing
	// FailWith is the message with which launches fail, once Stock is used up.
	// It applies in FailZones, or everywhere if that is empty.
	FailWith  string
	FailZones []string
	Stock     int
	// DieWith is the message with which new instances die while pending.
	DieWith string
	// LaunchHook keeps new instances in Pending:Wait.
	LaunchHook bool
	// Surge is capacity kept above desired, as during an instance refresh.
	Surge int
	// Refresh is the status of the latest instance refresh, if any. It replaces nothing.
	Refresh string
	// PoolTemplate, if set, is what new instances come from, as from an outdated warm pool.
	PoolTemplate awsapi.TemplateRef
	// Policies and Schedules are names alone; they resize nothing.
	Policies, Schedules []string
}

// Victim is an instance in service that AWS chose to end because capacity was in surplus.
type Victim struct {
	Group, ID string
	At        time.Time
	// InServiceFor is how long the instance had been in service.
	InServiceFor time.Duration
}

type group struct {
	Group
	activities []*awsapi.Activity
	inFlight   map[string]int // Attempts by zone.
	// forgotten counts those that AWS no longer expects. They land all the same.
	forgotten   int
	rebalancing rebalancing
	// decidesAt is when AWS next launches what is missing, or zero if it has no
	// such plan. failedZones have failed since it last tried them all.
	decidesAt   time.Time
	failedZones []string
	// waitingToEnd holds terminations by id until Terminate is resumed.
	waitingToEnd []string
	scalesInAt   time.Time
	inService    map[string]time.Time
	origins      map[string]awsapi.Origin
	// decrements counts how often ending an instance lowered desired capacity.
	decrements map[string]int
	// repeated lists the instances that did so again while Terminate was not suspended.
	repeated []string
	history  []pastState
}

type pastState struct {
	from  time.Time
	group *awsapi.Group
}

// AddGroup creates a group. Unless Instances is non-nil, desired capacity is
// filled with instances that have long been in service. Given instances get a
// default for each empty field.
func (s *Sim) AddGroup(spec Group) {
	defer s.enter()()
	s.addGroup(spec)
}

func (s *Sim) addGroup(spec Group) {
	spec.Group = *cloneGroup(&spec.Group)
	g := &group{Group: spec, inFlight: map[string]int{}, inService: map[string]time.Time{}, decrements: map[string]int{}}
	g.origins = map[string]awsapi.Origin{}
	if len(g.Zones) == 0 {
		g.Zones = []string{Region + "a"}
	}
	if g.Instances == nil {
		g.Instances = make([]awsapi.Instance, (g.Desired+g.weight()-1)/g.weight())
	}
	for i, given := range g.Instances {
		instance := s.newInstance(g, cmp.Or(given.Zone, g.Zones[i%len(g.Zones)]))
		g.origins[cmp.Or(given.ID, instance.ID)] = awsapi.Origin{Launched: s.now.Add(-time.Hour), ImageID: g.origins[instance.ID].ImageID}
		instance.ID, instance.Type = cmp.Or(given.ID, instance.ID), cmp.Or(given.Type, instance.Type)
		instance.State, instance.Weight = cmp.Or(given.State, "InService"), cmp.Or(given.Weight, instance.Weight)
		instance.Protected = given.Protected || g.ProtectsNewInstances
		g.Instances[i] = instance
		g.inService[instance.ID] = s.now.Add(-time.Hour)
	}
	s.groups[g.Name] = g
	s.react(g)
}

// Edit changes a group from outside the provider. It panics on an unknown name.
func (s *Sim) Edit(name string, change func(*Group)) {
	defer s.enter()()
	g := s.groups[name]
	s.remember(g)
	change(&g.Group)
	s.react(g)
}

// RemoveGroup deletes a group and its instances.
func (s *Sim) RemoveGroup(name string) {
	defer s.enter()()
	s.groups[name].Deleting = true
	delete(s.groups, name)
}

// Group is a copy of the group's true state. It panics on an unknown name.
func (s *Sim) Group(name string) *awsapi.Group {
	defer s.enter()()
	return cloneGroup(&s.groups[name].Group.Group)
}

// Groups is a copy of every group's true state, sorted by name.
func (s *Sim) Groups() []*awsapi.Group {
	defer s.enter()()
	var groups []*awsapi.Group
	for _, name := range slices.Sorted(maps.Keys(s.groups)) {
		groups = append(groups, cloneGroup(&s.groups[name].Group.Group))
	}
	return groups
}

// Land puts a new instance in service now, as a late launch does.
func (s *Sim) Land(name string) (id string) {
	defer s.enter()()
	g := s.groups[name]
	s.remember(g)
	instance := s.newInstance(g, emptiest(g.Zones, g.zoneLoad()))
	g.Instances = append(g.Instances, instance)
	s.putInService(g, instance.ID)
	s.react(g)
	return instance.ID
}

// Unfilled is the desired capacity that has no instance and no launch in flight.
func (s *Sim) Unfilled(name string) int {
	defer s.enter()()
	return s.groups[name].unfilled()
}

// Reclaim kills an instance, as a Spot interruption or a failed health check does, and
// AWS replaces it. While Terminate is suspended it stays listed, as unhealthy.
func (s *Sim) Reclaim(name, id string) {
	defer s.enter()()
	g := s.groups[name]
	s.remember(g)
	if instance := g.instance(id); instance != nil && instance.State == "InService" && g.Suspends(awsapi.ProcessTerminate) {
		instance.Unhealthy = true
	} else {
		s.terminate(g, id)
	}
	s.react(g)
}

// Record adds an entry to a group's scaling history.
func (s *Sim) Record(name string, activity awsapi.Activity) {
	defer s.enter()()
	activity.ID = s.newID("activity")
	s.groups[name].activities = append(s.groups[name].activities, &activity)
}

// Victims lists the instances in service that AWS itself chose to end.
func (s *Sim) Victims() []Victim {
	defer s.enter()()
	return slices.Clone(s.victims)
}

// Decrements says how often ending each instance lowered desired capacity.
func (s *Sim) Decrements(name string) map[string]int {
	defer s.enter()()
	return maps.Clone(s.groups[name].decrements)
}

// UnfencedRepeats lists the instances that were decremented again while AWS was free to scale in.
func (s *Sim) UnfencedRepeats(name string) []string {
	defer s.enter()()
	return slices.Clone(s.groups[name].repeated)
}

func cloneGroup(g *awsapi.Group) *awsapi.Group {
	clone := *g
	clone.Instances, clone.Suspended = slices.Clone(g.Instances), slices.Clone(g.Suspended)
	clone.Tags = make(map[string]string, len(g.Tags))
	maps.Copy(clone.Tags, g.Tags)
	return &clone
}

// asOf is the group as a read that lags behind sees it.
func (g *group) asOf(moment time.Time) *awsapi.Group {
	for i, past := range slices.Backward(g.history) {
		if !past.from.After(moment) || i == 0 {
			return past.group
		}
	}
	return cloneGroup(&g.Group.Group)
}

func (s *Sim) remember(g *group) {
	if s.settings.ReadLag == nil {
		g.history = nil
		return
	}
	for len(g.history) > 1 && s.now.Sub(g.history[1].from) > MaxReadLag {
		g.history = g.history[1:]
	}
	g.history = append(g.history, pastState{s.now, cloneGroup(&g.Group.Group)})
}

func (s *Sim) newInstance(g *group, zone string) awsapi.Instance {
	instance := awsapi.Instance{ID: s.newID("i"), Zone: zone, Type: s.instanceTypeOf(&g.Group.Group), State: "Pending"}
	if g.Mixed != nil && len(g.Mixed.Overrides) > 0 {
		instance.Weight = g.Mixed.Overrides[0].Weight
	}
	s.noteOrigin(g, &instance)
	return instance
}

// weight is what one launch adds to capacity: the first override always wins.
func (g *group) weight() int {
	if g.Mixed == nil || len(g.Mixed.Overrides) == 0 {
		return 1
	}
	return max(1, g.Mixed.Overrides[0].Weight)
}

func (g *group) instance(id string) *awsapi.Instance {
	if i := slices.IndexFunc(g.Instances, func(in awsapi.Instance) bool { return in.ID == id }); i >= 0 {
		return &g.Instances[i]
	}
	return nil
}

// fills is the simulator's own account of what counts as capacity, kept apart
// from the provider's so that each checks the other.
func fills(instance awsapi.Instance) bool {
	return instance.State == "InService" || strings.HasPrefix(instance.State, "Pending") || strings.Contains(instance.State, "RootVolume")
}

func (g *group) capacity() (units int) {
	for _, instance := range g.Instances {
		if fills(instance) {
			units += max(1, instance.Weight)
		}
	}
	return units
}

// wanted is the capacity that AWS aims for at present.
func (g *group) wanted() int { return g.Desired + g.Surge + g.rebalancing.owed*g.weight() }

// forgetUnwantedLaunches stops counting the launches in flight that capacity has no room for.
func (g *group) forgetUnwantedLaunches() {
	g.forgotten = min(g.attempts(), g.forgotten+max(0, -g.unfilled())/g.weight())
}

// attempts counts the launches in flight.
func (g *group) attempts() (total int) {
	for _, count := range g.inFlight {
		total += count
	}
	return total
}

func (g *group) unfilled() int {
	return g.wanted() - g.capacity() - (g.attempts()-g.forgotten)*g.weight()
}
