package wire

// Changed is the answer to POST /sandboxes/{id}/settings.
type Changed struct {
	OK     bool     `json:"ok"`
	Booted bool     `json:"booted,omitempty"` // a new size took a boot
	Saved  string   `json:"saved,omitempty"`  // the automatic commit of the sandbox before its new size
	Notes  []string `json:"notes,omitempty"`  // the same, for a person
}

// Rename is the body of POST /sandboxes/{id}/rename.
type Rename struct {
	Name string `json:"name"`
}
