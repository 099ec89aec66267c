package asg

import (
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// Discovery is the outcome of one look at the account.
type Discovery struct {
	// Groups are the ones to manage, sorted by name.
	Groups []*awsapi.Group
	// Excluded gives the reason for each selected group that is left alone.
	Excluded map[string]string
	// Missing lists the named groups that do not exist.
	Missing []string
}

// discover fails whole if any listing fails: a partial answer would read as
// groups having been deleted.
func (s Selector) discover(ctx context.Context, cloud Cloud) (Discovery, error) {
	names := slices.Sorted(maps.Keys(s.Named))
	listings := make([][]*awsapi.Group, len(s.Tagged)+1)
	tasks, ctx := errgroup.WithContext(ctx)
	for i, filters := range s.Tagged {
		tasks.Go(func() (err error) {
			listings[i+1], err = cloud.GroupsTagged(ctx, filters)
			return err
		})
	}
	if len(names) > 0 {
		tasks.Go(func() (err error) {
			listings[0], err = cloud.GroupsNamed(ctx, names)
			return err
		})
	}
	if err := tasks.Wait(); err != nil {
		return Discovery{}, err
	}

	groups := slices.DeleteFunc(slices.Concat(listings...), func(g *awsapi.Group) bool { return !s.Matches(g) })
	slices.SortFunc(groups, func(a, b *awsapi.Group) int { return strings.Compare(a.Name, b.Name) })
	groups = slices.CompactFunc(groups, func(a, b *awsapi.Group) bool { return a.Name == b.Name })

	found := Discovery{Excluded: s.exclusions(groups)}
	for _, name := range names {
		if _, exists := slices.BinarySearchFunc(groups, name, func(g *awsapi.Group, name string) int { return strings.Compare(g.Name, name) }); !exists {
			found.Missing = append(found.Missing, name)
		}
	}
	found.Groups = slices.DeleteFunc(groups, func(g *awsapi.Group) bool { return found.Excluded[g.Name] != "" })
	return found, nil
}
