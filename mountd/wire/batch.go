package wire

// MaxCount is the most forks that one request may ask for. The daemon's limits
// bound how many exist at once.
const MaxCount = 100_000

// ForkKeys are the keys of set that a fork can be given as it is made.
func ForkKeys() []string { return []string{"ttl", "on_ttl", "label", "net"} }

// ForkMany is the body of POST /sandboxes/{id}/forks/batch, which answers with
// the Sandboxes PREFIX-1 to PREFIX-COUNT, in that order.
type ForkMany struct {
	Count     int    `json:"count"`
	Prefix    string `json:"prefix,omitempty"` // generated if empty
	Ref       string `json:"ref,omitempty"`    // empty for this instant
	NoHistory bool   `json:"no_history,omitempty"`
	Keys      Keys   `json:"keys,omitempty"` // of ForkKeys
}
