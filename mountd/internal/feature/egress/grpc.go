package egress

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// A message of gRPC follows a byte of flags, and its size in four bytes.
const (
	messageHead     = 5
	compressedFlag  = 0x01
	knownFlags      = 0x83    // gRPC-Web and Connect mark their last messages
	maxMessageBytes = 1 << 29 // a larger size could be text, and so part of a value
)

// hasMessages reports whether a body is a series of such messages.
func hasMessages(header http.Header) bool {
	kind, _, _ := strings.Cut(strings.ToLower(header.Get("Content-Type")), ";")
	kind, _, _ = strings.Cut(strings.TrimSpace(kind), "+")
	return kind == "application/grpc" || kind == "application/grpc-web" || kind == "application/connect"
}

// copyMessages scrubs each message, and holds none back for the next.
func (s *scrubber) copyMessages(ctx context.Context, to io.Writer, from io.Reader, codingName string, memory *allowance) error {
	for sieve := s.sieve(to); ; {
		head := make([]byte, messageHead)
		_, err := io.ReadFull(from, head)
		size := int64(binary.BigEndian.Uint32(head[1:]))
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case head[0]&^knownFlags != 0 || size >= maxMessageBytes:
			err = denial("the body is not gRPC's messages, or has one of 512 MiB or more")
		case head[0]&compressedFlag == 0:
			// The size is scrubbed too: in a body that only claims to be gRPC, it may begin a value.
			_, err = io.CopyN(sieve, io.MultiReader(bytes.NewReader(head), from), messageHead+size)
			err = unexpected(err)
		default:
			err = sieve.copyPacked(ctx, head, from, codingName, memory)
		}
		if err == nil {
			err = sieve.flush()
		}
		if err != nil {
			return err
		}
	}
}

// copyPacked passes on a compressed message as it is. If it holds a secret, it
// goes uncompressed, which the protocol allows of any message.
func (s *sieve) copyPacked(ctx context.Context, head []byte, from io.Reader, codingName string, memory *allowance) error {
	size := int64(binary.BigEndian.Uint32(head[1:]))
	coding := codingNamed(codingName)
	if coding == nil {
		return uncheckable(codingName)
	}
	if size > maxPackedMessage {
		return denial(fmt.Sprintf("a compressed message of more than %d MiB cannot be checked for secrets", maxPackedMessage>>20))
	}
	giveBack, err := memory.take(ctx, size+coding.memory)
	if err != nil {
		return err
	}
	defer giveBack()
	packed := make([]byte, size)
	if _, err := io.ReadFull(from, packed); err != nil {
		return unexpected(err)
	}
	trial := s.scrubber.sieve(io.Discard)
	plainSize, err := coding.decode(&cappedWriter{to: trial, room: maxMessageBytes - 1}, bytes.NewReader(packed))
	if err != nil {
		return err
	}
	if !trial.found && !s.scrubber.finds(packed) {
		if err := s.frame(head); err != nil {
			return err
		}
		_, err := s.to.Write(packed)
		return err
	}
	if err := s.frame(binary.BigEndian.AppendUint32([]byte{head[0] &^ compressedFlag}, uint32(plainSize))); err != nil {
		return err
	}
	_, err = coding.decode(s, bytes.NewReader(packed))
	return err
}

type cappedWriter struct {
	to   io.Writer
	room int
}

func (w *cappedWriter) Write(p []byte) (int, error) {
	w.room -= len(p)
	if w.room < 0 {
		return 0, denial("a message unpacks to 512 MiB or more")
	}
	return w.to.Write(p)
}
