package awsapi

import (
	"strconv"

	"mvdan.cc/sh/v3/syntax"
)

// GroupCommand starts an AWS CLI command on a group, for people to paste into
// a shell. The name stays text, whatever it holds.
func GroupCommand(command, group string) string {
	quoted, err := syntax.Quote(group, syntax.LangBash)
	if err != nil { // Only for a NUL, which AWS does not allow in names.
		quoted = strconv.Quote(group)
	}
	return "aws autoscaling " + command + " --auto-scaling-group-name=" + quoted
}
