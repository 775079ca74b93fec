package api

import "harness/mountd/internal/ops"

func diffRoutes() []route {
	return []route{
		{"GET /sandboxes/{id}/diff", "List the files that differ", asks(ops.Diff{}).inBulk().with(
			parameter{"from", "a ref or a sandbox; head if left out"},
			parameter{"to", "a ref or a sandbox; the live disk if left out"},
			parameter{"path", "only this file or folder; it may be repeated"},
			parameter{"workspace", "true for only the project, less what it ignores"},
			parameter{"patch", "true to get patches too"})},
		{"POST /sandboxes/{id}/merge", "Merge the files of a ref or a fork into the live disk", asks(ops.Merge{}).inBulk()},
	}
}
