package client

import (
	"net/http"
	"net/http/httptest"
	"os"
	"syscall"
	"testing"
)

func TestASignalEndsTheWaitForADaemon(t *testing.T) {
	signals := make(chan os.Signal, 1)
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		signals <- syscall.SIGINT
		<-r.Context().Done()
	}))
	defer silent.Close()
	daemon, err := Remote(silent.URL, "", "")
	if err != nil {
		t.Fatal(err)
	}
	if code, err := daemon.Run(t.Context(), "box", Command{Args: []string{"true"}, Signals: signals}); code != 130 || err != nil {
		t.Errorf("got %d, %v; want 130", code, err)
	}
}
