package move

import (
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/fit"
)

// facts is all that the rules know of one source.
type facts struct {
	now    time.Time
	plan   *plan
	record record
	// size is the source's, with all of its zones, and spare how many nodes its minimum lets go.
	size, spare int
	// launch is nil unless the record is launching, and its target is still there.
	launch *launch
	// progressAt is when this process last saw a node go that it had offered.
	progressAt time.Time
	// refused is set if the autoscaler has left an offer untaken since.
	refused bool
	// offering is set if the last look left an offer standing, or a drain under way.
	offering bool
	// undoing is set while nodes that the step bought are old themselves, as after a roll-back.
	undoing bool

	// The rest comes from the cluster.

	// old are the old nodes that were just read, in the order in which they should go,
	// and fresh the targets' nodes that were.
	old   []*oldNode
	fresh []*node
	// later has the zone of each old node that was not read, and is not known to be blocked.
	later []string
	// newest are those by which a replacement judges its image.
	newest []newNode
	// rooms are the targets' nodes that can take pods, now or once they have started.
	rooms    []room
	supplies []*supply
	// idle counts the targets' empty nodes and open slots, whoever added them.
	idle int
	// share is what other moves leave of the bound for all of them, which is total.
	share, total int
	headroom     headroom
	// unread counts the targets' nodes that have never been checked for pods.
	unread int
}

// launch is how the record's target stands.
type launch struct {
	group string
	// open counts its slots, and booting the instances of the launch that have no Node.
	open, booting int
	// failure says why the missing nodes will not come, or is "".
	failure string
	// takenOver is set once the autoscaler has grown the target too. The slots are then its own.
	takenOver bool
	// lowering is set while AWS still wants nodes that were given up.
	lowering bool
}

// node is an instance and its Node, with the pods on it.
type node struct {
	*fit.Node
	instance, group, zone string
	// pods are all of them, and occupants those that keep the node from being empty.
	pods, occupants []*fit.Pod
}

// oldNode is a node that should go.
type oldNode struct {
	*node
	// leaving are the pods that need room elsewhere, largest first.
	leaving []*fit.Pod
	// budgets counts its pods under each disruption budget.
	budgets map[budget]int
	// kept says why the autoscaler would not drain it, and waits which exhausted
	// budget it waits for.
	kept, waits *Obstacle
	draining    bool
}

// Obstacle is why an old node stays.
type Obstacle struct {
	Node string `json:"node"`
	// Pod is NAMESPACE/NAME, or "" for a reason of the node's own.
	Pod    string `json:"pod,omitempty"`
	Reason string `json:"reason"`
}

func (o Obstacle) String() string {
	if o.Pod == "" {
		return "the node " + o.Reason
	}
	return "pod " + o.Pod + " " + o.Reason
}

// shapes is a node as it is or, where its zone is not yet known, as it would be in each.
// A pod must fit them all.
type shapes []*fit.Node

func (s shapes) fits(pod *fit.Pod) bool {
	return !slices.ContainsFunc(s, func(n *fit.Node) bool { return !n.Fits(pod) })
}

func (s shapes) with(pod *fit.Pod) shapes {
	next := make(shapes, len(s))
	for i, n := range s {
		next[i] = n.With(pod)
	}
	return next
}

// room is a node on which pods can be placed.
type room struct {
	shapes
	// node is nil until it is ready for pods.
	node *node
	// supply is set for a node that has yet to be bought.
	supply *supply
	used   bool
}

// supply is one way to buy nodes: from a node group, in one zone or wherever AWS likes.
type supply struct {
	shapes
	group string
	// zone is "" if AWS chooses among zones.
	zone  string
	zones []string
	// price is for a core and four GiB of memory, by the hour.
	price float64
	// size is the node group's. It may grow by room, and by atOnce in one launch.
	size, room, atOnce int
	// failures counts its failed launches in a row.
	failures int
	// obstacle says why nothing can be bought now, or is "".
	obstacle string
	// failing says that a failed launch is the obstacle.
	failing bool
}
