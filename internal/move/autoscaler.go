package move

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Autoscaler is those of the autoscaler's flags that decide which nodes it drains,
// and how large the cluster may grow. The protocol carries none of them.
type Autoscaler struct {
	ScaleDownEnabled                                           bool
	SkipSystemPods, SkipLocalStorage, SkipCustomControllerPods bool
	SystemPodTimeout                                           time.Duration
	ExpendableBelow                                            int
	MaxNodes                                                   int
	// limits holds the other maximums that were given, by the names in size.
	limits size
}

// DefaultAutoscaler has the autoscaler's own defaults.
func DefaultAutoscaler() Autoscaler {
	return Autoscaler{
		ScaleDownEnabled: true, SkipSystemPods: true, SkipLocalStorage: true, SkipCustomControllerPods: true,
		SystemPodTimeout: time.Hour, ExpendableBelow: -10,
	}
}

// Register adds the flags, under the autoscaler's names and spelling.
func (a *Autoscaler) Register(flags *pflag.FlagSet) {
	const same = "for moves, the autoscaler's flag: "
	*a = DefaultAutoscaler()
	a.limits = size{}
	flags.BoolVar(&a.ScaleDownEnabled, "scale-down-enabled", a.ScaleDownEnabled, same+"whether it drains nodes at all")
	flags.BoolVar(&a.SkipSystemPods, "skip-nodes-with-system-pods", a.SkipSystemPods, same+"a kube-system pod with no disruption budget keeps its node")
	flags.DurationVar(&a.SystemPodTimeout, "blocking-system-pod-distruption-timeout", a.SystemPodTimeout, same+"the age at which a kube-system pod stops keeping its node")
	flags.BoolVar(&a.SkipLocalStorage, "skip-nodes-with-local-storage", a.SkipLocalStorage, same+"a pod with a hostPath, or an emptyDir on disk, keeps its node")
	flags.BoolVar(&a.SkipCustomControllerPods, "skip-nodes-with-custom-controller-pods", a.SkipCustomControllerPods, same+"a pod of a custom controller keeps its node")
	flags.IntVar(&a.ExpendableBelow, "expendable-pods-priority-cutoff", a.ExpendableBelow, same+"pods below this `priority` need no room and keep no node")
	flags.IntVar(&a.MaxNodes, "max-nodes-total", 0, same+"the greatest `number` of nodes in the cluster; 0 for no limit")
	flags.Func("cores-total", same+"the cluster's cores, as `MIN:MAX`", func(text string) error { return a.setLimit(coresLimit, text, 1) })
	flags.Func("memory-total", same+"the cluster's memory in GiB, as `MIN:MAX`", func(text string) error { return a.setLimit(memoryLimit, text, 1<<30) })
	flags.Func("gpu-total", same+"the cluster's GPUs of one type, as `TYPE:MIN:MAX`; repeatable", func(text string) error {
		gpu, limits, _ := strings.Cut(text, ":")
		return a.setLimit(gpuLimit(strings.TrimSpace(gpu)), limits, 1)
	})
}

func (a *Autoscaler) setLimit(name, text string, unit float64) error {
	low, high, _ := strings.Cut(text, ":")
	least, lowErr := strconv.ParseUint(strings.TrimSpace(low), 10, 63)
	most, highErr := strconv.ParseUint(strings.TrimSpace(high), 10, 63)
	if lowErr != nil || highErr != nil || least > most {
		return fmt.Errorf("%q is not MIN:MAX, such as 0:500", text)
	}
	a.limits[name] = float64(most) * unit
	return nil
}
