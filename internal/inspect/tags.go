package inspect

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// TagList is the answer of the tags command. As JSON it is the value that
// `aws autoscaling create-or-update-tags --tags` takes.
type TagList []Tag

// Tag is one tag that a group should have.
type Tag struct {
	ResourceID        string `json:"ResourceId"`
	ResourceType      string
	Key, Value        string
	PropagateAtLaunch bool

	state tagState
	// current is the group's differing value.
	current string
}

type tagState string

const (
	tagPresent tagState = "present"
	tagMissing tagState = "missing"
	tagDiffers tagState = "differs"
	tagAdded   tagState = "added"
)

// Tags lists the discovery and node-template tags of the survey's one group.
func (s *Survey) Tags() (TagList, error) {
	group := s.Discovery.Groups[0]
	wanted, err := s.Templates.HintTags(group.Name)
	if err != nil {
		return nil, fmt.Errorf("%s has no template: %w", group.Name, err)
	}
	maps.Copy(wanted, s.Config.Selector.DiscoveryTags(group))
	var list TagList
	for _, key := range sortedKeys(wanted) {
		if len(key) > awsapi.MaxTagKeyLength {
			return nil, fmt.Errorf("tag %s would be longer than the %d characters that AWS allows: shorten the label or taint", key, awsapi.MaxTagKeyLength)
		}
		tag := Tag{ResourceID: group.Name, ResourceType: "auto-scaling-group", Key: key, Value: wanted[key], state: tagMissing}
		if current, present := group.Tags[key]; present && current == tag.Value {
			tag.state = tagPresent
		} else if present {
			tag.state, tag.current = tagDiffers, current
		}
		list = append(list, tag)
	}
	return list, nil
}

// TagDoubts says what is unknown of the group's nodes, and so has no tag.
func (s *Survey) TagDoubts() (doubts []string) {
	for _, problem := range s.Templates.Problems(s.Discovery.Groups[0].Name) {
		if slices.Contains([]templates.ProblemKind{templates.UnknownStatically, templates.UnknownOS, templates.UnreadableUserData}, problem.Kind) {
			doubts = append(doubts, problem.Error())
		}
	}
	return doubts
}

// Apply adds the missing tags, or none if the group lacks room for all. It changes no tag that exists.
func (s *Survey) Apply(ctx context.Context, list TagList) error {
	group, missing := s.Discovery.Groups[0], map[string]string{}
	for i, tag := range list {
		if tag.state == tagMissing {
			missing[tag.Key], list[i].state = tag.Value, tagAdded
		}
	}
	if excess := len(missing) - awsapi.TagRoom(group.Tags); excess > 0 {
		return fmt.Errorf("nothing was added: %s would have %d tags and AWS allows %d, so delete %d first", group.Name, awsapi.MaxTags+excess, awsapi.MaxTags, excess)
	}
	if err := s.Cloud.PutTags(ctx, group.Name, missing); err != nil {
		return fmt.Errorf("cannot add every tag: %s", awsapi.Describe(err))
	}
	return nil
}

// WriteText implements Report.
func (l TagList) WriteText(w io.Writer) {
	rows := table{{"KEY", "VALUE", "STATE"}}
	for _, tag := range l {
		state := string(tag.state)
		if tag.state == tagDiffers {
			state += ": is " + strconv.Quote(tag.current)
		}
		rows.add(tag.Key, tag.Value, state)
	}
	rows.write(w)
}

// WriteTerraform writes one resource that holds all of the tags.
func (l TagList) WriteTerraform(w io.Writer) {
	group := l[0].ResourceID
	label := strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return '_'
		}
		return r
	}, group)
	width := 0
	for _, tag := range l {
		width = max(width, len(hclString(tag.Key)))
	}
	fmt.Fprintf(w, "resource \"aws_autoscaling_group_tag\" \"autoscaler_%s\" {\n  for_each = {\n", label)
	for _, tag := range l {
		fmt.Fprintf(w, "    %-*s = %s\n", width, hclString(tag.Key), hclString(tag.Value))
	}
	fmt.Fprintf(w, `  }

  autoscaling_group_name = %s

  tag {
    key                 = each.key
    value               = each.value
    propagate_at_launch = false
  }
}
`, hclString(group))
}

// hclString quotes text so that Terraform evaluates none of it.
func hclString(text string) string {
	var quoted strings.Builder
	for _, r := range strings.NewReplacer(`\`, `\\`, `"`, `\"`, "${", "$${", "%{", "%%{").Replace(text) {
		if unicode.IsPrint(r) {
			quoted.WriteRune(r)
		} else {
			fmt.Fprintf(&quoted, `\U%08x`, r)
		}
	}
	return `"` + quoted.String() + `"`
}
