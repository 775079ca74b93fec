package api

import (
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

const jsonLines = "application/x-ndjson"

func buildRoutes() []route {
	query := []parameter{{"name", "of the image"}, {"file", "the Dockerfile's path in the tar"}, {"target", "the stage to end at"},
		{"arg", "KEY=VALUE for an ARG; may be repeated"}, {"no_cache", "true to run every step again"},
		{"start", "a script that starts a server"}, {"ready", "a script that succeeds once that answers"}, {"ready_timeout", "how long that may take, such as 90s"}}
	for _, key := range wire.BuildKeys() {
		query = append(query, parameter{key, "as in create"})
	}
	return []route{
		{"POST /build", "Build an image from a tar that holds a Dockerfile",
			handles(ops.Build{}, serveBuild).receiving(tarFile).sending(jsonLines).with(query...)},
		{"POST /images/{name}/tags", "Give a built image another name", asks(ops.TagImage{})},
	}
}

// serveBuild answers with a status until the first step begins, and after that with events.
func serveBuild(q *request) error {
	query := q.r.URL.Query()
	body := wire.Build{Name: query.Get("name"), File: query.Get("file"), Target: query.Get("target"), Args: query["arg"],
		Start: query.Get("start"), Ready: query.Get("ready"), ReadyTimeout: query.Get("ready_timeout"), Keys: wire.Keys{}}
	if err := parseField(query.Get("no_cache"), &body.NoCache); err != nil {
		return ops.Blame("no_cache", err)
	}
	for _, key := range ops.Keys() {
		for _, value := range query[key.Name] {
			body.Keys.Add(key.Name, key.Parse(value)...)
		}
	}
	build, err := ask(q, ops.Build{Build: body})
	if err != nil {
		return err
	}
	send, stop := q.jsonLines()
	defer stop()
	image, err := build(q.r.Body, func(event wire.BuildEvent) { send(event) })
	switch {
	case err == nil:
		send(wire.BuildEvent{Image: &image})
	case q.w.status == 0:
		return err
	default:
		send(wire.BuildEvent{Error: new(wire.ErrorOf(err))})
	}
	return nil
}
