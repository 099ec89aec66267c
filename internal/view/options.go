package view

import (
	"time"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// everyNode is a utilisation threshold that even a full node is below.
const everyNode = 1.01

// Defaults is what matters here of the autoscaler's own options.
type Defaults struct {
	// HasStartupTime is true from release 1.35.
	HasStartupTime       bool
	MaxNodeProvisionTime time.Duration
	ZeroOrMaxNodeScaling bool
}

// Options answers GetOptions. Nil leaves the autoscaler with its own defaults.
//
// From release 1.35, any other answer sets the group's start-up time to zero,
// because the protocol has no field for it. Booting nodes then count as broken
// and are ordered again. The autoscaler reads that time only while it counts
// ready nodes, and reads the scale-down options only later in its loop, so those
// can be left out until then.
func (v *View) Options(caller *asg.Connection, g Group, defaults Defaults) *templates.Options {
	options := v.templates.Options(g.Group.Name)
	state := v.loopOf(caller).group(g.ID)
	if state == nil {
		return options
	}
	if len(state.offered) > 0 {
		options = drainingAtOnce(options)
	}
	if options != nil && defaults.HasStartupTime && onlyForScaleDown(options, defaults) && state.countingReadyNodes() {
		return nil
	}
	return options
}

// drainingAtOnce makes a node unneeded however busy it is, ready or not. own may be nil.
func drainingAtOnce(own *templates.Options) *templates.Options {
	var options templates.Options
	if own != nil {
		options = *own
	}
	options.ScaleDownUtilizationThreshold = new(everyNode)
	options.ScaleDownGPUUtilizationThreshold = new(everyNode)
	options.ScaleDownUnneededTime = new(time.Duration(0))
	options.ScaleDownUnreadyTime = new(time.Duration(0))
	return &options
}

// onlyForScaleDown is false if an override is needed while ready nodes are counted.
func onlyForScaleDown(options *templates.Options, defaults Defaults) bool {
	return leaves(options.MaxNodeProvisionTime, defaults.MaxNodeProvisionTime) && leaves(options.ZeroOrMaxNodeScaling, defaults.ZeroOrMaxNodeScaling)
}

func leaves[T comparable](override *T, value T) bool { return override == nil || *override == value }
