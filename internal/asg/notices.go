package asg

import (
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// NoticeKind names a way in which a group is not managed as was asked.
type NoticeKind string

// The kinds.
const (
	NoticeHeld            NoticeKind = "held"
	NoticeLimitsDisagree  NoticeKind = "limits-disagree"
	NoticeLaunchSuspended NoticeKind = "launch-suspended"
	NoticeNotSynchronous  NoticeKind = "not-synchronous"
	NoticeNotSplit        NoticeKind = "not-split"
	NoticeUnreadableTag   NoticeKind = "unreadable-tag"
)

// Notice explains one such thing, and its remedy.
type Notice struct {
	Kind         NoticeKind
	Message, Fix string
}

func (g *group) sizeNotices(s size) []Notice {
	if s.held != "" {
		return []Notice{{Kind: NoticeHeld, Message: "held at its present size: " + s.held}}
	}
	var notices []Notice
	if asked, named := g.manager.config.Selector.Named[g.name]; named && asked != s.Limits && !g.willSyncLimits() {
		own := measure(g.aws).Limits
		notices = append(notices, Notice{
			NoticeLimitsDisagree,
			fmt.Sprintf("--nodes asks for %d to %d nodes but the group allows %d to %d, so %d to %d are advertised",
				asked.Min, asked.Max, own.Min, own.Max, s.Min, s.Max),
			"change the group's limits or --nodes, or pass --sync-size-limits and allow autoscaling:UpdateAutoScalingGroup",
		})
	}
	if g.aws.Suspends(awsapi.ProcessLaunch) {
		notices = append(notices, Notice{
			NoticeLaunchSuspended, "cannot grow while its Launch process is suspended",
			processCommand("resume-processes", g.name, awsapi.ProcessLaunch),
		})
	}
	return notices
}

func (g *group) willSyncLimits() bool {
	return g.manager.config.SyncSizeLimits && !g.manager.config.ReadOnly && g.deniedAt[actionUpdateGroup].IsZero()
}

// logNotices logs those that the last published node groups did not have.
func (g *group) logNotices(previous []*NodeGroup, notices []Notice) {
	for _, notice := range notices {
		if len(previous) == 0 || !slices.Contains(previous[0].Notices, notice) {
			g.log.Warn(notice.Message, zap.String("notice", string(notice.Kind)), zap.String("fix", notice.Fix))
		}
	}
}

func processCommand(command, group, process string) string {
	return awsapi.GroupCommand(command, group) + " --scaling-processes " + process
}
