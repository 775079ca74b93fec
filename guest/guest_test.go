package guest_test

import "testing"

// TestGuest boots once, since a boot takes longer than most of these cases.
// The last ones leave the guest unfit for others.
func TestGuest(t *testing.T) {
	b := boot(t)
	for _, c := range []struct {
		name string
		test func(*testing.T, *box)
	}{
		{"System", testSystem},
		{"Outcomes", testOutcomes},
		{"ScriptFiles", testScriptFiles},
		{"ShortJobs", testShortJobs},
		{"Refusals", testRefusals},
		{"Background", testBackground},
		{"LateOutput", testLateOutput},
		{"Interpreters", testInterpreters},
		{"Signals", testSignals},
		{"SignalMeetsFork", testSignalMeetsFork},
		{"Input", testInput},
		{"UnreadInput", testUnreadInput},
		{"Terminal", testTerminal},
		{"ManyJobs", testManyJobs},
		{"Files", testFiles},
		{"OutOfMemory", testOutOfMemory},
		{"AttachAnew", testAttachAnew},
		{"ContinueUnderLoad", testContinueUnderLoad},
		{"Freeze", testFreeze},
		{"LateFreeze", testLateFreeze},
		{"DesertedFreeze", testDesertedFreeze},
		{"Restore", testRestore},
		{"Calls", testCalls},
		{"Network", testNetwork},
		{"Dial", testDial},
		{"Shares", testShares},
		{"PutFile", testPutFile},
		{"Modules", testModules},
		{"Vandalism", testVandalism},
		{"Shutdown", testShutdown},
	} {
		if !t.Run(c.name, func(t *testing.T) { c.test(t, b) }) {
			return
		}
	}
}
