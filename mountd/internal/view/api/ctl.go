package api

import (
	"bytes"
	"reflect"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/ctl"
	"harness/mountd/wire"
)

func ctlRoutes() []route {
	return []route{
		{"GET /ctl", "Read the root's ctl", readsCtl(ops.DescribeHost{})},
		{"POST /ctl", "Run lines of the root's ctl", writesCtl(ops.Managing, rootCtl)},
		{"GET /sandboxes/{id}/ctl", "Read a sandbox's ctl", readsCtl(ops.Describe{})},
		{"POST /sandboxes/{id}/ctl", "Run lines of a sandbox's ctl", writesCtl(ops.Writing, sandboxCtl)},
		{"GET /sandboxes/{id}/desktop/ctl", "Read the desktop's ctl", readsCtl(ops.DescribeDesktop{})},
		{"POST /sandboxes/{id}/desktop/ctl", "Run lines of the desktop's ctl", writesCtl(ops.Writing, desktopCtl)},
		{"POST /sandboxes/{id}/agents/{session}/ctl", "Run lines of a session's ctl", writesCtl(ops.Managing, sessionCtl)},
	}
}

func readsCtl(like ops.Typed[[]ops.Line]) endpoint {
	return asksThen(like, func(q *request, lines []ops.Line) error { return q.sendText(ctl.Text(lines)) }).sending(plainText)
}

// writesCtl takes the least access that any of a ctl's verbs needs. Each line is then judged as its operation.
func writesCtl(access ops.Access, find func(*request) (ctl.Target, error)) endpoint {
	return ownJSON(access, func(q *request) (wire.CtlDone, error) {
		target, err := find(q)
		if err != nil {
			return wire.CtlDone{}, err
		}
		text, err := q.readLines()
		if err != nil {
			return wire.CtlDone{}, err
		}
		help, err := target.Run(q.context(), text)
		return wire.CtlDone{OK: true, Help: help}, err
	}).reading(reflect.TypeFor[wire.Ctl]())
}

func rootCtl(q *request) (ctl.Target, error) {
	return ctl.Root(q.do(), q.Host), q.Host.Backlog.Wait(q.context())
}

func sandboxCtl(q *request) (ctl.Target, error) { return ctl.Sandbox(q.do(), q.sandbox), nil }

func desktopCtl(q *request) (ctl.Target, error) {
	_, err := ask(q, ops.DescribeDesktop{On: q.on()})
	return ctl.Desktop(q.do(), q.sandbox), err
}

func sessionCtl(q *request) (ctl.Target, error) {
	session, err := q.Agents.Team(q.sandbox).Session(q.r.PathValue("session"))
	if err != nil {
		return ctl.Target{}, err
	}
	return ctl.Session(q.do(), q.sandbox, session), nil
}

// readLines takes JSON or plain lines. No verb begins with a brace.
func (q *request) readLines() ([]byte, error) {
	text, err := q.readBody()
	if err == nil && bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		var body wire.Ctl
		err = decodeBody(text, &body)
		text = []byte(body.Line)
	}
	if err == nil && len(bytes.TrimSpace(text)) == 0 {
		err = fs.Errorf(syscall.EINVAL, "line is missing or empty; give it in the body")
	}
	return text, err
}
