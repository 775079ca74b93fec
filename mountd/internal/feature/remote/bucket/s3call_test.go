package bucket

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/mountd/internal/feature/remote/bucket/s3test"
)

func putAndGet(t *testing.T, b Bucket, key string) {
	t.Helper()
	must(t, b.Put(t.Context(), key, []byte("of "+key)))
	if content, _, err := b.Get(t.Context(), key, 100); string(content) != "of "+key {
		t.Fatalf("got %q, %v", content, err)
	}
}

func TestCredentialsAreReadAgain(t *testing.T) {
	for _, stale := range []s3test.Answer{s3test.Expired(), {Status: 400, Code: "InvalidToken"}, {Status: 400, Code: "TokenRefreshRequired"},
		{Status: 403, Code: "InvalidAccessKeyId"}, {Status: 403, Code: "SignatureDoesNotMatch"}, {Status: 401, Code: "Unauthorized"}} {
		t.Run(stale.Code, func(t *testing.T) {
			server := s3test.New(t)
			b := open(t, server.Remote)
			putAndGet(t, b, "before")

			server.GiveKey("second")
			server.Change(func(r *s3test.Rules) { r.Key, r.Stale = "second", stale })
			putAndGet(t, b, "rotated in time")

			server.Change(func(r *s3test.Rules) { r.Key = "third" })
			wantKind(t, b.Put(t.Context(), "a", nil), syscall.EACCES, stale.Code)
			if server.Refused() != 1 {
				t.Errorf("the same credentials were tried %d times", server.Refused())
			}
			server.GiveKey("")
			wantKind(t, b.Put(t.Context(), "a", nil), syscall.EACCES, "no AWS credentials")
			server.GiveKey("third")
			putAndGet(t, b, "rotated late")
		})
	}
}

func TestAFailingSourceOfCredentialsIsNamed(t *testing.T) {
	server := s3test.New(t)
	server.GiveKey("")
	issued := filepath.Join(server.Dir, "issued")
	issue := func() {
		must(t, os.WriteFile(issued, []byte(`{"Version": 1, "AccessKeyId": "first", "SecretAccessKey": "s", "Expiration": "2001-01-01T00:00:00Z"}`), 0o600))
	}
	must(t, os.WriteFile(filepath.Join(server.Dir, "config"), fmt.Appendf(nil, "[default]\ncredential_process = cat %s 2>/dev/null\n", issued), 0o600))
	b := open(t, server.Remote)
	issue()
	putAndGet(t, b, "before")
	must(t, os.Remove(issued))
	wantKind(t, b.Put(t.Context(), "a", nil), syscall.EACCES, "no AWS credentials")
	issue()
	putAndGet(t, b, "after")
}

func TestTheBucketsRegionIsFound(t *testing.T) {
	for _, elsewhere := range []s3test.Answer{{Status: 301, Code: "PermanentRedirect"}, {Status: 307, Code: "TemporaryRedirect"},
		{Status: 400, Code: "AuthorizationHeaderMalformed"}, {Status: 400, Code: "IllegalLocationConstraintException"}} {
		for refusals, named := range map[int]bool{1: true, 2: false} {
			t.Run(fmt.Sprint(elsewhere.Code, named), func(t *testing.T) {
				server := s3test.New(t)
				server.Change(func(r *s3test.Rules) { r.Region, r.Elsewhere, r.NamesRegion = "eu-west-2", elsewhere, named })
				b := open(t, server.Remote)
				putAndGet(t, b, "first")
				if server.Refused() != refusals {
					t.Errorf("finding it took %d refusals, want %d", server.Refused(), refusals)
				}
				server.GiveKey("second")
				server.Change(func(r *s3test.Rules) { r.Key = "second" })
				putAndGet(t, b, "second")
				if server.Refused() != 1 {
					t.Errorf("new credentials took %d refusals, so the region was forgotten", server.Refused())
				}

				server.Change(func(r *s3test.Rules) { r.Region = "not/a region" })
				wantKind(t, b.Put(t.Context(), "a", nil), syscall.EHOSTUNREACH, "check its region")
			})
		}
	}
}

func TestThrottlingIsWaitedOut(t *testing.T) {
	server := s3test.New(t)
	server.Change(func(r *s3test.Rules) { r.WriteInterval = time.Second })
	b := open(t, server.Remote)
	must(t, Probe(t.Context(), b))

	var asked []time.Time
	server.Change(func(r *s3test.Rules) {
		r.Refuse = func(*http.Request) s3test.Answer {
			if asked = append(asked, time.Now()); len(asked) > 1 {
				return s3test.Answer{}
			}
			return s3test.Answer{Status: http.StatusTooManyRequests, RetryAfter: "2"}
		}
	})
	putAndGet(t, b, "later")
	server.Change(func(*s3test.Rules) {
		if waited := asked[1].Sub(asked[0]); waited < 2*time.Second {
			t.Errorf("it was asked to wait 2s, and came back after %s", waited)
		}
	})
}

func TestAProxysThrottlingIsWaitedOut(t *testing.T) {
	server := s3test.New(t)
	answer := s3test.Answer{Status: http.StatusTooManyRequests, Page: "<html><body>Too many requests<hr></body></html>"}
	server.Change(func(r *s3test.Rules) {
		r.Refuse = func(*http.Request) (once s3test.Answer) {
			once, answer = answer, s3test.Answer{}
			return once
		}
	})
	putAndGet(t, open(t, server.Remote), "later")
	if server.Refused() != 1 {
		t.Errorf("it was refused %d times, want once", server.Refused())
	}
}

func TestNoRefusalIsTakenForDamage(t *testing.T) {
	server := s3test.New(t)
	b := open(t, server.Remote).(*s3Bucket)
	b.patience = 0
	for _, answer := range []s3test.Answer{s3test.Throttled(), {Status: 429}, {Status: 429, Code: "QuotaExceeded"}, {Status: 503, Code: "SlowDown"},
		{Status: 400, Code: "BadRequest"}, {Status: 400}, {Status: 409, Code: "OperationAborted"}} {
		server.Change(func(r *s3test.Rules) { r.Refuse = func(*http.Request) s3test.Answer { return answer } })
		_, err := b.GetRange(t.Context(), "packs/a", 0, 1)
		if wantKind(t, err, syscall.EHOSTUNREACH, fmt.Sprint(answer.Status)); strings.Contains(err.Error(), "damaged") {
			t.Errorf("got %v", err)
		}
	}
}
