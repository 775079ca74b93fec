package api

import "io"

func readConsole(q *request) error {
	q.w.Header().Set("Content-Type", plainText+"; charset=utf-8")
	_, err := io.WriteString(q.w, q.sandbox.Console())
	return err
}
