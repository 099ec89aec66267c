package nodegroup

import (
	"fmt"
	"strings"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// Tags with which one group overrides the flags of the same names.
const (
	SynchronousLaunchTag = "asg-provider/synchronous-launch"
	SplitZonesTag        = "asg-provider/split-zones"
)

// LaunchMode is how a group grows.
type LaunchMode struct {
	Synchronous, Split bool
	notices            []Notice
}

// For weighs the flags' mode against the group's tags and what the group
// allows. refusal is AWS's answer if it has lately ruled out LaunchInstances.
func (mode LaunchMode) For(g *awsapi.Group, refusal string) LaunchMode {
	tags := g.EffectiveTags()
	wantsSplit := mode.switchedOn(tags, SplitZonesTag, mode.Split) && len(g.Zones) > 1
	mode.Synchronous, mode.Split = mode.switchedOn(tags, SynchronousLaunchTag, mode.Synchronous || wantsSplit), false

	obstacle, fix := synchronousObstacle(g)
	if obstacle == "" && refusal != "" {
		obstacle, fix = "AWS answered "+refusal, "allow autoscaling:LaunchInstances and the EC2 actions that it needs, as in deploy/iam/full.json"
	}
	if mode.Synchronous && obstacle != "" {
		mode.Synchronous = false
		mode.notices = append(mode.notices, Notice{NoticeNotSynchronous, "launches the ordinary way because " + obstacle, fix})
	}
	switch {
	case !wantsSplit:
	case !mode.Synchronous:
		mode.notices = append(mode.notices, Notice{
			NoticeNotSplit, "is not split into zones because only a synchronous launch can choose one", "make synchronous launch possible for the group",
		})
	case !g.Suspends(awsapi.ProcessAZRebalance):
		mode.notices = append(mode.notices, Notice{
			NoticeNotSplit, "is not split into zones because AZRebalance would terminate nodes undrained to even them out",
			processCommand("suspend-processes", g.Name, awsapi.ProcessAZRebalance),
		})
	default:
		mode.Split = true
	}
	return mode
}

func synchronousObstacle(g *awsapi.Group) (obstacle, fix string) {
	switch mixed := g.Mixed; {
	case g.LaunchConfiguration != "":
		return "it uses a launch configuration", "move the group to a launch template"
	case g.WarmPool:
		return "it has a warm pool", "delete the warm pool, or tag the group " + SynchronousLaunchTag + "=false"
	case mixed != nil && mixed.OnDemandPercent < 100 && mixed.OnDemandPercent+mixed.OnDemandBase > 0:
		return "it mixes Spot and on-demand instances", "use one group for each"
	}
	return "", ""
}

// switchedOn reads a yes-or-no tag as people type it.
func (mode *LaunchMode) switchedOn(tags map[string]string, tag string, fallback bool) bool {
	var on, off, unreadable bool
	for key, value := range tags {
		if !strings.EqualFold(strings.TrimSpace(key), tag) {
			continue
		}
		switch yes, readable := YesOrNo(value); {
		case !readable:
			unreadable = true
		case yes:
			on = true
		default:
			off = true
		}
	}
	if unreadable || on && off {
		mode.notices = append(mode.notices, Notice{NoticeUnreadableTag, fmt.Sprintf("ignores tag %s, which says neither true nor false", tag), "keep one such tag, set to true or false"})
		return fallback
	}
	return on || fallback && !off
}

// YesOrNo reads the value of a yes-or-no tag. A tag with no value says yes.
func YesOrNo(value string) (yes, readable bool) {
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "", "true", "yes", "on", "1", "enabled":
		return true, true
	case "false", "no", "off", "0", "disabled":
		return false, true
	}
	return false, false
}
