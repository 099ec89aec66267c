package move

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
)

// RecordTag holds what must outlive the process of a source's latest step.
const RecordTag = "asg-provider/move-state"

// The target comes last, since a group's name may hold spaces.
const (
	recordFormat = "v2 %s since=%s failures=%d stalls=%d nodes=%d goal=%d for=%s"
	formatV1     = "v1 %s since=%s failures=%d stalls=%d source=%d goal=%d extra=%d"
	targetField  = " target="
	// longestRef keeps a record within the 256 characters of a tag's value.
	longestRef = 128
	// clockSkew is how far ahead of ours another process's clock may be.
	clockSkew = time.Hour
)

// phase is how far a step has come, or how it ended.
type phase string

const (
	// launching: nodes that the step asked for have yet to join the cluster.
	launching phase = "launching"
	// bought: they have joined, and no old node has been offered since.
	bought phase = "bought"
	// moving: old nodes are being offered.
	moving phase = "moving"
	// failed: the launch fell short, and its target is left alone for a while.
	failed phase = "failed"
	// stalled: no old node went in time, and the whole move pauses.
	stalled phase = "stalled"
	// unjoined and unhealthy: a replacement has stopped, because its new nodes or their pods did not become ready.
	unjoined  phase = "unjoined"
	unhealthy phase = "unhealthy"
)

// record is the content of RecordTag. The zero value stands for no tag.
type record struct {
	phase phase
	// since is when the phase began, or when an old node last went during it.
	since time.Time
	// failures counts the target's failed launches in a row, and stalls the steps
	// in a row in which no old node went.
	failures, stalls int
	// nodes is the source's size when the step began, of which a bound may be a percentage.
	nodes int
	// target is the ref of the node group of the latest launch, and goal the size asked for.
	target string
	goal   int
	// generation is a digest of the plan's.
	generation string
}

// ref is a node group's id, or a digest of a very long one.
func ref(id string) string {
	if len(id) <= longestRef {
		return id
	}
	return digest(id)
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// active reports whether a step is under way.
func (r record) active() bool { return r.phase == launching || r.phase == bought || r.phase == moving }

func (r record) stopped() bool { return r.phase == unjoined || r.phase == unhealthy }

func (r record) enter(next phase, now time.Time) record {
	r.phase = next
	r.since = now
	return r
}

// retryAt is the end of the pause that follows a failure or a stall.
func (r record) retryAt() time.Time {
	doubled := func(first, longest time.Duration, count int) time.Time {
		return r.since.Add(min(first<<min(count-1, 10), longest))
	}
	switch {
	case r.phase == failed && r.failures > 0:
		return doubled(firstRetry, longestRetry, r.failures)
	case r.phase == stalled && r.stalls > 0:
		return doubled(firstPause, longestPause, r.stalls)
	}
	return r.since
}

func (r record) retryText() string { return "next try at " + r.retryAt().UTC().Format(time.RFC3339) }

func (r record) String() string {
	if r == (record{}) {
		return ""
	}
	const none = "-" // Sscanf needs a word.
	return fmt.Sprintf(recordFormat, r.phase, r.since.UTC().Format(time.RFC3339), r.failures, r.stalls, r.nodes, r.goal, cmp.Or(r.generation, none)) +
		targetField + r.target
}

// phasesOfV1 carries on a step that was stored in the first format. One that had
// moved its pods is over, like one that failed and has no pause to serve.
var phasesOfV1 = map[phase]phase{"launching": launching, "draining": moving, "moved": failed, "failed": failed, "stalled": stalled}

func readRecord(tags map[string]string, now time.Time) (r record, err error) {
	text, tagged := tags[RecordTag]
	if !tagged {
		return r, nil
	}
	var since string
	fields, target, complete := strings.Cut(text, targetField)
	if strings.HasPrefix(text, "v1 ") {
		_, err = fmt.Sscanf(fields, formatV1, &r.phase, &since, &r.failures, &r.stalls, &r.nodes, &r.goal, new(int))
		r.phase = phasesOfV1[r.phase]
	} else {
		_, err = fmt.Sscanf(fields, recordFormat, &r.phase, &since, &r.failures, &r.stalls, &r.nodes, &r.goal, &r.generation)
	}
	if err == nil {
		r.since, err = time.Parse(time.RFC3339, since)
	}
	r.target = target
	r.generation = strings.TrimPrefix(r.generation, "-")
	if err != nil || !complete || !slices.Contains([]phase{launching, bought, moving, failed, stalled, unjoined, unhealthy}, r.phase) || min(r.failures, r.stalls, r.nodes, r.goal) < 0 {
		return record{}, fmt.Errorf("tag %s is not in the format that this release writes", RecordTag)
	}
	if r.since.Sub(now) > clockSkew {
		return record{}, fmt.Errorf("tag %s is dated in the future", RecordTag)
	}
	return r, nil
}
