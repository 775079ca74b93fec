package egress

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// copyFrames scrubs what a WebSocket's server sends. Every frame keeps its size.
func (s *scrubber) copyFrames(to io.Writer, from io.Reader) error {
	const final, control, closing, maxControl = 0x80, 0x08, 0x88, 125
	sieve, inMessage := s.sieve(to), false
	for {
		head, size, err := readFrameHead(from)
		switch {
		case errors.Is(err, io.EOF) && !inMessage:
			return sieve.flush()
		case err != nil:
			return err
		case head[0]&control == 0:
			inMessage = head[0]&final == 0
			err = sieve.copyFrame(head, from, size)
			if err == nil && !inMessage {
				err = sieve.pause()
			}
		case size > maxControl:
			return denial("a WebSocket's control frame is too long")
		default:
			payload := make([]byte, size)
			if _, err = io.ReadFull(from, payload); err == nil {
				err = sieve.frame(append(head, s.text(string(payload))...))
			}
			// The server may now wait for an answer.
			if err == nil && (!inMessage || head[0] == closing) {
				err = sieve.flush()
			}
		}
		if err != nil {
			return err
		}
	}
}

// copyFrame passes on a head as it is, and scrubs the size bytes that follow it.
func (s *sieve) copyFrame(head []byte, from io.Reader, size int64) error {
	if err := s.frame(head); err != nil {
		return err
	}
	_, err := io.CopyN(s, from, size)
	return unexpected(err)
}

// unexpected is for a read in the middle of something.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func readFrameHead(source io.Reader) (head []byte, size int64, err error) {
	head = make([]byte, 2, 10)
	if _, err := io.ReadFull(source, head); err != nil {
		return nil, 0, err
	}
	const reservedBits, masked = 0x70, 0x80
	if head[0]&reservedBits != 0 || head[1]&masked != 0 {
		return nil, 0, denial("a compressed or masked frame cannot be checked for secrets")
	}
	switch head[1] {
	case 126:
		head = head[:4]
		_, err = io.ReadFull(source, head[2:])
		return head, int64(binary.BigEndian.Uint16(head[2:])), unexpected(err)
	case 127:
		head = head[:10]
		_, err = io.ReadFull(source, head[2:])
		return head, int64(binary.BigEndian.Uint64(head[2:]) & math.MaxInt64), unexpected(err)
	}
	return head, int64(head[1]), nil
}
