package keyed

import (
	"context"
	"errors"
	"testing"
)

func TestAKeyIsForgottenOnceNobodyWantsIt(t *testing.T) {
	var locks Semaphores
	release, err := locks.Take(t.Context(), "a")
	if err != nil {
		t.Fatal(err)
	}
	left, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := locks.Take(left, "a"); !errors.Is(err, context.Canceled) {
		t.Errorf("a caller who left got %v", err)
	}
	release()
	if len(locks.queues) != 0 {
		t.Errorf("queues are left: %v", locks.queues)
	}
}
