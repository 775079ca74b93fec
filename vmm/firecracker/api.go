package firecracker

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

// maxReply bounds what is read from a VMM, which a guest may have taken over.
const maxReply = 64 << 10

// A request is a JSON body that knows where it goes.
type request interface {
	route() (method, path string)
}

type machineConfig struct {
	CPUs            int   `json:"vcpu_count"`
	MemoryMiB       int64 `json:"mem_size_mib"`
	TrackDirtyPages bool  `json:"track_dirty_pages"`
}

type bootSource struct {
	Kernel string `json:"kernel_image_path"`
	Initrd string `json:"initrd_path"`
	Args   string `json:"boot_args"`
}

type drive struct {
	ID     string `json:"drive_id"`
	Path   string `json:"path_on_host"`
	Root   bool   `json:"is_root_device"`
	Cache  string `json:"cache_type"`
	Engine string `json:"io_engine"`
}

type vsockDevice struct {
	CID    uint32 `json:"guest_cid"`
	Socket string `json:"uds_path"`
}

type balloon struct {
	MiB          int  `json:"amount_mib"`
	DeflateOnOOM bool `json:"deflate_on_oom"`
	Reporting    bool `json:"free_page_reporting"`
}

type action struct {
	Type string `json:"action_type"`
}

type runState struct {
	State string `json:"state"`
}

type createSnapshot struct {
	Type   string `json:"snapshot_type"`
	State  string `json:"snapshot_path"`
	Memory string `json:"mem_file_path"`
}

type loadSnapshot struct {
	State           string        `json:"snapshot_path"`
	Memory          memoryBackend `json:"mem_backend"`
	TrackDirtyPages bool          `json:"track_dirty_pages"`
	Resume          bool          `json:"resume_vm"`
}

type memoryBackend struct {
	Type string `json:"backend_type"`
	Path string `json:"backend_path"`
}

func (machineConfig) route() (string, string)  { return http.MethodPut, "/machine-config" }
func (bootSource) route() (string, string)     { return http.MethodPut, "/boot-source" }
func (d drive) route() (string, string)        { return http.MethodPut, "/drives/" + d.ID }
func (vsockDevice) route() (string, string)    { return http.MethodPut, "/vsock" }
func (balloon) route() (string, string)        { return http.MethodPut, "/balloon" }
func (action) route() (string, string)         { return http.MethodPut, "/actions" }
func (runState) route() (string, string)       { return http.MethodPatch, "/vm" }
func (createSnapshot) route() (string, string) { return http.MethodPut, "/snapshot/create" }
func (loadSnapshot) route() (string, string)   { return http.MethodPut, "/snapshot/load" }

// call sends one request on a connection of its own. If ctx ends first, the
// VMM may still carry the request out.
func (m *machine) call(ctx context.Context, r request) error {
	conn, err := m.DialUnix(ctx, apiSocket)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	err = send(conn, r)
	if err == nil {
		var fault string
		if fault, err = readReply(conn); fault != "" {
			method, path := r.route()
			return fmt.Errorf("firecracker refused %s %s: %s", method, path, fault)
		}
	}
	if err != nil {
		return m.explain(ctx, err)
	}
	return nil
}

// explain finds the cause of a broken exchange. A dying VMM closes its sockets
// a moment before its last words are known.
func (m *machine) explain(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return fmt.Errorf("waiting for firecracker: %w", ctx.Err())
	case <-m.Done():
		if last := m.Err(); last != nil {
			return last
		}
		return fmt.Errorf("firecracker has ended: %w", err)
	case <-time.After(2 * time.Second):
		return fmt.Errorf("talking to firecracker: %w", err)
	}
}

func send(w io.Writer, r request) error {
	body, err := json.Marshal(r)
	if err != nil {
		return err
	}
	method, path := r.route()
	_, err = fmt.Fprintf(w, "%s %s HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		method, path, len(body), body)
	return err
}

// readReply returns the VMM's reason for refusing, or "" if it agreed.
func readReply(r io.Reader) (fault string, err error) {
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(r, maxReply)), nil)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusNoContent {
		return "", nil
	}
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return "", err
	}
	var refusal struct {
		Fault string `json:"fault_message"`
	}
	if json.Unmarshal(body, &refusal) != nil || refusal.Fault == "" {
		return fmt.Sprintf("status %d", reply.StatusCode), nil
	}
	return refusal.Fault, nil
}
