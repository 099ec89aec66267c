// Package pricing gives the hourly price of a group's next node and of a pod.
// It always answers, since an error would veto a scale-up: what AWS has not
// told it is estimated.
package pricing

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/cache"
	"github.com/asgprovider/asg-provider/internal/panics"
	"github.com/asgprovider/asg-provider/internal/templates"
)

const (
	onDemandLifetime = 24 * time.Hour
	spotLifetime     = 30 * time.Minute
	retryAfter       = 15 * time.Minute
	// listAllAbove is the number of types at which reading the Region's whole
	// price list takes fewer calls.
	listAllAbove = 12
)

// Cloud is the part of AWS that knows prices. See awsapi.Client.
type Cloud interface {
	OnDemandPrices(ctx context.Context, wanted awsapi.Product) (map[awsapi.Product]float64, error)
	SpotPrices(ctx context.Context, products []awsapi.Product) (map[awsapi.Product]map[string]float64, error)
}

// Fleet knows what each group may launch. See templates.Store.
type Fleet interface {
	Machines(group string) []templates.Machine
}

// Book holds prices. Its readers never wait.
type Book struct {
	fleet    Fleet
	log      *zap.Logger
	onDemand *cache.Cache[awsapi.Product, float64]
	spot     *cache.Cache[awsapi.Product, map[string]float64]
	// told holds the warnings of the last Update.
	told map[string]bool
}

// NewBook returns a book that estimates everything until Update.
func NewBook(cloud Cloud, fleet Fleet, log *zap.Logger) *Book {
	return &Book{
		fleet: fleet, log: log,
		onDemand: cache.New(onDemandLoader(cloud), lasting(onDemandLifetime)),
		spot:     cache.New(cache.InBatches(awsapi.MaxFilterValues, cloud.SpotPrices), lasting(spotLifetime)),
	}
}

func lasting(good time.Duration) func(awsapi.Product, error) time.Duration {
	return func(_ awsapi.Product, err error) time.Duration {
		if err == nil || errors.Is(err, cache.ErrNotFound) {
			return good
		}
		return retryAfter
	}
}

func onDemandLoader(cloud Cloud) cache.Loader[awsapi.Product, float64] {
	return func(ctx context.Context, products []awsapi.Product, deliver func(awsapi.Product, float64, error)) {
		for _, windows := range []bool{false, true} {
			wanted := slices.DeleteFunc(slices.Clone(products), func(p awsapi.Product) bool { return p.Windows != windows })
			perCall := 1
			if len(wanted) > listAllAbove {
				perCall = len(wanted)
			}
			cache.InBatches(perCall, func(ctx context.Context, batch []awsapi.Product) (map[awsapi.Product]float64, error) {
				if len(batch) > 1 {
					return cloud.OnDemandPrices(ctx, awsapi.Product{Windows: windows})
				}
				return cloud.OnDemandPrices(ctx, batch[0])
			})(ctx, wanted, deliver)
		}
	}
}

func productOf(machine templates.Machine) awsapi.Product {
	return awsapi.Product{InstanceType: machine.Name, Windows: machine.Windows}
}

// machinesToPrice is what the group may launch, and the other types that it still runs.
func (b *Book) machinesToPrice(group *awsapi.Group) []templates.Machine {
	machines := slices.Clip(b.fleet.Machines(group.Name))
	if len(machines) == 0 {
		return nil // Its operating system and market are unknown.
	}
	for _, instance := range group.Instances {
		if instance.Type != "" && !slices.ContainsFunc(machines, func(m templates.Machine) bool { return m.Name == instance.Type }) {
			machines = append(machines, machineOf(instance, machines))
		}
	}
	return machines
}

// Update loads the groups' prices that are missing or old, and returns when
// they are in or ctx ends. Calls must not overlap.
func (b *Book) Update(ctx context.Context, groups []*awsapi.Group) {
	b.onDemand.Sweep()
	b.spot.Sweep()
	current := map[string]bool{}
	warn := func(message string, fields ...zap.Field) {
		if !b.told[message] && !current[message] {
			b.log.Warn(message, fields...)
		}
		current[message] = true
	}
	var onDemand, spot []awsapi.Product
	list := func(group *awsapi.Group) {
		_, tagged, err := Override(group)
		if err != nil {
			warn(group.Name+": "+err.Error(), zap.String("group", group.Name), zap.String("key", Tag))
		}
		for _, machine := range b.machinesToPrice(group) {
			onDemand = append(onDemand, productOf(machine))
			if !tagged && MayUseSpot(group, machine) {
				spot = append(spot, productOf(machine))
			}
		}
	}
	for _, group := range groups {
		if err := panics.Catch(func() { list(group) }); err != nil {
			warn(group.Name+": cannot load its prices: "+err.Error(), zap.String("group", group.Name))
		}
	}
	b.onDemand.Prefetch(ctx, onDemand...)
	b.spot.Prefetch(ctx, spot...)
	check := func(what string, err error) {
		// The AWS client names missing permissions.
		if err != nil && ctx.Err() == nil && !errors.Is(err, cache.ErrNotFound) && awsapi.KindOf(err) != awsapi.Denied {
			warn("cannot read "+what+" prices; using the last known, or estimates", zap.String("error", awsapi.Describe(err)))
		}
	}
	for _, product := range onDemand {
		check("on-demand", b.onDemand.Get(ctx, product).Err)
	}
	for _, product := range spot {
		check("Spot", b.spot.Get(ctx, product).Err)
	}
	b.told = current
}
