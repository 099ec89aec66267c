package asg

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// A marker is stored in the group's tags, in a format that later releases must
// go on reading:
//
//	asg-provider/fence    v1 EXPIRES CEILING only|except COUNT
//	asg-provider/fence.N  digests of instance ids, joined; N counts from 1
const (
	markerTag    = "asg-provider/fence"
	markerFormat = "v1 %d %d %s %d"
	digestLength = 8
	// FenceTags is how many tags a fence usually needs at most.
	FenceTags = 3
	// shortList is how many instances those can name.
	shortList = (FenceTags - 1) * awsapi.MaxTagValueLength / digestLength
)

// marker records a fence, so that any process can undo exactly that.
type marker struct {
	expires time.Time
	ceiling int
	// digests names the instances that we protected or, if except is set, those
	// that their owner had: a group has too few tags to list thousands.
	digests map[string]bool
	except  bool
}

func newMarker(ours, theirs []string, ownerProtectsNew bool) marker {
	m := marker{digests: map[string]bool{}, except: len(ours) > shortList && len(theirs) < len(ours) && !ownerProtectsNew}
	if m.except {
		ours = theirs
	}
	for _, id := range ours {
		m.digests[digest(id)] = true
	}
	return m
}

// keep carries over instances that a stale read did not list.
func (m marker) keep(earlier marker) {
	if !m.except && !earlier.except {
		maps.Copy(m.digests, earlier.digests)
	}
}

func digest(instanceID string) string {
	sum := sha256.Sum256([]byte(instanceID))
	return hex.EncodeToString(sum[:digestLength/2])
}

// covers reports whether protection on the instance is the fence's.
func (m marker) covers(instanceID string) bool { return m.digests[digest(instanceID)] != m.except }

func (m marker) asTags() map[string]string {
	list := "only"
	if m.except {
		list = "except"
	}
	tags := map[string]string{markerTag: fmt.Sprintf(markerFormat, m.expires.Unix(), m.ceiling, list, len(m.digests))}
	for digests := range slices.Chunk(slices.Sorted(maps.Keys(m.digests)), awsapi.MaxTagValueLength/digestLength) {
		tags[markerTag+"."+strconv.Itoa(len(tags))] = strings.Join(digests, "")
	}
	return tags
}

// readMarker returns the marker and its tags' keys, or nil if there is none or
// it is damaged. Guessing could remove protection that the user set.
func readMarker(tags map[string]string) (*marker, []string) {
	header, present := tags[markerTag]
	if !present {
		return nil, nil
	}
	m := &marker{digests: map[string]bool{}}
	var expires int64
	var list string
	var count int
	if _, err := fmt.Sscanf(header, markerFormat, &expires, &m.ceiling, &list, &count); err != nil {
		return nil, nil
	}
	m.expires, m.except = time.Unix(expires, 0), list == "except"
	keys := []string{markerTag}
	for {
		key := markerTag + "." + strconv.Itoa(len(keys))
		joined, present := tags[key]
		if !present {
			break
		}
		keys = append(keys, key)
		for ; len(joined) >= digestLength && len(m.digests) < count; joined = joined[digestLength:] {
			m.digests[joined[:digestLength]] = true
		}
	}
	if len(m.digests) != count {
		return nil, nil
	}
	return m, keys
}
