package api

import (
	"context"
	"errors"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"harness/mountd/internal/token"
)

func TestBulkCallsOfOneTokenWaitTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, entered, leave := new(Server), make(chan string, 99), make(chan struct{})
		call := func(ctx context.Context, account string) error {
			q := request{Server: server, r: httptest.NewRequestWithContext(ctx, "GET", "/", nil), caller: caller{account: account}}
			return q.inBulk(func() error {
				entered <- account
				<-leave
				return nil
			})
		}
		inside := func(want int) {
			t.Helper()
			if synctest.Wait(); len(entered) != want {
				t.Errorf("%d calls have begun, want %d", len(entered), want)
			}
		}
		for range maxBulkCalls + 1 {
			go func() { _ = call(t.Context(), "token a") }()
		}
		inside(maxBulkCalls)
		go func() { _ = call(t.Context(), "token b") }()
		inside(maxBulkCalls + 1)
		left, cancel := context.WithCancel(t.Context())
		cancel()
		if err := call(left, "token a"); !errors.Is(err, context.Canceled) {
			t.Errorf("a call whose client left got %v", err)
		}
		close(leave)
		inside(maxBulkCalls + 2)
	})
}

func TestABadSizeIsNamedAsItWasSent(t *testing.T) {
	user := newSite(t, Limits{}).holder(t, token.Rights{})
	for field, value := range map[string]string{"cpu_cores": "99", "memory_mb": "1", "disk_gb": "-1"} {
		user.gets(400, `POST /sandboxes {"`+field+`":`+value+`}`, field)
	}
}
