package vmm

import "harness/vmm/internal/loop"

// RoomToMount returns ENOSPC if the disk that holds dir is too full for the
// machines of a DiskOnly back end. They are refused space before the store is.
func RoomToMount(dir string) error { return loop.CheckRoom(dir) }
