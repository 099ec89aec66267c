package inspect

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/failure"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/pricing"
	"github.com/asgprovider/asg-provider/internal/templates"
)

// GroupList is the answer of the groups command.
type GroupList struct {
	Groups []GroupSummary `json:"groups"`
	// Cost is that of all the groups' instances.
	Cost pricing.Cost `json:"cost"`
	// Notes say what is left out, and why.
	Notes []string `json:"notes,omitempty"`
}

// GroupSummary is one node group.
type GroupSummary struct {
	ID        string         `json:"id"`
	Min       int            `json:"min"`
	Max       int            `json:"max"`
	Target    int            `json:"target"`
	Instances map[string]int `json:"instances"`
	// Outdated counts the instances that the group would no longer launch.
	Outdated    int            `json:"outdated"`
	Types       []string       `json:"types"`
	Zones       []string       `json:"zones"`
	Market      string         `json:"market"`
	Price       pricing.Price  `json:"price"`
	Cost        pricing.Cost   `json:"cost"`
	LastFailure *LaunchFailure `json:"lastFailure,omitempty"`
	// Caps are the reasons for a Max below the group's own.
	Caps []CapStatus `json:"caps,omitempty"`
}

// LaunchFailure is a recent failure that no later launch has made good.
type LaunchFailure struct {
	Reason  failure.Reason `json:"reason"`
	Message string         `json:"message"`
	Time    time.Time      `json:"time"`
}

// ListGroups summarises every node group.
func (s *Survey) ListGroups(ctx context.Context) GroupList {
	var reads sync.WaitGroup
	reads.Go(func() { s.loadPrices(ctx) })
	reads.Go(func() { s.findOutdated(ctx) })
	history, err := s.history(ctx)
	s.applyCaps(ctx, history)
	reads.Wait()

	list := GroupList{Groups: []GroupSummary{}}
	if err != nil {
		list.Notes = append(list.Notes, "launch failures are unknown: "+awsapi.Describe(err))
	}
	for _, finding := range s.checkDiscovery() {
		list.Notes = append(list.Notes, finding.title())
	}
	for _, n := range s.NodeGroups {
		machines := s.Templates.Machines(n.Group.Name)
		summary := GroupSummary{
			ID: n.ID, Min: n.Min, Max: n.Max, Target: n.Target, Instances: map[string]int{},
			Types: typeNames(machines), Zones: n.Zones(), Market: marketOf(n.Group, machines), Price: s.Prices.Group(n.Group, n.Zone), Caps: capsOf(n),
			Cost:     s.Prices.Running(n, 0), // Only the server knows of extra nodes.
			Outdated: s.Outdated.Report(n.Group.Name).Count(n),
		}
		for _, instance := range n.Instances() {
			summary.Instances[instance.State]++
		}
		if failure := failure.Latest(history[n.Group.Name]); failure != nil {
			summary.LastFailure = &LaunchFailure{failure.Reason, failure.Message, failure.Time}
		}
		list.Groups = append(list.Groups, summary)
		list.Cost = list.Cost.Plus(summary.Cost)
	}
	return list
}

func typeNames(machines []templates.Machine) []string {
	names := []string{}
	for _, machine := range machines {
		if !slices.Contains(names, machine.Name) {
			names = append(names, machine.Name)
		}
	}
	return names
}

func marketOf(group *awsapi.Group, machines []templates.Machine) string {
	template := awsapi.Market("unknown")
	if len(machines) > 0 {
		template = machines[0].Market
	}
	if markets := group.Markets(template); len(markets) == 1 {
		return string(markets[0])
	}
	return "mixed"
}

// WriteText implements Report.
func (l GroupList) WriteText(w io.Writer) {
	rows := table{{"GROUP", "MIN", "MAX", "TARGET", "INSTANCES", "OUTDATED", "TYPES", "ZONES", "MARKET", "PRICE/H", "COST/H", "SAVING/H", "LAST FAILED LAUNCH"}}
	notes := slices.Clone(l.Notes)
	for _, g := range l.Groups {
		maximum := strconv.Itoa(g.Max)
		if len(g.Caps) > 0 {
			maximum += " (capped)"
		}
		for _, limit := range g.Caps {
			notes = append(notes, g.ID+" is "+limit.String())
		}
		var states []string
		for _, state := range sortedKeys(g.Instances) {
			states = append(states, fmt.Sprintf("%d %s", g.Instances[state], state))
		}
		failure := "-"
		if g.LastFailure != nil {
			failure = fmt.Sprintf("%s, %s", g.LastFailure.Reason, ago(g.LastFailure.Time))
		}
		rows.add(g.ID, strconv.Itoa(g.Min), maximum, strconv.Itoa(g.Target), some(states, len(states)), strconv.Itoa(g.Outdated), some(g.Types, 2), some(g.Zones, 3), g.Market,
			priceText(g.Price), costText(g.Cost), savingText(g.Cost), failure)
	}
	rows.write(w)
	fmt.Fprintf(w, "\nCost: %s\n", fleetCostText(l.Cost))
	writeNotes(w, notes)
}

func ago(t time.Time) string { return fmt.Sprintf("%.0fm ago", max(0, time.Since(t).Minutes())) }

func writeNotes(w io.Writer, notes []string) {
	if len(notes) > 0 {
		fmt.Fprintln(w)
	}
	for _, note := range notes {
		fmt.Fprintln(w, "Note: "+Plain(note))
	}
}
