// Package provider joins groups, templates, prices and caps, and keeps them fresh.
// The server and the operator's commands both read from it.
package provider

import (
	"context"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/asg"
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/caps"
	"github.com/asgprovider/asg-provider/internal/grouptags"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/outdated"
	"github.com/asgprovider/asg-provider/internal/pricing"
	"github.com/asgprovider/asg-provider/internal/templates"
	"github.com/asgprovider/asg-provider/internal/view"
)

// templateWait is how long slow templates may hold up readiness and prices.
const templateWait = 10 * time.Second

// Provider is what is known of the managed groups.
type Provider struct {
	Config    asg.Config
	Cloud     *awsapi.Client
	Groups    *asg.Manager
	Templates *templates.Store
	Prices    *pricing.Book
	Caps      *caps.Keeper
	Outdated  *outdated.Finder
	Moves     *move.Mover
	View      *view.View
	History   *History
	// TagsFile is nil without --group-tags.
	TagsFile *grouptags.File
}

// New builds the parts and registers their metrics. It calls nothing.
func New(config asg.Config, account aws.Config, log *zap.Logger, registry prometheus.Registerer) *Provider {
	cloud := awsapi.New(account, log, registry)
	p := &Provider{Cloud: cloud, History: &History{}, Templates: templates.NewStore(cloud, log)}
	config.OnWrite = p.History.recordCall
	config.CappedZones = func(group string) []string { return p.Caps.CappedZones(group) }
	p.Config = config
	p.Groups = asg.New(config, cloud, log)
	p.Prices = pricing.NewBook(cloud, p.Templates, log)
	p.Caps = caps.NewKeeper(config, cloud, p.Groups, p.Templates, log)
	p.Outdated = outdated.NewFinder(cloud, p.Templates)
	p.Moves = move.New(p.Groups, p.Templates, p.Prices, log)
	p.Moves.ReadOnly = config.ReadOnly
	p.Moves.Outdated = p.Outdated
	p.Moves.Capped = p.Caps.Capped
	p.Caps.Disregards = func(id string) bool { return p.Moves.Wish(id).Probed }
	p.View = view.New(p.Groups, p.Templates, p.Caps, p.Outdated, p.Moves, log)
	registry.MustRegister(p.Groups.Collector(), p.Templates.Collector(), p.Prices.Collector(p.Groups.NodeGroups, p.Moves.ExtraNodes), p.Moves, p.View)
	return p
}

// UseTagsFile lays a file's tags over the groups' own. Call it before Run.
func (p *Provider) UseTagsFile(file *grouptags.File) {
	p.TagsFile = file
	p.Cloud.UseTagsFile(file)
}

// Run polls AWS until ctx ends. It calls ready once, when the groups and their
// templates can first be served.
func (p *Provider) Run(ctx context.Context, ready func()) {
	ready = sync.OnceFunc(ready)
	var tasks sync.WaitGroup
	var pricing sync.Mutex
	tasks.Go(func() { p.Moves.Run(ctx) })
	p.Groups.Run(ctx, func(groups []*awsapi.Group) {
		built := p.Templates.Update(ctx, groups)
		tasks.Go(func() {
			select {
			case <-built:
			case <-time.After(templateWait):
			}
			if ctx.Err() != nil {
				return
			}
			tasks.Go(func() { p.Caps.Update(ctx) })
			tasks.Go(func() { p.Outdated.Update(ctx, groups) })
			p.Moves.Update()
			ready()
			if pricing.TryLock() {
				defer pricing.Unlock()
				p.Prices.Update(ctx, groups)
			}
		})
	})
	tasks.Wait()
}
