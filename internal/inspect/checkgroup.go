package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/asg/failure"
	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/pricing"
	"github.com/asgprovider/asg-provider/internal/templates"
)

const (
	codeLaunchFailure = "launch-failure"
	fewestSpotTypes   = 3
	// sizeTolerance lets types of one nominal size, from any generation, pass.
	sizeTolerance = 1.1

	clusterAPITagPrefix = "sigs.k8s.io/cluster-api-provider-aws/cluster/"
	cloudFormationTag   = "aws:cloudformation:stack-name"
)

// groupCheck gathers the findings of one Auto Scaling group.
type groupCheck struct {
	// node is the group, or the first zone of a split one.
	node     *nodegroup.NodeGroup
	group    *awsapi.Group
	machines []templates.Machine
	// template is nil if the group has none.
	template *templates.Prediction
	problems []templates.Problem
	// maxNodes is the most that the whole group may hold.
	maxNodes int
	findings []Finding
}

func (c *groupCheck) report(severity Severity, code, message, consequence, fix string) {
	c.findings = append(c.findings, Finding{severity, code, c.group.Name, message, consequence, fix})
}

func (s *Survey) newGroupCheck(n *nodegroup.NodeGroup) *groupCheck {
	group := n.Group
	c := &groupCheck{node: n, group: group, machines: s.Templates.Machines(group.Name), problems: s.Templates.Problems(group.Name)}
	c.template, _ = s.Templates.Explain(group.Name, n.Zone) // Its problems give the reason.
	// The node group's own maximum may be one zone's, or lowered for a while.
	if !n.Held {
		c.maxNodes = group.Max
	}
	if group.Mixed != nil && len(group.Mixed.Overrides) > 0 {
		c.maxNodes /= max(1, group.Mixed.Overrides[0].Weight)
	}
	if asked, named := s.Config.Selector.Named[group.Name]; named {
		c.maxNodes = min(c.maxNodes, asked.Max)
	}
	return c
}

func (s *Survey) checkGroup(n *nodegroup.NodeGroup, seen evidence) []Finding {
	name, c := n.Group.Name, s.newGroupCheck(n)
	c.notices()
	c.templateProblems()
	c.images()
	c.subnets(seen.subnets)
	c.reservations(seen.reservations)
	c.quotas(seen.quotas)
	c.sizes()
	c.spot()
	c.zones(seen.zonal)
	c.settings(seen.policies[name], seen.schedules[name])
	c.replacements()
	c.otherOwners()
	c.unknownTags()
	c.launchFailure(seen.history[name])
	c.stuckInstances(seen.history[name])
	c.accelerators()
	c.optionTags(s.Templates.Options(name))
	return c.findings
}

func (c *groupCheck) isManagedByEKS() bool { return c.group.Tags[awsapi.TagEKSNodegroup] != "" }

func (c *groupCheck) notices() {
	for _, notice := range c.node.Notices {
		severity, consequence := Warning, "the group is not managed as was asked"
		switch notice.Kind {
		case nodegroup.NoticeHeld:
			severity, consequence = Error, "the autoscaler can neither grow nor shrink it"
		case nodegroup.NoticeUntaggedFence:
			consequence = "AWS replaces no unhealthy instance while it lasts"
		case nodegroup.NoticeLaunchSuspended:
			severity, consequence = Error, "pods that need this group stay pending"
		case nodegroup.NoticeLimitsDisagree:
			consequence = "the group will not reach the sizes in --nodes"
		case nodegroup.NoticeNotSynchronous:
			consequence = "a shortage leaves unfilled capacity that must be given up again"
		case nodegroup.NoticeNotSplit:
			consequence = "the autoscaler cannot choose a zone"
			if c.isManagedByEKS() {
				notice.Fix = zonalNodegroups
			}
		}
		c.report(severity, string(notice.Kind), notice.Message, consequence, cmp.Or(notice.Fix, "remove the cause, or take the group out of discovery"))
	}
}

func (c *groupCheck) templateProblems() {
	for _, problem := range c.problems {
		severity, consequence := Warning, "the predicted node may be wrong, so the group may wake for the wrong pods or not at all"
		switch {
		case problem.DeniedAction != "":
			continue // Reported once, for all groups.
		case problem.ImageGone:
			continue // Reported as a launch that cannot succeed.
		case problem.Kind == templates.UnknownOS && c.hasTagged("label"):
			continue
		case problem.Blocking:
			severity, consequence = Error, "the group cannot scale up from zero"
		case problem.Kind == templates.UnreadableUserData && !c.hasTagged(""):
			severity, consequence = Error, "its template has none of the nodes' own labels and taints"
		case problem.Incomplete && problem.Kind != templates.UnreadableTag:
			consequence = "its template is incomplete, so the group may wake for the wrong pods or not at all"
		case problem.Kind == templates.NearMissTag:
			consequence = "going back to the in-tree provider would lose it"
		case problem.Kind == templates.UnreadableTag, problem.Kind == templates.ContradictingTag:
			severity = Error
		}
		c.report(severity, string(problem.Kind), problem.Message, consequence, problem.Fix)
	}
}

func (c *groupCheck) hasTagged(prefix string) bool {
	return slices.ContainsFunc(sortedKeys(c.group.EffectiveTags()), func(key string) bool { return strings.HasPrefix(key, templates.TagPrefix+prefix) })
}

func (c *groupCheck) sizes() {
	if len(c.machines) == 0 {
		return
	}
	for _, size := range []func(templates.Machine) int{
		func(m templates.Machine) int { return m.VCPUs },
		func(m templates.Machine) int { return m.MemoryMiB },
		templates.Machine.AcceleratorCount,
	} {
		bySize := func(a, b templates.Machine) int { return size(a) - size(b) }
		if least, most := slices.MinFunc(c.machines, bySize), slices.MaxFunc(c.machines, bySize); float64(size(most)) > sizeTolerance*float64(size(least)) {
			c.report(Warning, "mixed-sizes", fmt.Sprintf("launches types of different sizes, such as %s and %s", least.Name, most.Name),
				"the autoscaler plans with one size, and so orders too many nodes or too few", "give each size a group of its own")
			return
		}
	}
}

func (c *groupCheck) spot() {
	if len(c.machines) == 0 || !pricing.MayUseSpot(c.group, c.machines[0]) {
		return
	}
	if types := typeNames(c.machines); len(types) < fewestSpotTypes {
		c.report(Warning, "spot-few-types", "takes Spot capacity from only "+strings.Join(types, " and "),
			"one shortage can fail its launches and reclaim all of its nodes", fmt.Sprintf("list %d or more types of the same size in a mixed instances policy", fewestSpotTypes))
	}
	if c.group.Mixed != nil && c.group.Mixed.SpotStrategy == "lowest-price" {
		c.report(Warning, "spot-strategy", "allocates Spot by lowest-price", "it favours the pools that are reclaimed most often", "set SpotAllocationStrategy to price-capacity-optimized")
	}
}

// isFenced reports whether the provider has suspended Terminate. That passes in
// a minute or so, and resuming it by hand could cost a node.
func isFenced(group *awsapi.Group) bool {
	return strings.HasSuffix(group.Tags[scale.FenceTag], " provider")
}

func (c *groupCheck) settings(policies, schedules []string) {
	for _, process := range []string{awsapi.ProcessTerminate, "HealthCheck", "ReplaceUnhealthy"} {
		if c.group.Suspends(process) && (process != awsapi.ProcessTerminate || !isFenced(c.group)) {
			c.report(Warning, "suspended-process", "has its "+process+" process suspended", "AWS does not replace failed instances",
				awsapi.GroupCommand("resume-processes", c.group.Name)+" --scaling-processes "+process)
		}
	}
	const competes = "AWS will change desired capacity too, and terminate nodes undrained when it falls"
	if len(policies) > 0 && !c.group.Suspends("AlarmNotification") {
		c.report(Error, "scaling-policy", "has scaling policies: "+strings.Join(policies, ", "), competes, "delete or disable them")
	}
	if len(schedules) > 0 && !c.group.Suspends("ScheduledActions") {
		c.report(Warning, "scheduled-action", "has scheduled actions that set desired capacity: "+strings.Join(schedules, ", "), competes, "let them set only the minimum and maximum")
	}
	if _, _, err := pricing.Override(c.group); err != nil {
		c.report(Error, string(templates.UnreadableTag), err.Error(), "the price expander uses AWS's price", "correct or delete the tag")
	}
	if _, fenced := c.group.Tags[scale.FenceTag]; awsapi.TagRoom(c.group.Tags) <= 0 && !fenced {
		c.report(Warning, "too-many-tags", fmt.Sprintf("has all %d tags that AWS allows", awsapi.MaxTags),
			"a crash while a fence is up would leave Terminate suspended", "leave room for one tag; --group-tags can hold the others")
	}
}

// replacements finds the settings under which AWS ends healthy instances.
func (c *groupCheck) replacements() {
	const undrained, handler = "AWS will end nodes undrained", ", or drain from a termination lifecycle hook, as AWS Node Termination Handler does"
	// EKS turns this on for its Spot node groups, and drains their nodes itself.
	if c.group.CapacityRebalance && !c.isManagedByEKS() {
		c.report(Warning, "capacity-rebalance", "has CapacityRebalance on", undrained+" whenever their Spot capacity seems at risk", "turn it off"+handler)
	}
	if lifetime := c.group.MaxInstanceLifetime; lifetime > 0 {
		c.report(Warning, "max-instance-lifetime", fmt.Sprintf("has a MaxInstanceLifetime of %.0f hours", lifetime.Hours()), undrained+" when they reach that age", "set it to 0"+handler)
	}
}

func (c *groupCheck) isManagedByClusterAPI() bool {
	// Its pools of the EKS kind leave the group's processes alone.
	return !c.isManagedByEKS() && slices.ContainsFunc(sortedKeys(c.group.Tags), func(key string) bool { return strings.HasPrefix(key, clusterAPITagPrefix) })
}

// otherOwners finds the tools that have their own use for the Terminate process.
func (c *groupCheck) otherOwners() {
	if c.isManagedByClusterAPI() {
		c.report(Warning, "cluster-api", "belongs to Cluster API, which resumes Terminate at each reconcile",
			"a fence can be down until the provider's next poll, and AWS may then end a busy node",
			"tag the group "+nodegroup.SynchronousLaunchTag+"=true, which seldom needs a fence, and then --ignore this finding")
	}
	if stack := c.group.Tags[cloudFormationTag]; stack != "" {
		c.report(Warning, "cloudformation", "belongs to the CloudFormation stack "+stack+", whose rolling updates need the Terminate process",
			"a rolling update can stall or fail while a fence is up",
			"before such an update, scale the autoscaler to zero once status shows no fence; then --ignore this finding")
	}
}

func (c *groupCheck) launchFailure(history []awsapi.Activity) {
	latest := failure.Latest(history)
	if latest == nil {
		return
	}
	severity, consequence, fix := Warning, "the autoscaler backs off from the group", "correct what AWS's message names"
	switch latest.Reason {
	case failure.Capacity:
		fix = "add instance types or zones, or a group to fall back on"
	case failure.Configuration:
		severity, consequence = Error, cannotLaunch
		fix += "; this finding goes with the next good launch, or after an hour"
	}
	c.report(severity, codeLaunchFailure, fmt.Sprintf("a launch failed %s (%s): %s", ago(latest.Time), latest.Reason, latest.Message), consequence, fix)
}

func (c *groupCheck) stuckInstances(history []awsapi.Activity) {
	var stuck []string
	for _, instance := range c.group.Instances {
		if strings.HasPrefix(instance.State, "Pending") && slices.ContainsFunc(history, func(a awsapi.Activity) bool {
			return !a.Finished() && strings.Contains(a.Description, instance.ID) && time.Since(a.Start) > asg.DefaultStuckLaunchTimeout/3
		}) {
			stuck = append(stuck, instance.ID)
		}
	}
	if len(stuck) > 0 {
		c.report(Warning, "stuck-instances", "has instances that have long been pending: "+some(stuck, 5),
			"they count as capacity on its way, so pods wait for them", "see what should complete the group's launch lifecycle hook")
	}
}

func (c *groupCheck) accelerators() {
	if c.template == nil {
		return
	}
	has := func(name corev1.ResourceName) bool { _, found := c.template.Resources[name]; return found }
	hasGPU := slices.ContainsFunc([]corev1.ResourceName{templates.ResourceNVIDIA, templates.ResourceAMD, templates.ResourceGaudi}, has)
	_, labelled := c.template.Labels[templates.AcceleratorLabel]
	if hasGPU && !labelled {
		c.report(Warning, "gpu-label", "has GPUs but no "+templates.AcceleratorLabel+" label",
			"while a new node's driver starts, the autoscaler orders another node", "add the label to the kubelet's --node-labels, with the GPU's model as its value")
	} else if labelled && !hasGPU {
		c.report(Warning, "gpu-label", "has the "+templates.AcceleratorLabel+" label but no GPU that the autoscaler knows", "its nodes count as unready for ever", "remove the label")
	}
}
