package pid1

import (
	"errors"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// pathVariable keeps a job's PATH where /etc/profile does not overwrite it.
const pathVariable = "HARNESS_PATH"

// The file is read first, so that the image's own can still add to PATH.
const profileFile = "/etc/profile.d/00-harness-path.sh"

// profileScript starts no process, as each is slow under emulation.
const profileScript = `# /etc/profile may have replaced the PATH that harness gave this command.
# Put that back, followed by whatever else /etc/profile asked for. If it is
# still there, what was put before it, such as a venv, stays first.
case :$PATH: in
*:"${HARNESS_PATH:-$PATH}":*) ;;
*)
	harness_rest=$PATH:
	PATH=$HARNESS_PATH
	while [ -n "$harness_rest" ]; do
		harness_dir=${harness_rest%%:*}
		harness_rest=${harness_rest#*:}
		case :$PATH: in
		*:"$harness_dir":*) ;;
		*) PATH=$PATH${harness_dir:+:$harness_dir} ;;
		esac
	done
	unset harness_rest harness_dir
	export PATH
	;;
esac
`

// keepPathAtLogin adds that script to an image that has a profile and lacks it.
func keepPathAtLogin() error {
	if unix.Access("/etc/profile", unix.F_OK) != nil {
		return nil
	}
	// An empty one is what a crash leaves.
	if info, err := os.Stat(profileFile); err == nil && info.Size() > 0 {
		return nil
	}
	return failed("write "+profileFile, errors.Join(os.MkdirAll(path.Dir(profileFile), 0o755), os.WriteFile(profileFile, []byte(profileScript), 0o644)))
}
