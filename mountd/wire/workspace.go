package wire

// Git says what to clone into /workspace.
type Git struct {
	URL        string `json:"url"`
	Branch     string `json:"branch,omitempty"`
	Base       string `json:"base_branch,omitempty"` // where a new branch starts
	Depth      int    `json:"depth,omitempty"`
	Secret     string `json:"secret,omitempty"` // the name of the one that holds the token
	PushOnExit bool   `json:"push_on_exit,omitempty"`
}

// A Share is a folder of the host that the guest sees live.
type Share struct {
	Host     string `json:"host"`
	Guest    string `json:"guest"`
	ReadOnly bool   `json:"read_only,omitempty"`
	Env      string `json:"env,omitempty"`
}
