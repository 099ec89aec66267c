package scale

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// replacementMemory is how long before a fence AWS may have begun to replace an instance.
	replacementMemory = 10 * time.Minute
	// doubtfulCovers is how often a covering write is followed up in full.
	doubtfulCovers = 2

	coveredMessage = "raised desired capacity to take in a late launch"
)

var errOverMaximum = errors.New("late launches have taken the group past its maximum, so AWS would end a node; raise the maximum, or remove instances")

// coverState is what covering needs beyond the allowance.
type coverState struct {
	// maximum is the group's when the fence went up.
	maximum int
	// doubtful counts the covering writes that needed a hold of their own.
	doubtful int
	// replacements is how many instances AWS has launched in place of others that it has
	// yet to end. It is known if counted.
	replacements int
	counted      bool
}

// surplus is the capacity that AWS would scale in. It ends unhealthy instances anyway.
func (g *Group) surplus() int {
	return g.size.Units(g.size.Filled-g.size.Unhealthy) - g.desired.value
}

// uncovered is the part of the surplus that the fence's writes can have caused.
func (g *Group) uncovered() int { return min(g.surplus(), g.fence.allowance.left()) }

// coverable is as much of that as the maximum has room for.
func (g *Group) coverable() int { return min(g.uncovered(), g.current.Max-g.desired.value) }

// cover is the covering phase. It ends once AWS can scale in without harm from our writes.
func (g *Group) cover() {
	f := g.fence
	if g.readAt.Before(f.holdUntil) {
		g.work.fresh = false
		return
	}
	if g.surplusIsUnclear() {
		f.holdFor(g.now.Add(rereadStep))
		return
	}
	// Unless the same leader has called since, our tag may have replaced a newer leader's.
	if g.facts.Since.After(f.openedAt) || g.facts.Last.Before(f.taggedAt) {
		f.allowance.expectUnseenWrites()
	}
	switch {
	case g.coverable() > 0:
		g.coverAfterHold()
	case g.uncovered() <= 0 || f.ownerFirst || g.ownerCutMaximum():
		f.phase = lifting
	// What remains is past the maximum. AWS goes there by itself, to replace instances.
	case !f.cover.counted:
		g.countReplacements(f)
	case g.surplus() <= g.size.Units(f.cover.replacements):
		f.phase = lifting
	default:
		f.cover.counted = false
		f.obstacle = nodegroup.WouldLoseNode
		g.pause("lift the fence", errOverMaximum, nil)
	}
}

// surplusIsUnclear reports whether a little more time will tell whose the surplus is.
func (g *Group) surplusIsUnclear() bool {
	f := g.fence
	// Either the read is stale, or a late write has made a surplus.
	if g.desired.disputed && g.read.Desired < g.size.Units(g.size.Filled) {
		return true
	}
	// Someone has lowered desired capacity, and the autoscaler may just be between loops.
	return f.allowance.fallen > 0 && g.facts.Last.Before(f.taggedAt) && g.calledWithin(longestFence)
}

// ownerCutMaximum reports whether the owner has left no room for the group's instances.
func (g *Group) ownerCutMaximum() bool {
	return g.current.Max < max(1, g.fence.cover.maximum)
}

// coverAfterHold raises desired capacity, and settles the allowance.
func (g *Group) coverAfterHold() {
	f, amount := g.fence, g.coverable()
	rest := g.uncovered() - amount
	if !g.contested() && !g.leaderMayHaveLeft() && g.desired.value+amount >= g.desired.atMost {
		g.setDesired(g.desired.value+amount, 0, coveredMessage, func(err error) {
			switch {
			case awsapi.Refused(err):
				f.obstacle = nodegroup.WouldLoseNode
			case err == nil:
				f.allowance.settle(rest)
				// Looking again would only find what a surge has launched since.
				if rest == 0 {
					f.phase = lifting
				}
			}
		})
		return
	}
	// AWS may hold more than we would write, so this is a doubtful write of its own.
	f.allowance.settle(rest)
	f.allowance.mayFall = amount
	if f.cover.doubtful++; f.cover.doubtful > doubtfulCovers {
		f.allowance.asked = amount // What keeps coming is a surge that AWS renews.
	}
	g.desired.change(g.desired.value+amount, g.now)
	g.writes.mustResend = true
}

// coverAtOnce is for a group with no suspension.
func (g *Group) coverAtOnce() {
	f, amount := g.fence, g.coverable()
	g.setDesired(g.desired.value+amount, 0, coveredMessage, func(err error) {
		if err == nil {
			f.allowance.spend(amount)
		}
	})
}

// unfencedSurplus cannot wait for the end of the hold: AWS scales in within seconds.
func (g *Group) unfencedSurplus() bool {
	return g.fence != nil && !g.fence.protects && g.increase.nodes == 0 && g.writes.inFlight == 0 && g.coverable() > 0
}

func (g *Group) countReplacements(f *fence) {
	var history []awsapi.Activity
	since := f.since.Add(-replacementMemory)
	g.call("", func(ctx context.Context, cloud Cloud, name string) (err error) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // Requests wait meanwhile.
		defer cancel()
		history, err = cloud.Activities(ctx, name, since)
		return err
	}, func(error) {
		// With no history, all of the surplus is taken to be ours.
		f.cover.replacements = replacementsUnderWay(history, byID(g.current.Instances))
		f.cover.counted = true
		g.work.fresh = false
	})
}

// replacementsUnderWay counts the listed instances that AWS launched to rebalance or
// refresh the group, less those that it has since ended for the same reason.
func replacementsUnderWay(history []awsapi.Activity, listed map[string]awsapi.Instance) (count int) {
	byStart := func(a, b awsapi.Activity) int { return a.Start.Compare(b.Start) }
	for _, activity := range slices.SortedStableFunc(slices.Values(history), byStart) {
		if cause := strings.ToLower(activity.Cause); !strings.Contains(cause, "balanc") && !strings.Contains(cause, "refresh") {
			continue
		}
		what, id, _ := strings.Cut(activity.Description, ": ")
		if _, isListed := listed[id]; strings.HasPrefix(what, "Terminating") {
			count = max(0, count-1)
		} else if isListed {
			count++
		}
	}
	return count
}
