package wire

// A DesktopAction is the body of POST /sandboxes/{id}/desktop/actions.
type DesktopAction struct {
	Action string `json:"action"` // move, click, scroll, type, key or open
	// Args are its words. Type and open take one, which is used exactly as it is.
	Args []string `json:"args,omitempty"`
}
