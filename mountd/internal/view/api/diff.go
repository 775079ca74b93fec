package api

import "harness/mountd/internal/ops"

func diffRoutes() []route {
	return []route{
		{"GET /sandboxes/{id}/diff", "List the files that differ", asks(ops.Diff{}).inBulk().with(
			parameter{"from", "a ref; head if left out"}, parameter{"to", "a ref; the live disk if left out"}, parameter{"patch", "true to get patches too"})},
	}
}
