package scale

import (
	"fmt"
	"strings"
	"time"
)

// FenceTag records a fence. Its value is "NONCE provider" or, if the group's owner had
// suspended Terminate first, "NONCE owner". Later releases must go on reading it.
//
// The nonce is ID.SINCE.WRITTEN: when the suspension began and when the tag was written,
// in Unix time by AWS's clock. So no two machines' clocks are ever compared.
const FenceTag = "asg-provider/fence-v2"

// foreignTag is a fence of another process's. Its times are on our clock.
type foreignTag struct {
	value            string
	since, writtenAt time.Time
}

func (g *Group) newFenceTag(since time.Time, ownerFirst bool) string {
	suspender := "provider"
	if ownerFirst {
		suspender = "owner"
	}
	skew := g.read.ClockSkew
	return fmt.Sprintf("%s.%d.%d %s", g.newID(), since.Add(skew).Unix(), g.now.Add(skew).Unix(), suspender)
}

// readForeignTag dates a tag by its nonce. One that has no times, or times
// still to come, counts from now.
func (g *Group) readForeignTag(value string) *foreignTag {
	tag := &foreignTag{value: value, since: g.now, writtenAt: g.now}
	_, times, _ := strings.Cut(value, ".")
	var since, written int64
	if _, err := fmt.Sscanf(times, "%d.%d", &since, &written); err == nil {
		tag.since = earlier(g.now, time.Unix(since, 0).Add(-g.read.ClockSkew))
		tag.writtenAt = earlier(g.now, time.Unix(written, 0).Add(-g.read.ClockSkew))
	}
	return tag
}

func saysOwnerFirst(tag string) bool { return strings.HasSuffix(tag, " owner") }
