package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/grouptags"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// optionTags reports the two options that the server cannot hold back while the
// autoscaler reads a group's start-up time.
func (c *groupCheck) optionTags(options *templates.Options) {
	const consequence = "from autoscaler 1.35 its booting nodes count as unready, and may be ordered twice"
	if options != nil && options.MaxNodeProvisionTime != nil {
		c.report(Warning, "zero-startup-time", "has a maxnodeprovisiontime tag, which costs it the autoscaler's --max-node-startup-time", consequence,
			"delete the tag, and set the autoscaler's --max-node-provision-time")
	}
	if options != nil && options.ZeroOrMaxNodeScaling != nil && *options.ZeroOrMaxNodeScaling {
		c.report(Warning, "zero-startup-time", "has a zeroormaxnodescaling tag, which costs it the autoscaler's --max-node-startup-time", consequence,
			"delete the tag, unless the nodes are ready as soon as they register")
	}
}

func (c *groupCheck) unknownTags() {
	for _, key := range sortedKeys(c.group.Tags) {
		if nearest, mistaken := grouptags.Mistaken(key); mistaken {
			c.report(Warning, "unknown-tag", "has the tag "+key+", which nothing reads", "it has no effect", correctKey(nearest))
		}
	}
}

func correctKey(nearest string) string { return "correct or delete it; the nearest key is " + nearest }

func (s *Survey) checkTagsFile() (findings []Finding) {
	if s.TagsFile == nil {
		return nil
	}
	for _, entry := range s.TagsFile.Entries() {
		report := func(message, consequence, fix string) {
			message = fmt.Sprintf("%s, line %d: %s", s.TagsFile.Path(), entry.Line, message)
			findings = append(findings, Finding{Severity: Warning, Code: "unused-tags-entry", Message: message, Consequence: consequence, Fix: fix})
		}
		for _, key := range sortedKeys(entry.Tags) {
			if nearest, mistaken := grouptags.Mistaken(key); mistaken {
				report("nothing reads tag "+key, "it has no effect", correctKey(nearest))
			} else if !strings.HasPrefix(key, templates.TagPrefix) && !strings.HasPrefix(key, awsapi.OwnTagPrefix) {
				report("nothing reads tag "+key+" from the file", "it has no effect", "start its key with "+templates.TagPrefix+" or "+awsapi.OwnTagPrefix+"; discovery tags belong in AWS")
			}
		}
		if !slices.ContainsFunc(s.Discovery.Groups, func(g *awsapi.Group) bool { return entry.Match.MatchString(g.Name) }) {
			report(entry.Match.String()+" matches no managed group", "its tags have no effect", "match the Auto Scaling group's name, letter case too, with a regular expression")
		}
	}
	return findings
}
