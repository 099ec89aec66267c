// Package templates predicts the Node that a group's next launch will produce,
// from its launch template, user data, instance types, EKS node group and tags.
package templates

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/panics"
)

var errNotReady = errors.New("the group's launch settings have not been read yet")

// Store holds the template of every group. Its readers never wait.
type Store struct {
	lookups *lookups
	log     *zap.Logger
	entries sync.Map // Group name -> *entry.
}

type entry struct {
	// refreshing keeps one slow group from piling up work.
	refreshing atomic.Bool
	// options depend on tags alone, so they do not wait for look-ups.
	options  atomic.Pointer[Options]
	tags     tagSet
	outcome  atomic.Pointer[outcome]
	lastRead *facts
}

// outcome is immutable, but for the encoded Nodes that it gathers.
type outcome struct {
	problems []Problem
	// served is the facts behind the template, or nil with the reason in err.
	served   *facts
	err      error
	revision revision
	encoded  sync.Map // Zone -> []byte.
}

// NewStore returns a store that knows no groups.
func NewStore(cloud Cloud, log *zap.Logger) *Store {
	return &Store{lookups: newLookups(cloud), log: log}
}

// Update starts bringing the templates up to date with the groups, and forgets
// all others. Each shows as soon as it is ready; the result is closed when all
// have. Calls must not overlap.
func (s *Store) Update(ctx context.Context, groups []*awsapi.Group) <-chan struct{} {
	s.lookups.sweep()
	s.lookups.prefetch(ctx, groups)
	listed := make(map[string]bool, len(groups))
	var tasks sync.WaitGroup
	for _, group := range groups {
		listed[group.Name] = true
		e := s.entry(group.Name)
		if e == nil {
			e = &entry{}
		}
		// The same panic recurs in refresh, which reports it.
		_ = panics.Catch(func() { e.readOptions(tagsOf(group)) })
		s.entries.Store(group.Name, e)
		if e.refreshing.CompareAndSwap(false, true) {
			tasks.Go(func() {
				defer e.refreshing.Store(false)
				s.refresh(ctx, e, group)
			})
		}
	}
	for name := range s.entries.Range {
		if !listed[name.(string)] {
			s.entries.Delete(name)
		}
	}
	done := make(chan struct{})
	go func() {
		tasks.Wait()
		close(done)
	}()
	return done
}

func (e *entry) readOptions(tags tagSet) {
	if !reflect.DeepEqual(e.tags, tags) {
		e.tags = tags
		e.options.Store(tags.hints().options)
	}
}

func (s *Store) refresh(ctx context.Context, e *entry, group *awsapi.Group) {
	previous := cmp.Or(e.outcome.Load(), &outcome{})
	var next *outcome
	if err := panics.Catch(func() {
		read := s.lookups.gather(ctx, group)
		compute(func() {
			if ctx.Err() == nil && !reflect.DeepEqual(read, e.lastRead) {
				next = previous.after(read)
				e.lastRead = read
			}
		})
	}); err != nil {
		problem := Problem{Kind: InternalError, Key: group.Name, Message: err.Error(), Fix: "report this bug", Blocking: previous.served == nil}
		next, e.lastRead = &outcome{problems: []Problem{problem}, served: previous.served, err: problem, revision: previous.revision}, nil
	}
	if next != nil {
		s.logProblems(group.Name, previous, next)
		e.outcome.Store(next)
	}
}

// after gives the outcome that follows from newly read facts.
func (o *outcome) after(read *facts) *outcome {
	next := &outcome{problems: read.review(), served: read, revision: o.revision}
	blocking := slices.IndexFunc(next.problems, func(p Problem) bool { return p.Blocking })
	switch {
	case read.lacksEssentials() && o.served != nil && (blocking >= 0 || !o.served.lacksEssentials()):
		// A failed look-up says nothing against the last good template.
		kept := *o.served
		kept.tags = read.tags
		next.served = &kept
	case blocking >= 0:
		next.served, next.err = nil, next.problems[blocking]
		return next
	}
	next.revision = o.revision.next(next.served)
	_, _ = next.node("") // Ahead of the first request.
	return next
}

func (s *Store) logProblems(group string, previous, next *outcome) {
	for _, problem := range next.problems {
		// The AWS client names each missing permission once for all groups.
		if problem.DeniedAction != "" || slices.Contains(previous.problems, problem) {
			continue
		}
		level := zap.WarnLevel
		if problem.Harmless() {
			level = zap.InfoLevel
		}
		s.log.Log(level, problem.Message, zap.String("group", group), zap.String("problem", string(problem.Kind)),
			zap.String("key", problem.Key), zap.String("fix", problem.Fix))
	}
}

func (o *outcome) node(zone string) ([]byte, error) {
	if o.served == nil {
		return nil, o.err
	}
	if encoded, found := o.encoded.Load(zone); found {
		return encoded.([]byte), nil
	}
	encoded, err := o.served.predict(zone).Node().Marshal()
	if err == nil {
		o.encoded.Store(zone, encoded)
	}
	return encoded, err
}

func (s *Store) entry(group string) *entry {
	if e, found := s.entries.Load(group); found {
		return e.(*entry)
	}
	return nil
}

func (s *Store) outcome(group string) *outcome {
	if e := s.entry(group); e != nil {
		if o := e.outcome.Load(); o != nil {
			return o
		}
	}
	return &outcome{err: errNotReady}
}

// Node returns the template of a group's zone, or of the whole group for "", as
// a v1.Node in protobuf form. The error says why there is none.
func (s *Store) Node(group, zone string) ([]byte, error) {
	computing.serving.Store(true)
	return s.outcome(group).node(zone)
}

// Explain is Node with the source of each value.
func (s *Store) Explain(group, zone string) (*Prediction, error) {
	o := s.outcome(group)
	if o.served == nil {
		return nil, o.err
	}
	return o.served.predict(zone), nil
}

// HintTags returns the node-template tags that say what the group's launch
// settings say, whatever tags it has now.
func (s *Store) HintTags(group string) (map[string]string, error) {
	o := s.outcome(group)
	if o.served == nil {
		return nil, o.err
	}
	return o.served.hintTags(), nil
}

// Machines lists what the group may launch. It is empty without a template.
func (s *Store) Machines(group string) []Machine {
	if o := s.outcome(group); o.served != nil {
		return o.served.machines()
	}
	return nil
}

// Options is nil unless the group's tags override one.
func (s *Store) Options(group string) *Options {
	if e := s.entry(group); e != nil {
		return e.options.Load()
	}
	return nil
}

// ZeroOrMax reports whether the group is tagged to grow to its maximum or not at all.
func (s *Store) ZeroOrMax(group string) bool {
	options := s.Options(group)
	return options != nil && options.ZeroOrMaxNodeScaling != nil && *options.ZeroOrMaxNodeScaling
}

// Revision goes up whenever the group's launch settings or tags change its
// template in a way that matters to pods.
func (s *Store) Revision(group string) int { return s.outcome(group).revision.number }

// Problems lists what makes the group's template wrong, doubtful or absent.
func (s *Store) Problems(group string) []Problem { return s.outcome(group).problems }
