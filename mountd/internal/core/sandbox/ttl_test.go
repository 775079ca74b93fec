package sandbox_test

import (
	"testing"
	"testing/synctest"
	"time"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
)

func TestADeadlineOutlastsItsDaemon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := coretest.New(t, coretest.Options{})
		for name, length := range map[string]time.Duration{"soon": 10 * time.Minute, "later": time.Hour} {
			env.Must(env.Create(name).Set(t.Context(), func(s *sandbox.Settings) { s.TTL.Length = length }))
		}
		wantRemoved := func(after time.Duration, want int) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			if got := len(env.Host.ListRemoved()); got != want || len(env.Host.List()) != 2-want {
				t.Fatalf("%d are removed, want %d", got, want)
			}
		}
		env.RestartAfter(func() { time.Sleep(30 * time.Minute) })
		wantRemoved(time.Second, 1)
		env.PullPlug()
		wantRemoved(29*time.Minute, 1)
		wantRemoved(time.Minute, 2)
	})
}

func TestNoTTLRemovesFromABackup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := coretest.New(t, coretest.Options{})
		env.Must(env.Create("box").Set(t.Context(), func(s *sandbox.Settings) { s.TTL.Length = time.Minute }))
		for _, env.FromBackup = range []bool{true, false} {
			env.RestartAfter(func() { time.Sleep(time.Hour) })
			time.Sleep(time.Second)
			synctest.Wait()
			if ttl := env.Get("box").Info().Settings.TTL; ttl.Removes() {
				t.Fatalf("its ttl is %+v", ttl)
			}
		}
	})
}
