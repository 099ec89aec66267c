package inspect

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/asgprovider/asg-provider/internal/asg/nodegroup"
	"github.com/asgprovider/asg-provider/internal/provider"
)

// These keep the table on the screen. JSON and YAML have every write in full.
const shownWrites, widestWrite = 15, 50

var fenceMeanings = map[nodegroup.FenceState]string{
	nodegroup.FenceUp:       "the Terminate process is suspended for a while, so that AWS ends no busy node",
	nodegroup.FenceDenied:   "the Terminate process could not be suspended, so AWS may end a busy node",
	nodegroup.FenceForeign:  "the Terminate process is suspended; this server takes over if the other has gone",
	nodegroup.FenceUntagged: "the Terminate process is suspended, and the group has no room for a tag that says by whom",
}

// WriteText implements Report.
func (s Status) WriteText(w io.Writer) {
	table{
		{"Server:", fmt.Sprintf("%s in %s, started %s", s.Version, s.Region, s.ago(&s.Started))},
		{"Last read of AWS:", s.ago(s.LastSync)},
		{"Last autoscaler loop:", s.ago(s.LastLoop)},
		{"Cost:", fleetCostText(s.Cost)},
	}.write(w)
	notes := s.serverNotes()
	if len(s.Groups) > 0 {
		rows := table{{"GROUP", "MIN", "MAX", "TARGET", "NOT LAUNCHED", "NOT JOINED", "OUTDATED", "COST/H", "SAVING/H", "MOVE", "LAST FAILED LAUNCH"}}
		for _, g := range s.Groups {
			rows.add(s.groupRow(g)...)
			notes = append(notes, s.groupNotes(g)...)
		}
		fmt.Fprintln(w)
		rows.write(w)
	}
	if len(s.Writes) > 0 {
		rows := table{{"TIME", "GROUP", "FROM", "TO", "REQUEST", "OUTCOME"}}
		for _, write := range s.Writes[max(0, len(s.Writes)-shownWrites):] {
			to := provider.CallerProvider
			if write.Caller == provider.CallerProvider {
				to = "AWS"
			}
			rows.add(write.Time.UTC().Format(time.RFC3339), write.Group, write.Caller, to, shortened(write.What), write.Outcome)
		}
		fmt.Fprintln(w)
		rows.write(w)
	}
	if len(s.Writes) > shownWrites {
		notes = append(notes, fmt.Sprintf("-o yaml lists all %d remembered writes", len(s.Writes)))
	}
	writeNotes(w, notes)
}

func shortened(what string) string {
	if len(what) > widestWrite {
		return fmt.Sprintf("%.*s...", widestWrite, what)
	}
	return what
}

func (s Status) groupRow(g GroupStatus) []string {
	maximum := strconv.Itoa(g.Max)
	move, failure := "-", "-"
	if len(g.Caps) > 0 {
		maximum += " (capped)"
	} else if g.Target >= g.Max {
		maximum += " (reached)"
	}
	if g.Move != nil {
		move = string(g.Move.State)
	}
	if g.LastFailure != nil {
		failure = fmt.Sprintf("%s, %s", g.LastFailure.Reason, s.ago(&g.LastFailure.Time))
	}
	return []string{
		g.ID, strconv.Itoa(g.Min), maximum, strconv.Itoa(g.Target), strconv.Itoa(g.OpenSlots), strconv.Itoa(len(g.WithoutNode)),
		strconv.Itoa(g.Outdated), costText(g.Cost), savingText(g.Cost), move, failure,
	}
}

func (s Status) groupNotes(g GroupStatus) (notes []string) {
	for _, limit := range g.Caps {
		notes = append(notes, fmt.Sprintf("%s: capped for another %s, because %s", g.ID, duration.HumanDuration(max(0, limit.Until.Sub(s.Time))), limit.Message))
	}
	if len(g.WithoutNode) > 0 {
		var instances []string
		for _, instance := range g.WithoutNode {
			instances = append(instances, fmt.Sprintf("%s (%s)", instance.ID, duration.HumanDuration(time.Duration(instance.Seconds)*time.Second)))
		}
		notes = append(notes, g.ID+": in service with no Node: "+some(instances, 5))
	}
	if g.Fence != nil {
		notes = append(notes, fmt.Sprintf("%s: fence: %s, %s: %s",
			g.ID, g.Fence.State, duration.HumanDuration(s.Time.Sub(g.Fence.Since)), fenceMeanings[nodegroup.FenceState(g.Fence.State)]))
	}
	if g.Fence != nil && g.Fence.Obstacle != "" {
		notes = append(notes, g.ID+": the fence cannot be lifted: "+g.Fence.Obstacle+"; the server's log says what to do")
	}
	if g.LastFailure != nil {
		notes = append(notes, g.ID+": last failure: "+g.LastFailure.Message)
	}
	if g.Move != nil {
		for _, note := range g.Move.Notes() {
			notes = append(notes, g.ID+": "+note)
		}
	}
	for _, note := range g.Notes {
		notes = append(notes, g.ID+": "+note)
	}
	return notes
}

func (s Status) serverNotes() (notes []string) {
	switch {
	case !s.Ready:
		notes = append(notes, "the server is waiting for its first read of AWS; its log says why")
	case len(s.Groups) == 0:
		notes = append(notes, "no group is managed; provider-server check says why")
	case s.LastLoop == nil:
		notes = append(notes, "no autoscaler has called this server; if there are two replicas, ask the other")
	}
	if s.ReadOnly {
		notes = append(notes, "the server refuses every write, because of --read-only")
	}
	return notes
}

// ago counts by the server's clock, which may not be the reader's.
func (s Status) ago(t *time.Time) string {
	if t == nil {
		return "never"
	}
	return duration.HumanDuration(max(0, s.Time.Sub(*t))) + " ago"
}
