package scale

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/asgprovider/asg-provider/internal/asg/capacity"
	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// The first format of fence protected instances one by one, and listed them in tags:
//
//	asg-provider/fence    v1 EXPIRES CEILING only|except COUNT
//	asg-provider/fence.N  digests of instance ids, joined; N counts from 1
const (
	fenceV1Tag   = "asg-provider/fence"
	digestLength = 8
)

// fenceV1 is read only to be lifted. Its expiry was set by another clock, and a
// takeover has no ceiling, so both are ignored.
type fenceV1 struct {
	header string
	keys   []string
	// digests names the instances that the fence protected or, if except is set,
	// those that their owner had.
	digests map[string]bool
	except  bool
}

// readFenceV1 returns nil if there is no such fence or its tags are damaged.
// Guessing could remove protection that the owner set.
func readFenceV1(tags map[string]string) *fenceV1 {
	header, present := tags[fenceV1Tag]
	if !present {
		return nil
	}
	f := &fenceV1{header: header, keys: []string{fenceV1Tag}, digests: map[string]bool{}}
	var expires, ceiling, count int
	var list string
	if _, err := fmt.Sscanf(header, "v1 %d %d %s %d", &expires, &ceiling, &list, &count); err != nil {
		return nil
	}
	f.except = list == "except"
	for {
		key := fenceV1Tag + "." + strconv.Itoa(len(f.keys))
		joined, present := tags[key]
		if !present {
			break
		}
		f.keys = append(f.keys, key)
		for ; len(joined) >= digestLength && len(f.digests) < count; joined = joined[digestLength:] {
			f.digests[joined[:digestLength]] = true
		}
	}
	if len(f.digests) != count {
		return nil
	}
	return f
}

// protected lists the instances whose protection is the fence's.
func (f *fenceV1) protected(g *awsapi.Group) (ids []string) {
	for _, instance := range g.Instances {
		sum := sha256.Sum256([]byte(instance.ID))
		if instance.Protected && capacity.PhaseOf(instance.State) != capacity.Leaving && f.digests[hex.EncodeToString(sum[:digestLength/2])] != f.except {
			ids = append(ids, instance.ID)
		}
	}
	return ids
}
