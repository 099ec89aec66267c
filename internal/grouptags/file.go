// Package grouptags reads the file of --group-tags, which gives groups tags by
// name pattern without any change in AWS.
package grouptags

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
)

const (
	// maxBytes is what a ConfigMap can hold.
	maxBytes       = 1 << 20
	reloadInterval = 5 * time.Second
)

// File is the last good content of a tags file. It is safe for concurrent use.
type File struct {
	path    string
	current atomic.Pointer[content]
	// refused is set while the file on disk cannot be used.
	refused atomic.Bool
}

type content struct {
	text    []byte
	entries []Entry
	// byGroup saves trying every pattern on every group at every poll.
	byGroup sync.Map // Group name -> map[string]string.
}

// Load reads a file. The error names the line at fault.
func Load(path string) (*File, error) {
	f := &File{path: path}
	if _, err := f.reload(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) reload() (changed bool, err error) {
	file, err := os.Open(f.path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return false, err
	}
	if len(text) > maxBytes {
		return false, fmt.Errorf("%s is larger than %d MiB", f.path, maxBytes>>20)
	}
	switch last := f.current.Load(); {
	case last == nil:
	case bytes.Equal(text, last.text):
		return false, nil
	case len(text) == 0:
		// This is how a file looks while it is being written, or after a failed write.
		return false, fmt.Errorf("%s is now empty: write [] to give no tags", f.path)
	}
	entries, err := parse(text)
	if err != nil {
		return false, fmt.Errorf("%s: %w", f.path, err)
	}
	f.current.Store(&content{text: text, entries: entries})
	return true, nil
}

// Watch follows changes to the file until ctx ends.
func (f *File) Watch(ctx context.Context, log *zap.Logger) {
	f.logMistakenKeys(log)
	// A pipe, as from the shell's <(...), can be read only once.
	if info, err := os.Stat(f.path); err == nil && !info.Mode().IsRegular() {
		return
	}
	var logged string
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(reloadInterval):
		}
		changed, err := f.reload()
		f.refused.Store(err != nil)
		switch {
		case err == nil:
			if logged = ""; changed {
				log.Info("reloaded the group tags", zap.String("file", f.path), zap.Int("entries", len(f.Entries())))
				f.logMistakenKeys(log)
			}
		case err.Error() != logged:
			logged = err.Error()
			log.Warn("cannot use the changed group tags; keeping the last good ones", zap.Error(err))
		}
	}
}

func (f *File) logMistakenKeys(log *zap.Logger) {
	logged := map[string]bool{}
	for _, entry := range f.Entries() {
		for key := range entry.Tags {
			if logged[key] {
				continue
			}
			logged[key] = true
			if nearest, mistaken := Mistaken(key); mistaken {
				log.Warn("nothing reads a tag in the group tags", zap.String("file", f.path), zap.Int("line", entry.Line), zap.String("key", key), zap.String("nearest", nearest))
			}
		}
	}
}

// Collector returns the file's metric.
func (f *File) Collector() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "asg_provider_group_tags_file_refused", Help: "1 while the --group-tags file cannot be used, so that its last good content is.",
	}, func() float64 {
		if f.refused.Load() {
			return 1
		}
		return 0
	})
}

// Path is the file's name, as it was given.
func (f *File) Path() string { return f.path }

// Entries lists the entries in order.
func (f *File) Entries() []Entry { return slices.Clone(f.current.Load().entries) }

// TagsFor merges the entries that match a group's name, later over earlier.
// The result is shared, and nil if no entry matches.
func (f *File) TagsFor(group string) map[string]string {
	c := f.current.Load()
	if tags, known := c.byGroup.Load(group); known {
		return tags.(map[string]string)
	}
	var tags map[string]string
	for _, entry := range c.entries {
		if entry.Match.MatchString(group) {
			if tags == nil {
				tags = map[string]string{}
			}
			maps.Copy(tags, entry.Tags)
		}
	}
	c.byGroup.Store(group, tags)
	return tags
}
