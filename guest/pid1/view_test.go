package pid1

import (
	"slices"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestHidingPoints(t *testing.T) {
	all, err := mountinfo.GetMountsFromReader(strings.NewReader(`3 2 0:9 / /dev/shm rw - tmpfs tmpfs rw
1 0 7:1 /top / rw - ext4 /dev/vda rw
2 1 0:5 / /dev rw - devtmpfs devtmpfs rw
4 1 7:1 /top/var/lib/docker /var/lib/docker rw - ext4 /dev/vda rw
5 4 0:7 / /var/lib/docker/merged rw - overlay overlay rw
6 1 7:1 /top/srv /my\040site rw - ext4 /dev/vda rw
7 1 0:8 / /devices rw - tmpfs tmpfs rw
`), nil)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := hidingPoints(all), []string{"/dev", "/my site", "/devices", "/var/lib/docker/merged"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
