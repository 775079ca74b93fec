package link

import (
	"bytes"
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
	// proofAt is where the guest leaves the connection's nonce, in room that no
	// payload reaches. The host uses no tray in which it does not find that.
	proofAt = TraySize - nonceSize
)

func slot(number uint32) int { return int(number%window) * maxFrame }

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

func (t Tray) open(n nonce) tray {
	if t.Address == 0 {
		return nil
	}
	copy(t.Bytes[proofAt:], n[:])
	return t
}

func (t Tray) place(number uint32, payload []byte) bool {
	Copy(t.Bytes[halfTray+slot(number):], payload)
	return true
}

func (t Tray) fetch(number uint32, size int) []byte { return t.Bytes[slot(number):][:size] }

// bypassed writes to the slot, as the host may write only where the guest has
// since it was restored.
func (t Tray) bypassed(number uint32, size int) {
	const page = 4096
	for at := 0; at < size; at += page {
		atomic.StoreUint32((*uint32)(unsafe.Pointer(&t.Bytes[slot(number)+at])), 0)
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

func findTray(conn io.Writer, address uint64, n nonce) tray {
	memory, ok := conn.(guestMemory)
	if !ok || address == 0 || address >= 1<<62 {
		return nil
	}
	var proof nonce
	if _, err := memory.ReadAt(proof[:], int64(address)+proofAt); err != nil || !bytes.Equal(proof[:], n[:]) {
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
