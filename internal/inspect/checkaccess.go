package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/asgprovider/asg-provider/internal/asg/scale"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const simulateAction = "iam:SimulatePrincipalPolicy"

// right is something that the server must be allowed to do to each group.
type right struct {
	severity          Severity
	code, consequence string
	actions           []string
}

var rights = []right{
	{Error, "cannot-write", "the autoscaler's requests to resize fail", []string{"autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup"}},
	{Warning, "cannot-fence", "if a launch lands as unfilled capacity is given up, AWS may terminate a busy node", []string{
		"autoscaling:SuspendProcesses", "autoscaling:ResumeProcesses", "autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags",
	}},
}

// checkRights asks IAM's policy simulator, because Auto Scaling has no dry run.
// An empty role stands for the caller. The error says what could not be learnt.
func (s *Survey) checkRights(ctx context.Context, role string) (findings []Finding, err error) {
	groups := s.Discovery.Groups
	if len(groups) == 0 {
		return nil, nil
	}
	// The first group shows whether IAM can be asked at all.
	first, cancel := context.WithTimeout(ctx, optionalWait)
	defer cancel()
	if role == "" {
		if role, err = s.Cloud.Principal(first); err != nil {
			return nil, err
		}
	}
	var actions []string
	for _, r := range rights {
		actions = append(actions, r.actions...)
	}
	refused := s.Cloud.Refusals(first, role, groups[:1], actions, scale.FenceTag)
	if refused[0].Err != nil {
		return nil, refused[0].Err
	}
	refused = append(refused, s.Cloud.Refusals(ctx, role, groups[1:], actions, scale.FenceTag)...)
	for _, refusal := range refused {
		if err = cmp.Or(err, refusal.Err); err == nil && len(refusal.Doubtful) > 0 {
			err = fmt.Errorf("IAM's simulator refuses %s, but under conditions that it cannot judge", strings.Join(refusal.Doubtful, ", "))
		}
	}
	for _, r := range rights {
		findings = append(findings, r.findings(role, groups, refused)...)
	}
	moves, movesErr := s.checkMoveRights(ctx, role)
	return append(findings, moves...), cmp.Or(err, movesErr)
}

// findings has one for each group, or one in all where every group is alike.
func (r right) findings(role string, groups []*awsapi.Group, refused []awsapi.Refusal) (findings []Finding) {
	for i, group := range groups {
		if lacking := slices.DeleteFunc(slices.Clone(r.actions), func(a string) bool { return !slices.Contains(refused[i].Certain, a) }); len(lacking) > 0 {
			findings = append(findings, Finding{
				r.severity, r.code, group.Name, fmt.Sprintf("%s may not call %s", role, strings.Join(lacking, ", ")), r.consequence,
				"allow it as deploy/iam/full.json does, and give groups the tag that the policy asks for; if the server has another role, pass --role",
			})
		}
	}
	if len(groups) > 1 && len(findings) == len(groups) && !slices.ContainsFunc(findings, func(f Finding) bool { return f.Message != findings[0].Message }) {
		findings[0].Group = ""
		return findings[:1]
	}
	return findings
}

// unconfirmedFence is the finding when IAM's simulator gives no clear answer. The
// in-tree provider's policy allows neither the simulator nor the fence.
func unconfirmedFence(role string, cause error) Finding {
	finding := Finding{
		Severity:    Warning,
		Code:        "fence-unconfirmed",
		Message:     "cannot confirm that the role may write and fence: " + awsapi.Describe(cause),
		Consequence: "if it has the in-tree provider's policy, there is no fence, and AWS may terminate a busy node when a launch lands late",
		Fix:         "give the role deploy/iam/full.json, which allows both the fence and this question; if its ARN has a path, pass --role",
	}
	if role != "" {
		finding.Code = "not-checked"
		finding.Fix = "give the role's whole ARN, and allow " + simulateAction + " on it"
	}
	return finding
}

// CheckDenied is the whole report when groups cannot even be listed.
func CheckDenied(err error) CheckReport {
	return CheckReport{Findings: []Finding{permissionFinding(awsapi.Action(err))}}
}

func permissionFinding(action string) Finding {
	severity, consequence := Error, "groups that need it cannot scale up from zero"
	switch _, operation, _ := strings.Cut(action, ":"); operation {
	case "DescribeAutoScalingGroups":
		consequence = "the provider never becomes ready"
	case "DescribeScalingActivities":
		consequence = "failed launches are noticed only when the autoscaler times out"
	case "DescribeNodegroup":
		consequence = "labels and taints set through EKS are missing from templates"
	case "DescribeInstances":
		consequence = "no node is replaced for its age, or for an image alias that has moved on"
	case "DescribeInstanceRefreshes":
		consequence = "no node is replaced"
	case "DescribeAutoScalingInstances":
		severity, consequence = Warning, "deleting a node of an unmanaged group is passed over rather than refused"
	case "DescribeImages":
		severity, consequence = Warning, "disk sizes and operating systems that only the image tells are assumed"
	case "DescribeAvailabilityZones":
		severity, consequence = Warning, "templates lack the zone id label"
	case "GetProducts", "DescribeSpotPriceHistory":
		severity, consequence = Warning, "prices are estimates"
	case "DescribeSubnets", "DescribeCapacityReservations", "GetServiceQuota":
		severity, consequence = Warning, "a lack of room shows only when a launch fails"
	case "GetManagedResource":
		severity, consequence = Warning, "groups still grow in a zone that the cluster has been shifted away from"
	case "DescribePolicies", "DescribeScheduledActions":
		severity, consequence = Warning, "check cannot see what else resizes the groups"
	}
	return Finding{severity, "missing-permission", "", "AWS denied " + action, consequence, "allow " + action + ", as deploy/iam/full.json does"}
}
