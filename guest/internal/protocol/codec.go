package protocol

import "encoding/binary"

// maxStrings bounds a list, which takes more room decoded than encoded.
const maxStrings = 1 << 18

// A codec appends fields to buf, or takes them off its front. A number is a
// varint, and bytes and lists follow their length.
type codec struct {
	buf              []byte
	decoding, failed bool
}

// Encode appends body to buf.
func Encode(buf []byte, body Body) []byte {
	c := codec{buf: buf}
	body.fields(&c)
	return c.buf
}

// Decode fills body from data. Its byte slices point into data.
func Decode(data []byte, body Body) error {
	c := codec{buf: data, decoding: true}
	if body.fields(&c); c.failed {
		return Violation("a malformed message")
	}
	return nil
}

func (c *codec) fail() { c.buf, c.failed = nil, true }

// later reports whether to code fields that an older peer does not have. They
// are left out when there is nothing in them.
func (c *codec) later(set bool) bool {
	if c.decoding {
		return len(c.buf) > 0
	}
	return set
}

// number codes a value that is not negative.
func number[T ~uint8 | ~uint16 | ~uint32 | ~int | ~int64 | ~uint64 | ~uintptr](c *codec, v *T) {
	if !c.decoding {
		c.buf = binary.AppendUvarint(c.buf, uint64(max(*v, 0)))
		return
	}
	wide, n := binary.Uvarint(c.buf)
	if n <= 0 || uint64(T(wide)) != wide || T(wide) < 0 {
		c.fail()
		return
	}
	*v, c.buf = T(wide), c.buf[n:]
}

func (c *codec) flag(v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	if number(c, &n); c.decoding {
		*v = n != 0
	}
}

// length codes a count of things that take at least a byte each.
func (c *codec) length(n int) int {
	if number(c, &n); c.decoding && (c.failed || n > len(c.buf)) {
		c.fail()
		return 0
	}
	return n
}

func (c *codec) bytes(v *[]byte) {
	n := c.length(len(*v))
	if c.decoding {
		*v, c.buf = c.buf[:n:n], c.buf[n:]
	} else {
		c.buf = append(c.buf, *v...)
	}
}

func (c *codec) string(v *string) {
	n := c.length(len(*v))
	if c.decoding {
		*v, c.buf = string(c.buf[:n]), c.buf[n:]
	} else {
		c.buf = append(c.buf, *v...)
	}
}

func (c *codec) strings(v *[]string) {
	n := c.length(len(*v))
	if c.decoding {
		if n > maxStrings {
			c.fail()
			return
		}
		*v = make([]string, n)
	}
	for i := range *v {
		c.string(&(*v)[i])
	}
}
