package servertest

import (
	"encoding/json"
	"strings"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// OK ends the test on an error.
func (w *World) OK(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// Fails checks an RPC's status code and some words of its message.
func (w *World) Fails(err error, code codes.Code, words string) {
	w.Helper()
	if status.Code(err) != code || !strings.Contains(status.Convert(err).Message(), words) {
		w.Errorf("got %v, want %s with %q", err, code, words)
	}
}

// Equal compares two values.
func Equal[T any](w *World, what string, got, want T) {
	w.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Logged counts the lines whose message or fields hold the words.
func (w *World) Logged(words string) int {
	return w.logs.Filter(func(entry observer.LoggedEntry) bool {
		fields, _ := json.Marshal(entry.ContextMap())
		return strings.Contains(entry.Message+string(fields), words)
	}).Len()
}

// Metric sums the series of a name that have the given label value, if any.
func (w *World) Metric(name, labelValue string) (sum float64, series int) {
	families, err := w.registry.Gather()
	w.OK(err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			matches := labelValue == ""
			for _, label := range m.GetLabel() {
				matches = matches || label.GetValue() == labelValue
			}
			if matches && strings.HasPrefix(family.GetName(), "asg_provider_"+name) {
				sum, series = sum+m.GetGauge().GetValue()+m.GetCounter().GetValue(), series+1
			}
		}
	}
	return sum, series
}
