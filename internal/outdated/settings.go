package outdated

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// The tags with which a group asks for its nodes to be replaced.
const (
	ReplaceTag = "asg-provider/replace-outdated"
	MaxAgeTag  = "asg-provider/max-node-age"
)

const (
	day = 24 * time.Hour
	// shortestAge keeps a slip, such as 30m for 30 months, from replacing nodes without end.
	shortestAge = time.Hour
	longestAge  = 3650 * day
)

// Settings is what a group's tags ask for.
type Settings struct {
	Replace bool
	// MaxAge is 0 for no limit.
	MaxAge time.Duration
}

// OptsIn reports whether any node can be due for replacement.
func (s Settings) OptsIn() bool { return s != Settings{} }

// ReadSettings reads the tags as people type them. After an error it asks for nothing.
func ReadSettings(group *awsapi.Group) (s Settings, err error) {
	value, given, err := group.OwnTag(ReplaceTag)
	if err != nil {
		return Settings{}, err
	}
	if given {
		var readable bool
		if s.Replace, readable = nodegroup.YesOrNo(value); !readable {
			return Settings{}, fmt.Errorf("tag %s must be true or false", ReplaceTag)
		}
	}
	value, given, err = group.OwnTag(MaxAgeTag)
	if err != nil {
		return Settings{}, err
	}
	if given && !strings.EqualFold(value, "never") {
		if s.MaxAge = parseAge(value); s.MaxAge < shortestAge || s.MaxAge > longestAge {
			return Settings{}, fmt.Errorf("tag %s must be a duration from 1h to 3650d, such as 720h or 30d", MaxAgeTag)
		}
	}
	return s, nil
}

var daysFirst = regexp.MustCompile(`^(\d{1,4})d(?:ays?)?(.*)$`)

// parseAge is time.ParseDuration with days. It gives 0 for what it cannot read.
func parseAge(text string) time.Duration {
	text = strings.ToLower(strings.Join(strings.Fields(text), ""))
	var days int
	if match := daysFirst.FindStringSubmatch(text); match != nil {
		days, _ = strconv.Atoi(match[1])
		text = "0h" + match[2]
	}
	rest, err := time.ParseDuration(text)
	if err != nil {
		return 0
	}
	return time.Duration(days)*day + rest
}

func formatAge(age time.Duration) string {
	if age%day == 0 {
		return fmt.Sprintf("%dd", age/day)
	}
	return strings.Replace(age.String(), "h0m0s", "h", 1)
}
