package api

import "harness/mountd/internal/ops"

func workspaceRoutes() []route {
	return []route{
		{"POST /sandboxes/{id}/sync", "Give the host's folder and the workspace each other's changes", asks(ops.Sync{})},
		{"GET /sandboxes/{id}/sync", "Say what the last sync did", asks(ops.LastSync{})},
		{"POST /sync/undo", "Put back what a sync replaced on the host", asks(ops.UndoSync{})},
		{"POST /sandboxes/{id}/close", "Stop a sandbox, or sync and remove it", asks(ops.Close{})},
		{"POST /sandboxes/{id}/shares", "Mount a folder of the host in the guest", asks(ops.Share{})},
		{"DELETE /sandboxes/{id}/shares", "End a share", asks(ops.Unshare{}).with(parameter{"guest", "the guest's folder"})},
	}
}
