// Package window reads and answers for the days and hours in which drains may start.
package window

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone database.
	"unicode"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// Tag confines the start of a group's drains, for moves and for replacement.
const Tag = "asg-provider/move-window"

const (
	minutesInDay = 24 * 60
	example      = "Mon-Fri 09:00-17:00 Europe/Berlin"
)

// Window is hours on some days of the week. Hours that pass midnight belong to the
// day on which they begin.
type Window struct {
	days [7]bool
	// opens and closes are minutes after midnight on the zone's clocks.
	opens, closes int
	zone          *time.Location
	text          string
}

var (
	dash  = regexp.MustCompile(`\s*[-–—]\s*`)
	hours = regexp.MustCompile(`^(\d\d?)(?::(\d\d))?-(\d\d?)(?::(\d\d))?$`)
)

// Of is the group's window, or nil if it has none.
func Of(group *awsapi.Group) (*Window, error) {
	text, given, err := group.OwnTag(Tag)
	if err != nil || !given {
		return nil, err
	}
	return Parse(text)
}

// Parse reads days, hours or both, and then a time zone.
func Parse(text string) (*Window, error) {
	w := &Window{closes: minutesInDay, text: strings.Join(strings.Fields(text), " ")}
	words := strings.FieldsFunc(dash.ReplaceAllString(w.text, "-"), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if err := w.read(words); err != nil {
		return nil, fmt.Errorf("tag %s %w; write it like %s", Tag, err, example)
	}
	return w, nil
}

func (w *Window) read(words []string) error {
	if len(words) < 2 {
		return errors.New("needs days or hours, and a time zone")
	}
	last := len(words) - 1
	if w.zone = zoneNamed(words[last]); w.zone == nil {
		return fmt.Errorf("ends in %.40q, which is not the name of a time zone", words[last])
	}
	hasHours := false
	for _, word := range words[:last] {
		match := hours.FindStringSubmatch(word)
		switch {
		case match == nil:
			if !w.addDays(word) {
				return fmt.Errorf("has %.40q, which is neither days nor hours", word)
			}
		case hasHours:
			return errors.New("has more than one range of hours")
		default:
			hasHours = true
			w.opens = minuteOf(match[1], match[2])
			w.closes = minuteOf(match[3], match[4])
			if min(w.opens, w.closes) < 0 || w.opens == w.closes || w.opens == minutesInDay {
				return fmt.Errorf("has %q, which is not two different times of day", word)
			}
		}
	}
	if w.days == [7]bool{} {
		w.addDays("sun-sat")
	}
	return nil
}

// minuteOf is negative for a time that no day has.
func minuteOf(hourText, minuteText string) int {
	hour, _ := strconv.Atoi(hourText)
	minute, _ := strconv.Atoi(minuteText)
	if minute >= 60 || hour*60+minute > minutesInDay {
		return -1
	}
	return hour*60 + minute
}

// addDays takes a day or a range of them, and reports whether it was one.
func (w *Window) addDays(word string) bool {
	from, to, isRange := strings.Cut(word, "-")
	if !isRange {
		to = from
	}
	first, last := dayNamed(from), dayNamed(to)
	if first < 0 || last < 0 {
		return false
	}
	for i := range (last-first+7)%7 + 1 {
		w.days[(first+i)%7] = true
	}
	return true
}

// dayNamed takes three letters or more of a day's name. It is negative for anything else.
func dayNamed(word string) int {
	names := []string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}
	return slices.IndexFunc(names, func(name string) bool { return len(word) >= 3 && strings.HasPrefix(name, strings.ToLower(word)) })
}

var letters = regexp.MustCompile(`[a-z]+`)

// zoneNamed also tries the letter cases that zones usually have. It is nil for no zone.
func zoneNamed(name string) *time.Location {
	titled := letters.ReplaceAllStringFunc(strings.ToLower(name), func(word string) string { return strings.ToUpper(word[:1]) + word[1:] })
	for _, spelling := range []string{name, titled, strings.ToUpper(name)} {
		// Local would be the container's zone, which is no choice of the operator's.
		if zone, err := time.LoadLocation(spelling); err == nil && zone != time.Local {
			return zone
		}
	}
	return nil
}

// Open reports whether a drain may start. A nil Window is always open.
func (w *Window) Open(now time.Time) bool {
	if w == nil {
		return true
	}
	now = now.In(w.zone)
	day, minute := now.Weekday(), now.Hour()*60+now.Minute()
	if w.opens < w.closes {
		return w.days[day] && minute >= w.opens && minute < w.closes
	}
	return w.days[day] && minute >= w.opens || w.days[(day+6)%7] && minute < w.closes
}

// String is the window as it was written.
func (w *Window) String() string { return w.text }
