package api

import "harness/mountd/internal/ops"

func workspaceRoutes() []route {
	return []route{
		{"POST /sandboxes/{id}/sync", "Bring the workspace's changes to the host", asks(ops.Sync{})},
		{"POST /sandboxes/{id}/close", "Stop a sandbox, or sync and remove it", asks(ops.Close{})},
		{"POST /sandboxes/{id}/shares", "Mount a folder of the host in the guest", asks(ops.Share{})},
		{"DELETE /sandboxes/{id}/shares", "End a share", asks(ops.Unshare{}).with(parameter{"guest", "the guest's folder"})},
	}
}
