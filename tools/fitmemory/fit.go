package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/asgprovider/asg-provider/internal/templates/memory"
)

const (
	// unmeasuredCoverage leaves out the few types that lose far more than others.
	unmeasuredCoverage = 0.99
	// maxFixedMiB keeps a family with one measured size usable at other sizes.
	maxFixedMiB = 400
	// fullWeightMiB keeps sizes too small for most clusters from bending a line.
	fullWeightMiB = 4096
	folds         = 10
)

type reading struct {
	family, dataset   string
	nominal, measured float64
}

// fit finds the line that promises most while staying at or below the given
// share of the readings.
func fit(readings []reading, coverage float64) (best memory.Line) {
	bestPromise := math.Inf(-1)
	gaps := make([]float64, len(readings))
	for _, line := range slopes() {
		for i, r := range readings {
			gaps[i] = line.SeenMiB(r.nominal) - r.measured
		}
		slices.Sort(gaps)
		line.FixedMiB = max(0, math.Ceil(gaps[int(coverage*float64(len(gaps)-1))]))
		promise := 0.0
		for _, r := range readings {
			promise += line.SeenMiB(r.nominal) / max(r.measured, fullWeightMiB)
		}
		if line.FixedMiB <= maxFixedMiB && promise > bestPromise+1e-9 {
			best, bestPromise = line, promise
		}
	}
	return best
}

// slopes lists the shares to try, each without and with the kernel's step.
func slopes() (lines []memory.Line) {
	for basisPoints := 150.0; basisPoints <= 1200; basisPoints++ {
		lines = append(lines, memory.Line{Share: basisPoints / 1e4}, memory.Line{Share: basisPoints / 1e4, StepMiB: 64})
	}
	return lines
}

func groupBy(readings []reading, key func(reading) string) map[string][]reading {
	groups := map[string][]reading{}
	for _, r := range readings {
		name := key(r)
		groups[name] = append(groups[name], r)
	}
	return groups
}

func fitFamilies(readings []reading) map[string]memory.Line {
	lines := map[string]memory.Line{}
	for family, own := range groupBy(readings, func(r reading) string { return r.family }) {
		lines[family] = fit(own, 1)
	}
	return lines
}

// validate reports the error on readings that a fit has not seen.
func validate(readings []reading, report io.Writer) {
	random := rand.New(rand.NewPCG(1, 1))
	var all []float64
	for _, errs := range heldOutErrors(groupBy(readings, func(reading) string { return fmt.Sprint(random.IntN(folds)) })) {
		all = append(all, errs...)
	}
	summarise(report, "a random tenth", all)
	byDataset := heldOutErrors(groupBy(readings, func(r reading) string { return r.dataset }))
	for _, dataset := range slices.Sorted(maps.Keys(byDataset)) {
		summarise(report, dataset, byDataset[dataset])
	}
}

// heldOutErrors predicts each part from the others. Positive is over-promised.
func heldOutErrors(parts map[string][]reading) map[string][]float64 {
	errs := map[string][]float64{}
	for name, held := range parts {
		var rest []reading
		for other, readings := range parts {
			if other != name {
				rest = append(rest, readings...)
			}
		}
		if len(rest) == 0 {
			continue
		}
		lines, fallback := fitFamilies(rest), fit(rest, unmeasuredCoverage)
		for _, r := range held {
			line, measured := lines[r.family]
			if !measured {
				line = fallback
			}
			errs[name] = append(errs[name], float64(line.PromiseMiB(r.nominal))/r.measured-1)
		}
	}
	return errs
}

func summarise(report io.Writer, heldOut string, errs []float64) {
	over, sizes := 0, make([]float64, len(errs))
	for i, err := range errs {
		if sizes[i] = math.Abs(err); err > 0 {
			over++
		}
	}
	slices.Sort(sizes)
	fmt.Fprintf(report, "holding out %s: %d readings, median error %.2f%%, %d over-promised\n", heldOut, len(errs), 100*sizes[len(sizes)/2], over)
}
