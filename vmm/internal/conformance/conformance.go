// Package conformance is the test suite that every back end must pass. It runs
// real guests on files served the way the daemon serves them: lazily, over FUSE.
//
// The guests are small and the limits generous, because the suite also runs
// nested inside an emulator. The caller's TestMain must call vmm.RunLauncher.
package conformance

import (
	"testing"

	"harness/vmm"
)

type testCase struct {
	name string
	run  func(*testing.T, *bench)
}

// Run checks all that the vmm package promises of a back end.
func Run(t *testing.T, b vmm.Backend) {
	run(t, b, []testCase{
		{"RestoreBringsBackMemoryAndDisk", restoreBringsBackMemoryAndDisk},
		{"RestoresAreIndependent", restoresAreIndependent},
		{"RestoreIsLazy", restoreIsLazy},
		{"BadStateIsRefused", badStateIsRefused},
		{"LinkContinuesAcrossCapturesAndSwaps", linkContinuesAcrossCapturesAndSwaps},
		{"BackedUpOutputWaits", backedUpOutputWaits},
		{"UnstoredPagesAreRepeated", unstoredPagesAreRepeated},
		{"ChangedPagesRebuildTheMemory", changedPagesRebuildTheMemory},
		{"FlushReachesTheDisk", flushReachesTheDisk},
		{"LargeMachine", largeMachine},
		{"KillIsQuiet", killIsQuiet},
		{"KilledVMMIsReported", killedVMMIsReported},
		{"PanicEndsTheVMM", panicEndsTheVMM},
		{"RebootEndsTheVMM", rebootEndsTheVMM},
	})
}

// RunThinDisk checks a back end that passes discards down and waits out a full host disk.
func RunThinDisk(t *testing.T, b vmm.Backend) {
	run(t, b, []testCase{
		{"DiscardReachesTheDisk", discardReachesTheDisk},
		{"FullDiskDelaysWrites", fullDiskDelaysWrites},
	})
}

func run(t *testing.T, b vmm.Backend, cases []testCase) {
	t.Logf("%+v; %s", b.Platform(), vmm.Confinement())
	bench := newBench(t, b)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.run(t, bench) })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
