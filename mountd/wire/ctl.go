package wire

// CtlDone is the answer to ctl lines.
type CtlDone struct {
	OK   bool   `json:"ok"`
	Help string `json:"help,omitempty"` // if a line asked for it
}
