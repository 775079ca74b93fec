package wire

import (
	"encoding/json"
	"strconv"
)

// A ByteSize is a size as people write it, such as "512M". JSON may also give
// it as a number of bytes.
type ByteSize string

// UnmarshalJSON implements json.Unmarshaler.
func (s *ByteSize) UnmarshalJSON(text []byte) error {
	if _, err := strconv.ParseFloat(string(text), 64); err == nil {
		*s = ByteSize(text)
		return nil
	}
	return json.Unmarshal(text, (*string)(s))
}

// A Command is, in JSON, a script for sh or an array of arguments.
type Command struct {
	Script string
	Args   []string
}

// MarshalJSON implements json.Marshaler.
func (c Command) MarshalJSON() ([]byte, error) {
	if c.Args != nil {
		return json.Marshal(c.Args)
	}
	return json.Marshal(c.Script)
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Command) UnmarshalJSON(text []byte) error {
	if len(text) > 0 && text[0] == '[' {
		return json.Unmarshal(text, &c.Args)
	}
	return json.Unmarshal(text, &c.Script)
}
