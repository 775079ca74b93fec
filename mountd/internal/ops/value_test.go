package ops

import (
	"errors"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"harness/mountd/internal/core/sandbox"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{"512M": 512 << 20, "512MiB": 512 << 20, "512mb": 512 << 20, "2g": 2 << 30,
		"1.5G": 3 << 29, "1Gi": 1 << 30, "8 GB": 8 << 30, "4096": 4096, "10b": 10} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("%q is %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "G", "-1G", "1,5G", "1e9", "NaN", "1GG", "99999E"} {
		if _, err := ParseSize(text); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestSizesAndDurationsReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 1000 {
		size := (1 + random.Int64N(1<<20)) << (10 + random.IntN(20))
		if got, err := ParseSize(sandbox.FormatSize(size)); got != size || err != nil {
			t.Fatalf("%d came back as %d, %v", size, got, err)
		}
		duration := time.Duration(1+random.IntN(500)) * []time.Duration{time.Millisecond, time.Second, time.Minute}[random.IntN(3)]
		if got, err := ParseDuration(formatLimit(duration)); got != duration || err != nil {
			t.Fatalf("%v came back as %v, %v", duration, got, err)
		}
	}
}

func TestParseSignal(t *testing.T) {
	for _, text := range []string{"9", "-9", "KILL", "kill", "SIGKILL", "-KILL"} {
		if got, err := parseSignal(text); got != syscall.SIGKILL || err != nil {
			t.Errorf("%q is %v, %v", text, got, err)
		}
	}
}

func FuzzValues(f *testing.F) {
	f.Add("1.5GiB")
	f.Add("10 minutes")
	f.Fuzz(func(t *testing.T, text string) {
		size, sizeErr := ParseSize(text)
		duration, durationErr := ParseDuration(text)
		signal, signalErr := parseSignal(text)
		if size < 0 || duration < 0 || signal < 0 || signal > lastSignal {
			t.Error(size, duration, signal)
		}
		for _, err := range []error{sizeErr, durationErr, signalErr} {
			if err != nil && !errors.Is(err, syscall.EINVAL) {
				t.Errorf("not EINVAL: %v", err)
			}
		}
	})
}
