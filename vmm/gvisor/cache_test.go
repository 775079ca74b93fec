package gvisor

import (
	"errors"
	"testing"
	"time"
)

func TestCacheAssemblesOnlyWhatItLacks(t *testing.T) {
	c := &cache{life: time.Hour, limit: 2, entries: map[cacheKey]*entry{}}
	assembles := func(state, memory string, failure error) (called bool) {
		t.Helper()
		e, err := c.use([]byte(state), memory, func(made *checkpoint) error {
			called, made.size = true, 1
			return failure
		})
		if !errors.Is(err, failure) {
			t.Fatalf("got %v", err)
		}
		if err == nil {
			c.release(e)
		}
		return called
	}
	freed := make(chan struct{})
	captured := &entry{checkpoint: checkpoint{size: 1}, closed: func() { close(freed) }}
	c.add(captured, []byte("captured"))
	c.release(captured)
	for _, step := range []struct {
		what, state, memory string
		failure             error
		assembles           bool
	}{
		{"a capture", "captured", "any", nil, false},
		{"a failure", "stored", "one", errors.New("its remote is away"), true},
		{"the try after a failure", "stored", "one", nil, true},
		{"the same again", "stored", "one", nil, false},
		{"that state with other memory", "stored", "two", nil, true},
		{"the oldest, once the cache was full", "captured", "any", nil, true},
	} {
		if got := assembles(step.state, step.memory, step.failure); got != step.assembles {
			t.Errorf("%s was assembled: %v", step.what, got)
		}
	}
	<-freed
}
