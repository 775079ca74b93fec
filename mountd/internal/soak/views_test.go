package soak

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/mountd/wire"
)

type sandbox = wire.Sandbox

// A view is a way to the daemon. An empty box is the root, and a file is a name
// in the guest's /root.
type view interface {
	fmt.Stringer
	ctl(box, line string) error
	run(box, script string) (output string, err error)
	read(box, file string) ([]byte, error)
	write(box, file string, data []byte) error
}

func (d *daemon) anyView(r *rand.Rand) view { return pick(r, []view{tree{d}, api{d}}) }

type tree struct{ *daemon }

func (tree) String() string { return "tree" }

func (v tree) path(parts ...string) string { return filepath.Join(v.mount, filepath.Join(parts...)) }

func (v tree) ctl(box, line string) error {
	defer v.watch(line)()
	err := os.WriteFile(v.path(box, "ctl"), []byte(line+"\n"), 0)
	if err != nil {
		why, _ := os.ReadFile(v.path(box, "err"))
		return fmt.Errorf("%s: %w: %s", line, err, bytes.TrimSpace(why))
	}
	return nil
}

func (v tree) run(box, script string) (string, error) {
	defer v.watch(script)()
	file, err := os.OpenFile(v.path(box, "exec"), os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if _, err := file.WriteString(script + "\n"); err != nil {
		return "", err
	}
	out, err := io.ReadAll(file)
	if err == nil && bytes.Contains(out, []byte("harness: ")) {
		err = fmt.Errorf("%q said %q", script, out)
	}
	return string(out), err
}

func (v tree) read(box, file string) ([]byte, error) {
	defer v.watch("reading " + file)()
	return os.ReadFile(v.path(box, "fs/root", file))
}

func (v tree) write(box, file string, data []byte) error {
	defer v.watch("writing " + file)()
	return os.WriteFile(v.path(box, "fs/root", file), data, 0o644)
}

func (v tree) writeAndSync(box, name string, data []byte) error {
	defer v.watch("syncing " + name)()
	file, err := os.Create(v.path(box, "fs/root", name))
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

type api struct{ *daemon }

func (api) String() string { return "API" }

func (v api) ctl(box, line string) error {
	path := "/ctl"
	if box != "" {
		path = "/sandboxes/" + box + path
	}
	_, err := v.request("POST", path, []byte(line))
	return err
}

func (v api) run(box, script string) (string, error) {
	body, _ := json.Marshal(map[string]string{"command": script}) // strings always encode
	answer, err := v.request("POST", "/sandboxes/"+box+"/exec", body)
	var result struct {
		Code           int `json:"exit_code"`
		Stdout, Stderr string
	}
	if err == nil {
		err = json.Unmarshal(answer, &result)
	}
	if err == nil && result.Code != 0 {
		err = fmt.Errorf("%q exited with %d: %s", script, result.Code, result.Stderr)
	}
	return result.Stdout, err
}

func (v api) read(box, file string) ([]byte, error) {
	return v.request("GET", "/sandboxes/"+box+"/files/root/"+file, nil)
}

func (v api) write(box, file string, data []byte) error {
	_, err := v.request("PUT", "/sandboxes/"+box+"/files/root/"+file, data)
	return err
}

// request keeps no connection, which a census would count.
func (d *daemon) request(method, path string, body []byte) ([]byte, error) {
	defer d.watch(method + " " + path)()
	request, err := http.NewRequest(method, "http://harness"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(path, "/ctl") {
		request.Header.Set("Content-Type", "text/plain")
	}
	transport := http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", filepath.Join(d.home, "daemon.sock"))
	}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode/100 == 2 {
		return answer, err
	}
	var refusal struct{ Code string }
	_ = json.Unmarshal(answer, &refusal) // what is no refusal has no kind
	return nil, fmt.Errorf("%s %s: %w: %s", method, path, errnoNamed(refusal.Code), bytes.TrimSpace(answer))
}

func errnoNamed(name string) syscall.Errno {
	errno := unix.EHWPOISON
	for errno > 0 && unix.ErrnoName(errno) != name {
		errno--
	}
	return errno
}

func get[Answer any](d *daemon, path string) (answer Answer, err error) {
	text, err := d.request("GET", path, nil)
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	return answer, err
}
