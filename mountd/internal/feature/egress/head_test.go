package egress

import (
	"bytes"
	"io"
	"net/http"
	"reflect"
	"testing"
)

// Whatever the guest sends, net/http must read in what is passed on one request,
// with the host and the body that the daemon saw.
func FuzzRequests(f *testing.F) {
	f.Add("GET / HTTP/1.1\r\nhost: a\r\nx-One: 1\r\n folded\r\nX-one: 2\r\n\r\n")
	f.Add("POST / HTTP/1.1\nHost: a\nContent-Length: 3\nTransfer-Encoding: chunked\n\n1;x\nA\n0\nHost: b\nLate: 1\n\n")
	f.Add("POST / HTTP/1.0\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\nAB")
	f.Fuzz(func(t *testing.T, text string) {
		from := readerOf([]byte(text))
		request, head, err := readRequestHead(from)
		var sent bytes.Buffer
		if err != nil || (&http1Relay{fromGuest: from}).sendRequest(&sent, request, head) != nil {
			return
		}
		passed := readerOf(sent.Bytes())
		again, err := http.ReadRequest(passed)
		if err == nil {
			_, err = io.ReadAll(again.Body)
		}
		rest, _ := io.ReadAll(passed)
		if err != nil || len(rest) > 0 || again.Host != request.Host || again.ContentLength != request.ContentLength ||
			!reflect.DeepEqual(again.TransferEncoding, request.TransferEncoding) {
			t.Fatalf("%q became %q: %v", text, &sent, err)
		}
	})
}
