package scale

import (
	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// allowance holds the rule for covering: desired capacity is raised over the surplus,
// by no more than the fence's writes can have cost. Other surplus is someone else's:
// an owner's lowering stands, and surge is left to AWS.
//
// A write makes a surplus in one of three ways. It leaves out instances that are there, an
// instance arrives that it left no room for, or desired capacity turns out lower than we
// believe. The last two count only once they are seen. All amounts are in AWS's units.
type allowance struct {
	// What the writes can have cost, in each of the three ways.
	present, mayArrive, mayFall int
	// mayUndoRaise says that a write of ours may have undone someone's increase of any size.
	// Every arrival that we did not ask for then counts.
	mayUndoRaise bool
	// mayBeLowered says that a write which we cannot see, another process's or a late one
	// of ours, may lower desired capacity. Every fall then counts, even the owner's.
	mayBeLowered bool

	// What has happened since the fence went up.
	arrived, asked, fallen, spent int
	wroteSize                     bool
	// known holds the instances that are not, or no longer, new.
	known map[string]bool
}

func newAllowance(read *awsapi.Group) allowance {
	a := allowance{known: make(map[string]bool, len(read.Instances))}
	a.noteInstances(read.Instances, 0)
	return a
}

func (a *allowance) expectUnseenWrites() {
	a.mayUndoRaise = true
	a.mayBeLowered = true
}

// noteInstances counts those that are new, at so many units each.
func (a *allowance) noteInstances(instances []awsapi.Instance, unit int) {
	for _, instance := range instances {
		if capacity.Fills(instance) && !a.known[instance.ID] {
			a.known[instance.ID] = true
			a.arrived += unit
		}
	}
}

// noteSize adds the cost of a write that starts from the given desired capacity or sets it,
// where AWS may have held as much as highest and had instances for filled.
func (a *allowance) noteSize(written, highest, filled int) {
	a.present += max(0, min(highest, filled)-written)
	a.mayArrive += max(0, highest-max(written, filled))
}

// noteFall adds a fall of desired capacity. As far as a raise of ours was unconfirmed, the
// fall shows that it never happened, which no later write puts right.
func (a *allowance) noteFall(amount int) {
	ours := min(amount, a.mayFall)
	a.mayFall -= ours
	a.present += ours
	a.fallen += amount - ours
}

// left is by how much covering may still raise desired capacity.
func (a *allowance) left() int {
	mayArrive := a.mayArrive
	if a.mayUndoRaise {
		mayArrive += max(0, a.arrived-a.asked)
	}
	cost := a.present + min(mayArrive, a.arrived)
	if a.mayBeLowered {
		cost += a.fallen
	}
	return max(0, cost-a.spent)
}

// spend notes a covering write. AWS answers one by launching as much again if it keeps a
// surge, and covering that in turn would never end. So those launches count as asked for.
func (a *allowance) spend(amount int) {
	a.spent += amount
	a.asked += amount
}

// settle closes the account after a hold, when all that the writes have cost has shown.
// Only what could not be covered is carried over.
func (a *allowance) settle(uncovered int) {
	*a = allowance{present: uncovered, mayUndoRaise: a.mayUndoRaise, mayBeLowered: a.mayBeLowered, known: a.known}
}
