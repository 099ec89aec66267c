package templates

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/cache"
)

// Cloud is the part of AWS that templates are made from. See awsapi.Client.
type Cloud interface {
	Region() string
	LaunchTemplate(ctx context.Context, ref awsapi.TemplateRef) (awsapi.LaunchTemplate, error)
	LaunchTemplatesAt(ctx context.Context, alias, token string) ([]awsapi.LaunchTemplate, string, error)
	LaunchConfigurations(ctx context.Context, names []string) (map[string]awsapi.LaunchTemplate, error)
	InstanceTypes(ctx context.Context, names []string) (map[string]awsapi.InstanceType, error)
	InstanceTypesMatching(ctx context.Context, requirements *awsapi.Requirements, arch string) ([]string, error)
	Images(ctx context.Context, ids []string) (map[string]awsapi.Image, error)
	ResolveImage(ctx context.Context, ref awsapi.TemplateRef) (string, error)
	Nodegroup(ctx context.Context, cluster, name string) (awsapi.Nodegroup, error)
	ZoneIDs(ctx context.Context) (map[string]string, error)
}

const (
	// movable things are read at every second poll, so a change shows in a minute.
	movable = 40 * time.Second
	// slow things, like the types that match requirements, change over weeks.
	slow = time.Hour
	// fixed things never change, but may be deleted.
	fixed = 24 * time.Hour
	// deniedFor spares AWS calls that only a change of policy can help.
	deniedFor = 5 * time.Minute
)

// lookups is AWS behind caches.
type lookups struct {
	region         string
	templates      *cache.Cache[awsapi.TemplateRef, *blueprint]
	configurations *cache.Cache[string, *blueprint]
	types          *cache.Cache[string, *awsapi.InstanceType]
	matches        *cache.Cache[selection, []string]
	images         *cache.Cache[string, *awsapi.Image]
	imageAliases   *cache.Cache[awsapi.TemplateRef, string]
	nodegroups     *cache.Cache[nodegroupKey, *awsapi.Nodegroup]
	zones          *cache.Cache[string, map[string]string]
}

// selection is attribute-based requirements, as JSON so that it can be a key.
type selection struct{ requirements, arch string }

type nodegroupKey struct{ cluster, name string }

func newLookups(cloud Cloud) *lookups {
	l := &lookups{
		region:         cloud.Region(),
		configurations: cache.New(batches(cloud.LaunchConfigurations, newBlueprint), lasting[string](slow)),
		types:          cache.New(batches(cloud.InstanceTypes, pointerTo), lasting[string](fixed)),
		images:         cache.New(batches(cloud.Images, pointerTo), lasting[string](fixed)),
		imageAliases:   cache.New(cache.Each(cloud.ResolveImage), lasting[awsapi.TemplateRef](slow)),
		matches: cache.New(cache.Each(func(ctx context.Context, key selection) ([]string, error) {
			var requirements awsapi.Requirements
			if err := json.Unmarshal([]byte(key.requirements), &requirements); err != nil {
				return nil, err
			}
			return cloud.InstanceTypesMatching(ctx, &requirements, key.arch)
		}), lasting[selection](slow)),
		nodegroups: cache.New(cache.Each(func(ctx context.Context, key nodegroupKey) (*awsapi.Nodegroup, error) {
			nodegroup, err := cloud.Nodegroup(ctx, key.cluster, key.name)
			return &nodegroup, err
		}), lasting[nodegroupKey](movable)),
		zones: cache.New(cache.Each(func(ctx context.Context, _ string) (map[string]string, error) {
			return cloud.ZoneIDs(ctx)
		}), lasting[string](slow)),
	}
	loader := &templateLoader{cloud: cloud, known: func(key awsapi.TemplateRef) *blueprint { return l.templates.Peek(key).Value }}
	l.templates = cache.New(loader.load, func(key awsapi.TemplateRef, err error) time.Duration {
		if isAlias(key.Version) || key.ID == "" {
			return lifetime(movable, err)
		}
		return lifetime(fixed, err)
	})
	return l
}

func (l *lookups) sweep() {
	for _, c := range []interface{ Sweep() }{l.templates, l.configurations, l.types, l.matches, l.images, l.imageAliases, l.nodegroups, l.zones} {
		c.Sweep()
	}
}

func lasting[K any](good time.Duration) func(K, error) time.Duration {
	return func(_ K, err error) time.Duration { return lifetime(good, err) }
}

func lifetime(good time.Duration, err error) time.Duration {
	switch kind := awsapi.KindOf(err); {
	case kind == awsapi.OK:
		return good
	case kind == awsapi.Denied:
		return deniedFor
	case errors.Is(err, cache.ErrNotFound):
		return min(good, deniedFor)
	case kind == awsapi.Rejected:
		return movable
	}
	// Long enough for one round of groups to share the failure.
	return 5 * time.Second
}

func batches[Read, Kept any](lookup func(context.Context, []string) (map[string]Read, error), keep func(Read) Kept) cache.Loader[string, Kept] {
	return cache.InBatches(awsapi.MaxFilterValues/2, func(ctx context.Context, keys []string) (map[string]Kept, error) {
		found, err := lookup(ctx, keys)
		kept := make(map[string]Kept, len(found))
		for key, value := range found {
			kept[key] = keep(value)
		}
		return kept, err
	})
}

func pointerTo[T any](value T) *T { return &value }
