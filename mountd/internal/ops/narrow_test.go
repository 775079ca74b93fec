package ops

import (
	"math/bits"
	"math/rand/v2"
	"testing"

	"harness/mountd/wire"
)

func TestNarrowLeavesOnlySkippedCommitsInDoubt(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		last := 1 + dice.IntN(200)
		firstBad, skipped, tested := 1+dice.IntN(last), map[int]bool{}, map[int]bool{}
		for range dice.IntN(3) {
			for i, n := dice.IntN(last), dice.IntN(20); n > 0; i, n = i+1, n-1 {
				skipped[i] = i > 0 && i < last
			}
		}
		good, bad, _ := narrow(last, func(i int) (wire.Verdict, error) {
			if tested[i] || i <= 0 || i >= last {
				t.Fatalf("%d of %d is tested, which was known", i, last)
			}
			tested[i] = true
			if skipped[i] {
				return wire.Skip, nil
			}
			return map[bool]wire.Verdict{true: wire.Good, false: wire.Bad}[i < firstBad], nil
		})
		wantGood, wantBad := firstBad-1, firstBad
		for skipped[wantGood] {
			wantGood--
		}
		for skipped[wantBad] {
			wantBad++
		}
		if good != wantGood || bad != wantBad || len(skipped) == 0 && len(tested) > bits.Len(uint(last-1)) {
			t.Fatalf("of %d, %d tests gave %d and %d, want %d and %d", last, len(tested), good, bad, wantGood, wantBad)
		}
	}
}
