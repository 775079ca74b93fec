package link

import (
	"io"
	"sync/atomic"
	"unsafe"
)

// A serial port moves a page at a time, and each costs an emulator an exit. So
// where the host can reach the guest's memory, large payloads go through a tray
// there and only their frames' headers through the port.
//
// The tray's first half is for the host's frames, and the second for the
// guest's. A frame has the slot of its number, which is free again once the
// frame is acknowledged.
const (
	TraySize = 2 * halfTray

	halfTray  = window * maxFrame
	minPlaced = 4 << 10
	// proofAt is where the guest leaves the connection's tag, in room that no
	// payload reaches. The host uses no tray in which it does not find that.
	proofAt = maxFrame - tagSize
	page    = 4096
)

// slot returns where in its half a frame's payload starts.
func slot(number uint32) int { return int(number%window)*maxFrame + headerSize }

// A tray is one end's view of it, for one connection.
type tray interface {
	// place reports false if the payload has to go in its frame after all.
	place(number uint32, payload []byte) bool
	// fetch returns bytes that are valid until the next call, or nil.
	fetch(number uint32, size int) []byte
	// bypassed is told of a payload that was large enough for the tray.
	bypassed(number uint32, size int)
}

// A Tray is TraySize bytes of the guest's memory that its kernel never moves.
type Tray struct {
	Bytes   []byte
	Address uint64 // physical; zero for no tray
}

func (t Tray) open(proof tag) tray {
	if t.Address == 0 {
		return nil
	}
	copy(t.Bytes[proofAt:], proof[:])
	return t
}

// frameBuffer lets the guest build a large frame where it will be placed.
func (t Tray) frameBuffer(number uint32) []byte {
	return t.Bytes[halfTray+slot(number)-headerSize:][:headerSize:maxFrame]
}

func (t Tray) place(number uint32, payload []byte) bool {
	if at := halfTray + slot(number); &t.Bytes[at] == &payload[0] {
		t.touch(at, len(payload))
	} else {
		Copy(t.Bytes[at:], payload)
	}
	return true
}

func (t Tray) fetch(number uint32, size int) []byte { return t.Bytes[slot(number):][:size] }

func (t Tray) bypassed(number uint32, size int) { t.touch(slot(number), size) }

// touch writes to each page of a range, and changes nothing. The host reaches
// only pages that the guest has written since it was last restored.
func (t Tray) touch(from, size int) {
	for at := from / page * page; at < from+size; at += page {
		atomic.AddUint32((*uint32)(unsafe.Pointer(&t.Bytes[at])), 0)
	}
}

// guestMemory is what a connection may offer: the guest's memory by physical address.
type guestMemory interface {
	io.ReaderAt
	io.WriterAt
}

type remoteTray struct {
	memory  guestMemory
	address int64
	fetched []byte
}

func findTray(conn io.Writer, address uint64, proof tag) tray {
	memory, ok := conn.(guestMemory)
	if !ok || address == 0 || address >= 1<<62 {
		return nil
	}
	var found tag
	if _, err := memory.ReadAt(found[:], int64(address)+proofAt); err != nil || found != proof {
		return nil
	}
	return &remoteTray{memory: memory, address: int64(address)}
}

func (t *remoteTray) place(number uint32, payload []byte) bool {
	_, err := t.memory.WriteAt(payload, t.address+int64(slot(number)))
	return err == nil
}

func (t *remoteTray) fetch(number uint32, size int) []byte {
	if t.fetched == nil {
		t.fetched = make([]byte, maxPayload)
	}
	if _, err := t.memory.ReadAt(t.fetched[:size], t.address+int64(halfTray+slot(number))); err != nil {
		return nil
	}
	return t.fetched[:size]
}

func (*remoteTray) bypassed(uint32, int) {}
