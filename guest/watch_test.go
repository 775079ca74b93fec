package guest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"harness/guest"
	"harness/guest/internal/protocol"
)

func TestAnOldInitRefusesWatchesAndPIDs(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *guest.Client, _ puppet) {
		_, err := c.Watch(t.Context(), "/", false)
		failsWith(t, err, syscall.ENOSYS)
		_, err = c.Start(t.Context(), guest.Command{ID: "job", NeedsPID: true})
		failsWith(t, err, syscall.ENOSYS)
	})
}

func TestAWatchKeepsALateAnswerAndTrustsNoName(t *testing.T) {
	withPuppet(t, func(t *testing.T, c *guest.Client, p puppet) {
		var watch *guest.Watch
		began := make(chan error)
		go func() {
			var err error
			watch, err = c.Watch(t.Context(), "/", false)
			began <- err
		}()
		stream, yes := p.accept(t), protocol.Append(nil, protocol.Answer, &protocol.Reply{})
		say(t, stream, yes)
		check(t, <-began)
		answer := func(names ...string) {
			say(t, stream, protocol.Append(yes, protocol.Changed, &protocol.Changes{Kinds: bytes.Repeat([]byte{protocol.Created}, len(names)), Names: names}))
		}

		_, err := watch.Changes(briefly(t, 10*time.Millisecond), true)
		equal(t, errors.Is(err, context.DeadlineExceeded), true)
		answer("../out", "/etc", "", "a/b")
		changes, err := watch.Changes(t.Context(), false)
		check(t, err)
		equal(t, fmt.Sprint(changes), "[{1 a/b}]")

		answer(make([]string, protocol.MaxChanges/protocol.ChangeCost+1)...)
		_, err = watch.Changes(t.Context(), false)
		failsWith(t, err, syscall.EPROTO)
	}, protocol.FeatureWatch)
}
