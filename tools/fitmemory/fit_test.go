package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/asgprovider/asg-provider/internal/templates/memory"
)

func TestRecoversTheWorseOfTwoHosts(t *testing.T) {
	input := "instance_type,hypervisor,nominal_mib,measured_mib,dataset\n"
	for dataset, host := range []memory.Line{{FixedMiB: 100, Share: 0.025}, {FixedMiB: 200, Share: 0.03, StepMiB: 64}} {
		for _, nominal := range []float64{2000, 8000, 32000, 128000} {
			input += fmt.Sprintf("x1.any,nitro,%g,%g,%d\n", nominal, host.SeenMiB(nominal), dataset)
		}
	}
	var source, report strings.Builder
	if err := run(strings.NewReader(input), &source, &report); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(source.String(), `"x1": {200, 0.03, 64}`) {
		t.Errorf("source:\n%s", &source)
	}
	if !strings.Contains(report.String(), "0 over-promised\nholding out 1: 4 readings") || !strings.HasSuffix(report.String(), "4 over-promised\n") {
		t.Errorf("report:\n%s", &report)
	}
}
