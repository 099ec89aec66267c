package move

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// The tags with which a source asks for a move. Only Tag is needed.
const (
	Tag           = "asg-provider/move-to"
	ExtraNodesTag = "asg-provider/move-extra-nodes"
	TimeoutTag    = "asg-provider/move-timeout"
)

const (
	defaultExtraNodes = 3
	// defaultTimeout outlasts the autoscaler's own defaults: ten minutes without scale-down
	// after a scale-up, and five before an unremovable node is checked again.
	defaultTimeout                  = 20 * time.Minute
	shortestTimeout, longestTimeout = time.Minute, 6 * time.Hour
)

// Settings is what a source's tags say.
type Settings struct {
	// Pattern is nil for a group that asks for no move.
	Pattern *regexp.Regexp
	// Extra bounds the targets' empty nodes and open slots. A percentage is of the source.
	Extra      Bound
	extraGiven bool
	// Timeout is how long a step lasts if no old node goes.
	Timeout time.Duration
}

// ReadSettings reads the tags as people type them.
func ReadSettings(tags map[string]string) (Settings, error) {
	s := Settings{Extra: Bound{Number: defaultExtraNodes}, Timeout: defaultTimeout}
	seen := map[string]string{}
	for key, value := range tags {
		for _, tag := range [...]string{Tag, ExtraNodesTag, TimeoutTag} {
			if !strings.EqualFold(strings.TrimSpace(key), tag) {
				continue
			}
			value = strings.TrimSpace(value)
			if earlier, twice := seen[tag]; twice && earlier != value {
				return Settings{}, fmt.Errorf("tag %s is given twice, in different spellings", tag)
			}
			seen[tag] = value
			if err := s.set(tag, value); err != nil {
				return Settings{}, fmt.Errorf("tag %s %w", tag, err)
			}
		}
	}
	return s, nil
}

func (s *Settings) set(tag, value string) (err error) {
	switch tag {
	case Tag:
		if value == "" {
			return errors.New("is empty, and must be a regular expression such as ^spot-")
		}
		if s.Pattern, err = regexp.Compile(value); err != nil {
			return fmt.Errorf("must be a regular expression such as ^spot-: %w", err)
		}
	case ExtraNodesTag:
		s.extraGiven = true
		return s.Extra.Set(value)
	case TimeoutTag:
		s.Timeout, err = time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(value), "")))
		if err != nil || s.Timeout < shortestTimeout || s.Timeout > longestTimeout {
			return errors.New("must be a duration from 1m to 6h")
		}
	}
	return nil
}
