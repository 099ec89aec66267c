//go:build deploy

package deploy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/test/chart"
)

func TestTheProviderIsGivenEveryFlagThatItSharesWithTheAutoscaler(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(move.Autoscaler).Register(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		same(t, flag.Name, "x", chart.Render(t, "--set=autoscaler.extraArgs."+flag.Name+"=x").Provider(t).Flag(flag.Name))
	})

	args := chart.Render(t, standalone, valuesFile(t, `{autoscaler: {extraArgs: [
		--max-nodes-total=60, --skip_nodes_with_local_storage=false, --skip-nodes-with-system-pods, --v=4,
		"--gpu-total=a:0:1", "--gpu-total=b:0:2", "--cores-total=0:$(CORES)"]}}`)).Provider(t).Args
	same(t, "flags as people write them",
		[]string{"--max-nodes-total=60", "--skip-nodes-with-local-storage=false", "--skip-nodes-with-system-pods=true", "--gpu-total=a:0:1", "--gpu-total=b:0:2"},
		args[slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--log-format") })+1:])
}

func TestTheFlagsThatMovesNeedGiveWayToTheUsers(t *testing.T) {
	delays := func(values ...string) []string {
		autoscaler := chart.Render(t, values...).Autoscaler(t)
		return []string{autoscaler.Flag("scale-down-delay-after-add"), autoscaler.Flag("unremovable-node-recheck-timeout")}
	}
	same(t, "by default", []string{"0s", "1m"}, delays())
	same(t, "with one set", []string{"5m", "1m"}, delays("--set=autoscaler.extraArgs={--scale-down-delay-after-add=5m}"))
}
