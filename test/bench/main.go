// Command bench measures a provider from outside: over real gRPC, against the
// simulated AWS. It reads CPU time and memory from /proc, so it needs Linux.
// See docs/benchmarks.md.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

type options struct {
	server, peer, baseline string
	runs                   int
	period                 time.Duration
	shape                  string
}

func main() {
	var o options
	flag.StringVar(&o.server, "server", "bin/provider-server", "the provider to measure")
	flag.StringVar(&o.peer, "peer", "", "upstream's example server, to measure beside it")
	flag.StringVar(&o.baseline, "baseline", "", "an earlier build of the provider, to measure beside it")
	flag.IntVar(&o.runs, "runs", 3, "interleaved runs, of which the median is shown")
	flag.DurationVar(&o.period, "for", 20*time.Minute, "length of the rest, moves and soak suites")
	flag.StringVar(&o.shape, "shape", "", "in the wide suite, only shapes whose name holds this")
	suite := flag.String("suite", "main", "main, loop, reads, wide, stalled, rest, moves or soak")
	floor := flag.String("floor", "", "serve empty handlers on this socket; the benchmark starts this itself")
	flag.Parse()
	if *floor != "" {
		serveFloor(*floor)
	}
	run, known := map[string]func(options){"main": compare, "loop": compareLoops, "reads": compareReads, "wide": wide, "stalled": stalledClients, "rest": rest, "moves": moves, "soak": soak}[*suite]
	if !known || o.runs < 1 {
		log.Fatal("-suite must be main, loop, reads, wide, stalled, rest, moves or soak, and -runs at least 1")
	}
	run(o)
}

// must panics rather than exits, so that deferred calls stop the servers.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func quantile[T time.Duration | float64](samples []T, q float64) T {
	return slices.Sorted(slices.Values(samples))[int(q*float64(len(samples)))]
}

// results is samples by row and column, printed as medians in a Markdown table.
type results struct {
	mu            sync.Mutex
	rows, columns []string
	samples       map[[2]string][]float64
}

func (r *results) add(row, column string, sample float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.samples == nil {
		r.samples = map[[2]string][]float64{}
	}
	if !slices.Contains(r.rows, row) {
		r.rows = append(r.rows, row)
	}
	if !slices.Contains(r.columns, column) {
		r.columns = append(r.columns, column)
	}
	r.samples[[2]string{row, column}] = append(r.samples[[2]string{row, column}], sample)
}

// median is zero for a cell without samples.
func (r *results) median(row, column string) float64 {
	if samples := r.samples[[2]string{row, column}]; len(samples) > 0 {
		return quantile(samples, 0.5)
	}
	return 0
}

func (r *results) print() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.rows) == 0 {
		return
	}
	fmt.Printf("| | %s |\n|---%s|\n", strings.Join(r.columns, " | "), strings.Repeat("|---:", len(r.columns)))
	for _, row := range r.rows {
		cells := make([]string, len(r.columns))
		for i, column := range r.columns {
			if len(r.samples[[2]string{row, column}]) > 0 {
				cells[i] = figure(r.median(row, column))
			}
		}
		fmt.Printf("| %s | %s |\n", row, strings.Join(cells, " | "))
	}
	fmt.Println()
}

func figure(n float64) string {
	if n >= 100 {
		return fmt.Sprintf("%.0f", n)
	}
	return fmt.Sprintf("%.3g", n)
}

func ms(d time.Duration) float64 { return d.Seconds() * 1e3 }
func us(d time.Duration) float64 { return d.Seconds() * 1e6 }

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
