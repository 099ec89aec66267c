package window_test

import (
	"strings"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/window"
)

func TestAWindowIsOpenOnItsZonesClocks(t *testing.T) {
	// Times are in UTC. 2026-01-05 and 2026-07-06 are Mondays.
	officeHours := map[string]bool{
		"2026-01-05 07:59": false, "2026-01-05 08:00": true, "2026-01-09 15:59": true, "2026-01-09 16:00": false, "2026-01-10 12:00": false,
		"2026-07-06 07:00": true, "2026-07-06 15:00": false,
	}
	for text, times := range map[string]map[string]bool{
		"Mon-Fri 09:00-17:00 Europe/Berlin":                 officeHours,
		" monday – FRIDAY,  9:00 - 17:00 europe/berlin\r\n": officeHours,
		"9-17 mon,tues, wed thu fri EUROPE/BERLIN":          officeHours,
		"Sat 22:00-04:00 utc":                               {"2026-01-10 03:00": false, "2026-01-10 22:00": true, "2026-01-11 03:59": true, "2026-01-11 04:00": false, "2026-01-11 23:00": false},
		"Fri-Mon america/new_york":                          {"2026-01-06 04:59": true, "2026-01-06 05:00": false, "2026-01-11 12:00": true},
		"20:00-24:00 UTC":                                   {"2026-01-07 23:59": true, "2026-01-08 00:00": false},
		"20:00-00:00 Etc/GMT-1":                             {"2026-01-07 22:59": true, "2026-01-07 23:00": false},
	} {
		w, err := window.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		for at, want := range times {
			if now, err := time.Parse("2006-01-02 15:04", at); err != nil || w.Open(now) != want {
				t.Errorf("%q at %s: want open = %t (%v)", text, at, want, err)
			}
		}
	}
}

func TestAnUnreadableWindowNamesItsFault(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "needs days or hours",
		"UTC":                    "needs days or hours",
		"Mon-Fri 09:00-17:00":    `"09:00-17:00", which is not the name of a time zone`,
		"Mon-Fri Europe/Berln":   "not the name of a time zone",
		"Mon-Fri local":          "not the name of a time zone",
		"Mon ../../etc/passwd":   "not the name of a time zone",
		"Mo-Fr 9-17 UTC":         `"Mo-Fr", which is neither`,
		"9am-5pm UTC":            "neither days nor hours",
		"09:00-25:00 UTC":        "two different times",
		"09:60-12:00 UTC":        "two different times",
		"09:00-09:00 UTC":        "two different times",
		"Mon 9-12 Tue 14-16 UTC": "more than one range",
	} {
		if _, err := window.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
