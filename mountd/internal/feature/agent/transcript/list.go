package transcript

import (
	"bytes"
	"encoding/json"
)

// maxList is how many elements of an array count.
const maxList = 1000

// A list is the start of a JSON array. An element can be two bytes of a line,
// and hundreds of the daemon's memory.
type list[T any] []T

func (l *list[T]) UnmarshalJSON(text []byte) error {
	*l = nil
	decoder := json.NewDecoder(bytes.NewReader(text))
	if opening, _ := decoder.Token(); opening != json.Delim('[') {
		return nil // an error would end the decoding of the whole line
	}
	for decoder.More() && len(*l) < maxList {
		var element T
		_ = decoder.Decode(&element) // what is of another type stays zero
		*l = append(*l, element)
	}
	return nil
}
