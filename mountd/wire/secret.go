package wire

// SetSecret makes or changes a secret. What is left out stays as it is.
type SetSecret struct {
	Hosts []string `json:"hosts,omitempty"`
	Value *string  `json:"value,omitempty"`
}

// A Secret is all that can be told about one.
type Secret struct {
	Name        string   `json:"name"`
	Hosts       []string `json:"hosts"`
	Placeholder string   `json:"placeholder"`
	Shared      bool     `json:"shared"` // all sandboxes have it
	HasValue    bool     `json:"has_value"`
}
