package wire

import "time"

// Rules is the body of POST /sandboxes/{id}/allow and POST /sandboxes/{id}/deny.
type Rules struct {
	Rules []string `json:"rules"` // each HOST or HOST:PORT
}

// A Port leads from the host's loopback to the guest.
type Port struct {
	Host  int `json:"host_port,omitempty"` // left out for a free one
	Guest int `json:"guest_port"`
}

// A NetEvent is a line of a sandbox's netlog.
type NetEvent struct {
	Time     time.Time `json:"time"`
	Verdict  string    `json:"verdict"`
	Protocol string    `json:"protocol"`
	Target   string    `json:"target"`
	Address  string    `json:"address,omitempty"`
	Detail   string    `json:"detail,omitempty"`
	Count    int       `json:"count"`
}

// ExactLogin, before an SSH login name, refuses the login if the guest lacks that
// user. Without it such a login is the sandbox's user's.
const ExactLogin = "+"

// SSHLogin names a public key to register or to revoke.
type SSHLogin struct {
	Username  string `json:"username,omitempty"` // limits a key that is registered to this user
	PublicKey string `json:"public_key"`
}

// An SSHKey is a registered public key.
type SSHKey struct {
	Fingerprint string `json:"fingerprint"`
	Comment     string `json:"comment"`
	Line        string `json:"public_key"`
	User        string `json:"user,omitempty"` // whose login it is limited to
}
