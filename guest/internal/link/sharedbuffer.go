package link

import (
	"io"
	"sync/atomic"
	"unsafe"
)

// A serial port moves a page at a time, and each costs an emulator an exit. So
// where the host can reach the guest's memory, large payloads go through a shared buffer
// there and only their frames' headers through the port.
//
// The shared buffer's first half is for the host's frames, and the second for the
// guest's. A frame has the slot of its number, which is free again once the
// frame is acknowledged.
const (
	SharedBufferSize = 2 * halfBuffer

	halfBuffer = window * maxFrame
	minPlaced  = 4 << 10
	// proofAt is where the guest leaves the connection's tag, in room that no
	// payload reaches. The host uses no shared buffer in which it does not find that.
	proofAt = maxFrame - tagSize
	page    = 4096
)

// slot returns where in its half a frame's payload starts.
func slot(number uint32) int { return int(number%window)*maxFrame + headerSize }

// A sharedBuffer is one end's view of the buffer, for one connection.
type sharedBuffer interface {
	// place reports false if the payload has to go in its frame after all.
	place(number uint32, payload []byte) bool
	// fetch returns bytes that are valid until the next call, or nil.
	fetch(number uint32, size int) []byte
	// bypassed is told of a payload that was large enough for the shared buffer.
	bypassed(number uint32, size int)
}

// A SharedBuffer is SharedBufferSize bytes of the guest's memory that its kernel never moves.
type SharedBuffer struct {
	Bytes   []byte
	Address uint64 // physical; zero for no shared buffer
}

func (t SharedBuffer) open(proof tag) sharedBuffer {
	if t.Address == 0 {
		return nil
	}
	copy(t.Bytes[proofAt:], proof[:])
	return t
}

// frameBuffer lets the guest build a large frame where it will be placed.
func (t SharedBuffer) frameBuffer(number uint32) []byte {
	return t.Bytes[halfBuffer+slot(number)-headerSize:][:headerSize:maxFrame]
}

func (t SharedBuffer) place(number uint32, payload []byte) bool {
	if at := halfBuffer + slot(number); &t.Bytes[at] == &payload[0] {
		t.touch(at, len(payload))
	} else {
		Copy(t.Bytes[at:], payload)
	}
	return true
}

func (t SharedBuffer) fetch(number uint32, size int) []byte { return t.Bytes[slot(number):][:size] }

func (t SharedBuffer) bypassed(number uint32, size int) { t.touch(slot(number), size) }

// touch writes to each page of a range, and changes nothing. The host reaches
// only pages that the guest has written since it was last restored.
func (t SharedBuffer) touch(from, size int) {
	for at := from / page * page; at < from+size; at += page {
		atomic.AddUint32((*uint32)(unsafe.Pointer(&t.Bytes[at])), 0)
	}
}

// guestMemory is what a connection may offer: the guest's memory by physical address.
type guestMemory interface {
	io.ReaderAt
	io.WriterAt
}

type remoteSharedBuffer struct {
	memory  guestMemory
	address int64
	fetched []byte
}

func findSharedBuffer(conn io.Writer, address uint64, proof tag) sharedBuffer {
	memory, ok := conn.(guestMemory)
	if !ok || address == 0 || address >= 1<<62 {
		return nil
	}
	var found tag
	if _, err := memory.ReadAt(found[:], int64(address)+proofAt); err != nil || found != proof {
		return nil
	}
	return &remoteSharedBuffer{memory: memory, address: int64(address)}
}

func (t *remoteSharedBuffer) place(number uint32, payload []byte) bool {
	_, err := t.memory.WriteAt(payload, t.address+int64(slot(number)))
	return err == nil
}

func (t *remoteSharedBuffer) fetch(number uint32, size int) []byte {
	if t.fetched == nil {
		t.fetched = make([]byte, maxPayload)
	}
	if _, err := t.memory.ReadAt(t.fetched[:size], t.address+int64(halfBuffer+slot(number))); err != nil {
		return nil
	}
	return t.fetched[:size]
}

func (*remoteSharedBuffer) bypassed(uint32, int) {}
