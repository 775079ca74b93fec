package rig

import "os"

// A daemon downloads Firecracker for its first sandbox. No test, and no program
// that a test starts, may go to the official site for it.
func init() { _ = os.Setenv("HARNESS_NO_VMM_DOWNLOAD", "1") }
