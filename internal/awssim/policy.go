package awssim

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// policy is the part of IAM's language that the shipped policies use.
type policy struct{ Statement []statement }

// statement is an Allow.
type statement struct {
	Action, Resource oneOrMore
	Condition        map[string]map[string]oneOrMore
}

// oneOrMore is written as one string or as a list.
type oneOrMore []string

func (v *oneOrMore) UnmarshalJSON(text []byte) error {
	if text[0] != '[' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]string)(v))
}

func (v oneOrMore) match(text string) bool {
	return slices.ContainsFunc(v, func(pattern string) bool {
		return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(text)
	})
}

// access is one question to IAM. A call can raise several.
type access struct {
	action, resource string
	keys             conditionKeys
}

type conditionKeys map[string][]string

func (k conditionKeys) addTags(prefix string, tags map[string]string) {
	for key, value := range tags {
		k[prefix+key] = []string{value}
	}
}

func (p policy) allows(a access) bool {
	return slices.ContainsFunc(p.Statement, func(allow statement) bool {
		return allow.Action.match(a.action) && allow.Resource.match(a.resource) && a.keys.meet(allow.Condition)
	})
}

// meet takes an operator that it does not know as never met.
func (k conditionKeys) meet(conditions map[string]map[string]oneOrMore) bool {
	for operator, tests := range conditions {
		for key, wanted := range tests {
			met := false
			switch given := k[key]; operator {
			case "Null":
				met = (len(given) == 0) == slices.Contains(wanted, "true")
			case "StringEquals":
				met = len(given) == 1 && slices.Contains(wanted, given[0])
			case "ForAllValues:StringLike":
				met = !slices.ContainsFunc(given, func(value string) bool { return !wanted.match(value) })
			}
			if !met {
				return false
			}
		}
	}
	return true
}

// accesses lists what a call needs, with the further actions that AWS's guides
// name for it. Every group is created as if it were the account's first.
func (s *Sim) accesses(action string, f form) []access {
	own := access{action, "*", conditionKeys{}}
	var further []access
	name := cmp.Or(f.Get(groupName), f.Get("Tags.member.1.ResourceId"))
	g := cmp.Or(s.groups[name], s.groupOf(f.Get("InstanceId")), &group{})
	if name = cmp.Or(name, g.Name); name != "" && !strings.Contains(action, ":Describe") {
		own.resource = "arn:aws:autoscaling:" + Region + ":" + Account + ":autoScalingGroup:id:autoScalingGroupName/" + name
		own.keys["aws:TagKeys"] = f.list("Tags.member", ".Key")
		own.keys.addTags("aws:ResourceTag/", g.Tags)
	}
	if template := s.templateIndex[f.Get("LaunchTemplateName")]; template != nil {
		own.keys.addTags("aws:ResourceTag/", template.tags)
	}
	switch action {
	case "sts:GetCallerIdentity":
		return nil
	case "sts:AssumeRole":
		own.resource = f.Get("RoleArn")
	case "ec2:CreateLaunchTemplate":
		own.keys.addTags("aws:RequestTag/", f.tags("TagSpecification.1.Tag"))
		further = []access{{"ec2:CreateTags", "*", conditionKeys{"ec2:CreateAction": {"CreateLaunchTemplate"}}}}
	case "autoscaling:CreateAutoScalingGroup":
		further = append(s.passingRoleOf(f.Get("LaunchTemplate.LaunchTemplateName")), access{"ec2:RunInstances", "*", nil},
			access{"iam:CreateServiceLinkedRole", "*", conditionKeys{"iam:AWSServiceName": {"autoscaling.amazonaws.com"}}})
	case "autoscaling:LaunchInstances":
		further = []access{{"ec2:CreateFleet", "*", nil}, {"ec2:DescribeLaunchTemplateVersions", "*", nil}}
		if s.settings.LaunchNeedsPassRole {
			further = append(further, s.passingRoleOf(g.Template.Name)...)
		}
	}
	return append([]access{own}, further...)
}

// passingRoleOf takes an instance profile's role to have the profile's name.
func (s *Sim) passingRoleOf(templateName string) []access {
	template := s.templateIndex[templateName]
	if template == nil || template.instanceProfile == "" {
		return nil
	}
	return []access{{"iam:PassRole", "arn:aws:iam::" + Account + ":role/" + template.instanceProfile, nil}}
}
