// Package conformance is the test suite that every back end must pass. It runs
// real guests on files served the way the daemon serves them: lazily, over FUSE.
// The in-process back end gets the same cases, on the same files with no mount.
//
// The guests are small and the limits generous, because the suite also runs
// nested inside an emulator. The caller's TestMain must call vmm.RunLauncher.
package conformance

import (
	"testing"

	"harness/fs"
	"harness/vmm"
)

type testCase struct {
	name string
	run  func(*testing.T, *bench)
}

// Run checks all that the vmm package promises of a back end.
func Run(t *testing.T, b vmm.Backend) {
	run(t, b, append(commonCases(), testCase{"FreedMemoryComesBack", freedMemoryComesBack}, testCase{"UsageFollowsTheGuest", usageFollowsTheGuest}))
}

// RunInProcess is Run for a back end that starts no process, and whose guest
// boots from an empty disk. It opens a spec's paths with the function given.
func RunInProcess(t *testing.T, backend func(open func(path string) (fs.Handle, error)) (vmm.Backend, Finder)) {
	b := &bench{shelf: &shelf{}, disk: newImage(diskSize, fs.Direct)}
	b.backend, b.find = backend(b.shelf.open)
	cases := commonCases()
	if _, ok := b.backend.(vmm.Stager); ok {
		cases = append(cases, stagingCases()...)
	}
	b.run(t, cases)
}

func commonCases() []testCase {
	return []testCase{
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
	}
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
	newBench(t, b).run(t, cases)
}

func (b *bench) run(t *testing.T, cases []testCase) {
	v := b.boot(t, 1, smallMemory)
	v.sh("true")
	b.template = v.commit()
	v.Kill()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.run(t, b) })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
