package templates

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkTakesBreaksOnceATemplateHasBeenAskedFor(t *testing.T) {
	computing.serving.Store(false)
	synctest.Test(t, func(t *testing.T) {
		const work = 10 * time.Millisecond
		breakAfterWork := func() time.Duration {
			began := time.Now()
			compute(func() { time.Sleep(work) })
			return time.Since(began) - work
		}
		if got := breakAfterWork(); got != 0 {
			t.Errorf("a break of %s at start-up", got)
		}
		_, _ = new(Store).Node("g", "")
		if got := breakAfterWork(); got != work/2 {
			t.Errorf("a break of %s while serving, want %s", got, work/2)
		}
	})
}
