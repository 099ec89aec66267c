package main

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/asgprovider/asg-provider/internal/inspect"
)

// outcome is the first word of a result.
type outcome string

const (
	held   outcome = "held"
	broken outcome = "BROKEN"
	// noted is for a question to which the provider needs no particular answer.
	noted outcome = "noted"
	// unfinished means that an experiment could not get its answer.
	unfinished outcome = "UNFINISHED"
)

// What rests on the measurements. The first four are promises in docs/guarantees.md.
const (
	keepsNodes      = "AWS does not choose a running node to end"
	decrementOnce   = "An instance is decremented once"
	writesAddUp     = "Writes add up"
	killable        = "The process can be killed at any time"
	scales          = "Groups grow from zero, and shrink by the nodes that are named"
	seesFailures    = "A failed launch is reported, with AWS's message"
	healsAfterFence = "A fence only delays the replacement of an unhealthy instance"
	launchesAtOnce  = "The shipped policy allows synchronous launches and split zones"
)

type result struct {
	outcome                           outcome
	experiment, assumed, saw, atStake string
}

// identifying finds ARNs, account ids, and the encoded details of a denial.
var identifying = regexp.MustCompile(`arn:aws[\w-]*:[^\s"']+|\b\d{12}\b|Encoded authorization failure message: \S+`)

// printer is the only way to the terminal, so that all output can be shared.
type printer struct {
	mu  sync.Mutex
	out io.Writer
}

func (p *printer) printf(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprint(p.out, identifying.ReplaceAllString(fmt.Sprintf(format, args...), "[redacted]"))
}

// report prints the results, and fails unless each has held or been noted.
func (p *printer) report(results []result, took time.Duration) error {
	counts := map[outcome]int{}
	for _, r := range results {
		counts[r.outcome]++
		p.printf("\n%-10s %s\n", r.outcome, r.experiment)
		if r.assumed != "" {
			p.printf("  assumed:  %s\n", r.assumed)
		}
		label := "saw:"
		for line := range strings.Lines(r.saw) {
			p.printf("  %-9s %s\n", label, inspect.Plain(strings.TrimSpace(line)))
			label = ""
		}
		if r.outcome == broken {
			p.printf("  at stake: %s\n", r.atStake)
		}
	}
	p.printf(`
Not measured: the order of activities in a partly filled launch, which needs a real
shortage; and the throttle rates of Auto Scaling and EKS, which your clusters share.

Held: %d. Noted: %d. Broken: %d. Unfinished: %d. Took %s.
`, counts[held], counts[noted], counts[broken], counts[unfinished], took.Round(time.Second))
	if counts[broken]+counts[unfinished] > 0 {
		return fmt.Errorf("broken: %d, unfinished: %d", counts[broken], counts[unfinished])
	}
	return nil
}
