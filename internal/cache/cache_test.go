package cache_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asgprovider/asg-provider/internal/cache"
)

// squares squares positive numbers, slowly, and records each call.
type squares struct {
	*cache.Cache[int, int]
	calls [][]int
	err   error
}

func newSquares() *squares {
	s := &squares{}
	s.Cache = cache.New(cache.InBatches(10, func(_ context.Context, keys []int) (map[int]int, error) {
		s.calls = append(s.calls, slices.Sorted(slices.Values(keys)))
		time.Sleep(time.Second)
		found := map[int]int{}
		for _, key := range keys {
			if key > 0 {
				found[key] = key * key
			}
		}
		return found, s.err
	}), func(int, error) time.Duration { return time.Minute })
	return s
}

func TestConcurrentCallersShareOneLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSquares()
		var callers sync.WaitGroup
		for _, key := range []int{2, 3, 2, 3, 4} {
			callers.Go(func() {
				if got := s.Get(t.Context(), key); got.Value != key*key || got.Err != nil {
					t.Errorf("Get(%d) = %+v", key, got)
				}
			})
		}
		callers.Wait()
		s.Get(t.Context(), 2)
		if len(s.calls) != 1 || !slices.Equal(s.calls[0], []int{2, 3, 4}) {
			t.Errorf("loads: %v", s.calls)
		}
	})
}

func TestFailureKeepsTheLastGoodValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSquares()
		s.Get(t.Context(), 3)
		s.err = errors.New("down")
		time.Sleep(time.Minute)
		if got := s.Get(t.Context(), 3); got.Value != 9 || !got.Found || !errors.Is(got.Err, s.err) {
			t.Errorf("after a failed reload: %+v", got)
		}
		if got := s.Get(t.Context(), 4); got.Found {
			t.Errorf("a key that never loaded: %+v", got)
		}
	})
}

func TestUndeliveredKeyIsNotFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if got := newSquares().Get(t.Context(), -1); got.Found || !errors.Is(got.Err, cache.ErrNotFound) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestSweepDropsOnlyUnusedEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSquares()
		s.Prefetch(t.Context(), 1, 2)
		for range 20 {
			s.Get(t.Context(), 1)
			s.Sweep()
		}
		if used, unused := s.Peek(1), s.Peek(2); !used.Found || unused.Found {
			t.Errorf("used %+v, unused %+v", used, unused)
		}
	})
}
