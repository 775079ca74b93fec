package api

import (
	"io"
	"net/http"

	"harness/mountd/internal/ops"
)

func jobOutput() endpoint {
	return asksThen(ops.JobOutput{}, sendOutput).sending(anyBytes).with(
		parameter{"stream", "stdout, which is the default, or stderr"},
		parameter{"tail", "give only so many of the last lines"},
		parameter{"offset", "leave out so many of the first bytes that the job printed"},
		parameter{"end", "stop at this offset"},
		parameter{"follow", "if true, go on until the job has ended"})
}

// sendOutput sends each piece as it comes.
func sendOutput(q *request, output io.ReadCloser) error {
	defer output.Close()
	q.w.Header().Set("Content-Type", anyBytes)
	q.w.WriteHeader(http.StatusOK)
	for buffer := make([]byte, 32<<10); ; {
		if err := http.NewResponseController(q.w).Flush(); err != nil {
			return err
		}
		n, err := output.Read(buffer)
		if _, writeErr := q.w.Write(buffer[:n]); writeErr != nil || err == io.EOF {
			return writeErr
		}
		if err != nil {
			return err
		}
	}
}
