package awsapi

import (
	"fmt"
	"maps"
	"strings"
)

// OwnTagPrefix starts the tags that only this provider reads. Their letter
// case does not matter.
const OwnTagPrefix = "asg-provider/"

// TagsFile gives groups tags that they do not have in AWS. See grouptags.File.
type TagsFile interface {
	Path() string
	TagsFor(group string) map[string]string
}

// UseTagsFile fills in FileTags on every group that the client returns. Call
// it before the first request.
func (c *Client) UseTagsFile(file TagsFile) { c.tagsFile = file }

func (c *Client) withFileTags(group *Group) *Group {
	if c.tagsFile != nil {
		group.FileTags, group.TagsFile = c.tagsFile.TagsFor(group.Name), c.tagsFile.Path()
	}
	return group
}

// EffectiveTags is Tags with FileTags laid over them, for everything that a tag
// can set. Discovery, ownership and fences must read Tags. Do not change the result.
func (g *Group) EffectiveTags() map[string]string {
	if len(g.FileTags) == 0 {
		return g.Tags
	}
	tags := maps.Clone(g.FileTags)
	for key, value := range g.Tags {
		usual := key
		if folded := strings.ToLower(strings.TrimSpace(key)); strings.HasPrefix(folded, OwnTagPrefix) {
			usual = folded
		}
		if _, replaced := g.FileTags[usual]; !replaced {
			tags[key] = value
		}
	}
	return tags
}

// OwnTag finds one of this provider's tags among EffectiveTags, whatever its letter case
// and spacing. It is an error if two spellings give it different values.
func (g *Group) OwnTag(tag string) (value string, given bool, err error) {
	for key, text := range g.EffectiveTags() {
		if !strings.EqualFold(strings.TrimSpace(key), tag) {
			continue
		}
		if given && value != strings.TrimSpace(text) {
			return "", true, fmt.Errorf("tag %s is given twice, in different spellings", tag)
		}
		value = strings.TrimSpace(text)
		given = true
	}
	return value, given, nil
}
