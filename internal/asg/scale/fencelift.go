package scale

import (
	"context"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// lift is the lifting phase. It undoes only what the read shows: the rest is gone
// already, and may since be another process's.
func (g *Group) lift() {
	f := g.fence
	if !f.mayBeSuspended || f.ownerFirst || !g.read.Suspends(awsapi.ProcessTerminate) {
		g.untag(f)
		return
	}
	g.call("resume Terminate", func(ctx context.Context, cloud Cloud, name string) error {
		return cloud.Resume(ctx, name, awsapi.ProcessTerminate)
	}, func(err error) {
		switch {
		case err == nil:
			g.resumed(f)
			return
		case awsapi.Refused(err):
			f.obstacle = nodegroup.ResumeDenied
		case awsapi.KindOf(err) == awsapi.Uncertain:
			// A resume that lands late would undo the next fence.
			g.writes.lowerAt = g.now.Add(maxLateWrite)
			g.fences.resumedAt = g.now
		}
		g.pause("lift the fence", err, nil)
	})
}

func (g *Group) resumed(f *fence) {
	g.log.Info("fence is lifted")
	g.fences.resumedAt = g.now
	if g.now.Sub(f.since) >= longestFence {
		g.writes.lowerAt = g.now.Add(rest)
	}
	// If the tag cannot be removed, the next doubtful write starts from here.
	f.mayBeSuspended = false
	f.protects = false
	f.obstacle = ""
	f.since = g.now
	f.allowance = newAllowance(g.read)
}

// untag removes the fence's tags, and before that the protection that a v1 fence set.
func (g *Group) untag(f *fence) {
	var keys, protected []string
	if old := readFenceV1(g.read.Tags); old != nil && old.header == f.v1 {
		keys, protected = old.keys, old.protected(g.current)
	}
	if _, tagged := g.read.Tags[FenceTag]; tagged {
		keys = append(keys, FenceTag)
	}
	if len(keys) == 0 {
		g.closeFence()
		return
	}
	g.call("untag the fence", func(ctx context.Context, cloud Cloud, name string) error {
		if err := cloud.Unprotect(ctx, name, protected); err != nil {
			return err
		}
		return cloud.DeleteTags(ctx, name, keys)
	}, func(err error) {
		if err != nil {
			g.pause("remove the fence's tag", err, nil)
			return
		}
		g.closeFence()
	})
}

func (g *Group) closeFence() {
	g.fence = nil
	g.fences.touchedAt = g.now
	g.work.fresh = false
	g.work.retryPause = 0
}
