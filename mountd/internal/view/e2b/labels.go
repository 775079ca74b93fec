package e2b

import (
	"cmp"
	"maps"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

// These labels hold what only E2B knows of a sandbox. All others are its metadata.
const (
	ownLabels = "e2b/"

	templateLabel   = ownLabels + "template"    // as it was asked for; only sandboxes made through this view have it
	onTimeoutLabel  = ownLabels + "on-timeout"  // onTimeoutPause or onTimeoutStop; none to kill
	autoResumeLabel = ownLabels + "auto-resume" // a request for its guest resumes it
	keptMemoryLabel = ownLabels + "kept-memory" // it was paused on request, and not by its timeout
	hostMaskLabel   = ownLabels + "host-mask"   // the Host that its servers see
	requestLabel    = ownLabels + "request"     // a digest of the Idempotency-Key that made it
	// publicLabel is a key's grant for this very sandbox, so no fork inherits its
	// effect, and nobody can forge it by setting a label.
	publicLabel = ownLabels + "public"

	onTimeoutPause = "pause"
	onTimeoutStop  = "stop"
)

func has(box wire.Sandbox, label string) bool {
	_, found := box.Labels[label]
	return found
}

func templateOf(box wire.Sandbox) string { return cmp.Or(box.Labels[templateLabel], box.Image) }

func metadataOf(box wire.Sandbox) map[string]string {
	metadata := maps.Clone(box.Labels)
	maps.DeleteFunc(metadata, func(key, _ string) bool { return strings.HasPrefix(key, ownLabels) })
	return metadata
}

func addMetadata(keys wire.Keys, metadata map[string]string) error {
	for key, value := range metadata {
		if strings.HasPrefix(key, ownLabels) || strings.Contains(key, "=") || key != strings.TrimSpace(key) {
			return fs.Errorf(syscall.EINVAL, "metadata: the key %.80q may not begin with %s, hold a '=', or have a space at either end", key, ownLabels)
		}
		keys.Add("label", key+"="+value)
	}
	return nil
}

// publisherOf returns the key that has opened a sandbox's ports to everybody, or nil.
func (s *Server) publisherOf(box wire.Sandbox) *token.Token {
	return s.Tokens.FindGrant(box.Labels[publicLabel], publicAt(box.ID))
}

// isPaused is true if only a connect may wake the sandbox. One that harness has put
// to sleep while its timeout runs on, as when it was idle, counts as running.
func isPaused(box wire.Sandbox) bool {
	return box.State == stopped || box.State != running && box.ExpiresAt.IsZero()
}

// The states that harness and E2B both name, and the one that E2B calls paused too.
const (
	running = "running"
	paused  = "paused"
	stopped = "stopped"
)

func stateOf(box wire.Sandbox) string {
	if isPaused(box) {
		return paused
	}
	return running
}

// losesMemory is true of a paused sandbox that is to boot when it resumes.
func losesMemory(box wire.Sandbox) bool {
	return box.State == stopped || box.Labels[onTimeoutLabel] == onTimeoutStop && !has(box, keptMemoryLabel)
}
