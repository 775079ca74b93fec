package wire

import (
	"encoding/json"
	"strings"
)

// Keys gives values to keys of create or set, written as in a ctl line: "512M", "10m", "on".
type Keys map[string]Values

// Add gives a key more values. With none it changes nothing.
func (k Keys) Add(name string, values ...string) {
	if len(values) > 0 {
		k[name] = append(k[name], values...)
	}
}

// Values are those of one key: each item of a list, or else one. In JSON a
// single one needs no array, and a number or a Boolean no quotes.
type Values []string

// UnmarshalJSON implements json.Unmarshaler.
func (v *Values) UnmarshalJSON(text []byte) error {
	switch {
	case text[0] == '"':
		*v = Values{""}
		return json.Unmarshal(text, &(*v)[0])
	case strings.ContainsRune("[{n", rune(text[0])):
		return json.Unmarshal(text, (*[]string)(v))
	}
	*v = Values{string(text)}
	return nil
}

// A Key describes one that create or set takes.
type Key struct {
	Name    string  `json:"name"`
	Flag    string  `json:"flag"`            // its option on the command line; that of a switch may begin with "no-"
	Short   string  `json:"short,omitempty"` // its option of one letter
	Kind    KeyKind `json:"kind"`
	Help    string  `json:"help"` // with the value's name in backquotes
	Default string  `json:"default,omitempty"`
	Create  bool    `json:"create"`
	Set     bool    `json:"set"`
	Limited bool    `json:"limited"` // a token for named sandboxes may give it, at least to create
	Agent   bool    `json:"agent"`   // it says how agents are run, and "none" or an empty value clears it
}

// Parse reads the key's value as people write it.
func (k Key) Parse(typed string) Values {
	if items := strings.FieldsFunc(typed, func(r rune) bool { return r == ',' || r == ' ' }); k.Kind == ListKey && len(items) > 0 {
		return items
	}
	return Values{typed}
}

// A KeyKind says how a key's value is written.
type KeyKind string

// The kinds of keys.
const (
	TextKey     KeyKind = "text"
	NumberKey   KeyKind = "number"
	TimeKey     KeyKind = "time"
	SwitchKey   KeyKind = "switch"   // on or off
	ListKey     KeyKind = "list"     // people write its items with commas between
	RepeatedKey KeyKind = "repeated" // people give it once for each item
	PairKey     KeyKind = "pair"     // a repeated one whose values are KEY=VALUE
	FolderKey   KeyKind = "folder"   // of the daemon's host
	ImageKey    KeyKind = "image"
	PolicyKey   KeyKind = "policy" // of the network
)

// Set is the body of POST /sandboxes/{id}/settings.
type Set struct {
	Keys Keys `json:"keys"`
}

// Env is the body of POST /sandboxes/{id}/env.
type Env struct {
	Set   []string `json:"set,omitempty"`   // KEY=VALUE
	Unset []string `json:"unset,omitempty"` // KEY
}

// Settings is the answer to GET /sandboxes/{id}/settings. A token for named
// sandboxes gets only Env, TimeoutMS, Persist and the keys that it may give.
type Settings struct {
	Keys      Keys     `json:"keys"` // each that has a value
	Net       string   `json:"net,omitempty"`
	Env       []string `json:"env,omitempty"`
	TimeoutMS int64    `json:"timeout_ms"`
	Workspace string   `json:"workspace,omitempty"`
	Shares    []Share  `json:"shares,omitzero"`
	Ports     []Port   `json:"ports,omitzero"`
	Git       Git      `json:"git,omitzero"`
	Key       string   `json:"key,omitempty"`
	Persist   string   `json:"persist"`
}
