package wire

import "time"

// NewToken is the body of POST /tokens.
type NewToken struct {
	Name      string   `json:"name,omitempty"` // a label
	ReadOnly  bool     `json:"read_only,omitempty"`
	Sandboxes []string `json:"sandboxes,omitempty"` // names; left out for all
	E2B       bool     `json:"e2b,omitempty"`       // give it the form that E2B's SDKs insist on
}

// A Token describes one. GET /tokens answers with an array of them, oldest first.
type Token struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	ReadOnly  bool      `json:"read_only"`
	Sandboxes []string  `json:"sandboxes,omitempty"`
	E2B       bool      `json:"e2b,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	Secret    string    `json:"token,omitempty"` // only in the answer to POST
	Note      string    `json:"note,omitempty"`  // likewise
}
