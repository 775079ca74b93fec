package api

import "harness/mountd/internal/ops"

func undoRoutes() []route {
	return []route{
		{"GET /removed", "List the sandboxes that can be restored", asks(ops.Removed{})},
		{"POST /removed/{name}/restore", "Bring a removed sandbox back", asks(ops.Restore{})},
		{"POST /purge/{name}", "Delete a sandbox for good, whether or not it is removed", asks(ops.Purge{})},
		{"GET /sandboxes/{id}/reflog", "List where head and the branches have been, and what was dropped", asks(ops.Reflog{})},
		{"POST /sandboxes/{id}/undrop", "Bring dropped commits back", asks(ops.Undrop{})},
		{"GET /df", "Account for the disk space", asks(ops.Space{})},
	}
}
