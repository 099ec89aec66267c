package outdated

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/cache"
	"github.com/asgprovider/asg-provider/internal/panics"
	"github.com/asgprovider/asg-provider/internal/templates"
)

const (
	// originFor is not for ever, since an instance refresh can change an image in place.
	originFor = time.Hour
	// imageFor is how soon a new value of an image's parameter is noticed.
	imageFor = 2 * time.Minute
	// refreshFor is how soon an instance refresh is noticed.
	refreshFor = 20 * time.Second
	// deniedFor spares AWS calls that only a change of policy can help.
	deniedFor = 5 * time.Minute
)

// Cloud is the part of AWS that is asked about groups that opt in. See awsapi.Client.
type Cloud interface {
	Origins(ctx context.Context, ids []string) (map[string]awsapi.Origin, error)
	ResolveImage(ctx context.Context, ref awsapi.TemplateRef) (string, error)
	Refreshing(ctx context.Context, group string) (bool, error)
}

// Finder keeps a report on each group. Its readers never wait.
type Finder struct {
	templates *templates.Store
	origins   *cache.Cache[string, awsapi.Origin]
	images    *cache.Cache[awsapi.TemplateRef, resolvedImage]
	refreshes *cache.Cache[string, bool]
	// groups is by name. The map never changes.
	groups atomic.Pointer[map[string]*watched]
}

// watched is one group.
type watched struct {
	report atomic.Pointer[Report]
	// reviewing keeps one slow group from piling up work, and guards memory.
	reviewing sync.Mutex
	memory    memory
}

// NewFinder returns a finder that knows no groups.
func NewFinder(cloud Cloud, store *templates.Store) *Finder {
	f := &Finder{
		templates: store,
		origins:   cache.New(cache.InBatches(awsapi.MaxFilterValues, cloud.Origins), lasting[string](originFor)),
		refreshes: cache.New(cache.Each(cloud.Refreshing), lasting[string](refreshFor)),
		images: cache.New(cache.Each(func(ctx context.Context, ref awsapi.TemplateRef) (resolvedImage, error) {
			asked := time.Now()
			id, err := cloud.ResolveImage(ctx, ref)
			return resolvedImage{id, asked}, err
		}), lasting[awsapi.TemplateRef](imageFor)),
	}
	f.groups.Store(new(map[string]*watched))
	return f
}

func lasting[K any](good time.Duration) func(K, error) time.Duration {
	return func(_ K, err error) time.Duration {
		switch awsapi.KindOf(err) {
		case awsapi.OK:
			return good
		case awsapi.Denied:
			return deniedFor
		}
		return refreshFor
	}
}

// Update reviews the groups, and forgets all others. Call it after each poll, once the
// templates are built. It calls AWS only for groups that opt in.
func (f *Finder) Update(ctx context.Context, groups []*awsapi.Group) {
	f.origins.Sweep()
	f.images.Sweep()
	f.refreshes.Sweep()
	before := *f.groups.Load()
	next := make(map[string]*watched, len(groups))
	for _, group := range groups {
		if next[group.Name] = before[group.Name]; next[group.Name] == nil {
			next[group.Name] = &watched{}
		}
	}
	f.groups.Store(&next)
	var tasks sync.WaitGroup
	for _, group := range groups {
		if w := next[group.Name]; w.reviewing.TryLock() {
			tasks.Go(func() {
				defer w.reviewing.Unlock()
				var report Report
				if err := panics.Catch(func() { report = f.review(ctx, group, &w.memory) }); err != nil {
					report = Report{Wanted: true, Hold: Hold{Reason: err.Error(), Lasting: true}}
				}
				w.report.Store(&report)
			})
		}
	}
	tasks.Wait()
}

// Report is the latest on a group, or empty before its first.
func (f *Finder) Report(group string) Report {
	if w := (*f.groups.Load())[group]; w != nil {
		if report := w.report.Load(); report != nil {
			return *report
		}
	}
	return Report{}
}
