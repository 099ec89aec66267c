package move

import (
	"errors"
	"strconv"
	"strings"
)

// Bound is a number of nodes, or a percentage of some. It is also a flag's value.
type Bound struct {
	Number  int
	Percent bool
}

// Of is the bound in nodes. A percentage is rounded up, and is at least one node.
func (b Bound) Of(nodes int) int {
	if b.Percent {
		return max(1, (nodes*b.Number+99)/100)
	}
	return b.Number
}

// Set reads "3" or "25%".
func (b *Bound) Set(text string) error {
	digits, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	number, err := strconv.Atoi(strings.TrimSpace(digits))
	if err != nil || number < 1 || number > 1000 || percent && number > 100 {
		return errors.New("must be a whole number from 1 to 1000, or a percentage from 1% to 100%")
	}
	*b = Bound{number, percent}
	return nil
}

func (b Bound) String() string {
	if b.Percent {
		return strconv.Itoa(b.Number) + "%"
	}
	return strconv.Itoa(b.Number)
}

// Type implements pflag.Value.
func (Bound) Type() string { return "number" }
