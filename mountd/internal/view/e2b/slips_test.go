package e2b_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestAURLMayEndInASlash(t *testing.T) {
	s := newSite(t)
	s.URL += "/"
	request, err := http.NewRequestWithContext(t.Context(), "POST", s.URL+"/process.Process/List", strings.NewReader("{}"))
	s.Must(err)
	request.Header, request.Close = s.Connect(s.create(nil).SandboxID), true
	request.Header.Set("Content-Type", "application/json")
	// Like the SDKs, this follows no redirect.
	response, err := http.DefaultTransport.RoundTrip(request)
	s.Must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("a call to the guest gets %s", response.Status)
	}
	s.refused(http.StatusUnauthorized, "signature", "GET", "/files?path=/a", nil)
}

func TestAGuestThatCannotAnswerSaysWhatToDo(t *testing.T) {
	s := newSite(t)
	made := s.create(nil)
	said := s.guest(http.StatusBadGateway, made.SandboxID, "49999", "/execute", "X-Access-Token", made.EnvdAccessToken)
	if !strings.Contains(said, portIsClosed) || !strings.Contains(said, "code-interpreter-v1") {
		t.Errorf("with no interpreter it says %s", said)
	}
	s.Expect(http.StatusNoContent, "POST", made.path("/pause"), nil, nil)
	if said := s.health(http.StatusBadGateway, made); !strings.Contains(said, "was not found") || !strings.Contains(said, "paused; connect") {
		t.Errorf("when paused it says %s", said)
	}
}
