# Every script begins with this. It must suit dash and busybox, which lack
# pipefail: so a git whose failure matters writes to a file, not to a pipe.
set -eu
root=${PWD%/}
workspace=$root/workspace
out=$root/.harness-git
mkdir -p "$out"

unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_NAMESPACE
export GIT_TERMINAL_PROMPT=0 GIT_NO_REPLACE_OBJECTS=1 GIT_NO_LAZY_FETCH=1 GIT_OPTIONAL_LOCKS=0
has_git=$(command -v git || true)

git() {
	command git -c 'safe.directory=*' -c core.hooksPath=/dev/null -c core.fsmonitor= -c core.quotePath=false \
		-c gc.auto=0 -c maintenance.auto=false "$@"
}

# say tells the user one thing, on one line.
say() { printf '%s\n' "$(printf %s "$*" | tr -s '\n\t ' ' ')" >>"$out/said"; }

# each FUNCTION DIR... calls it with GIT_DIR and $n set for each folder of the
# workspace that has a repository. If it fails, $n.failed has the reason.
each() {
	task=$1 n=-1
	shift
	for dir; do
		n=$((n + 1))
		[ -n "$has_git" ] && git rev-parse --resolve-git-dir "$workspace/$dir/.git" >/dev/null 2>&1 || continue
		# In a condition, the subshell would ignore set -e.
		set +e
		(
			set -e
			cd "$workspace/$dir"
			export GIT_DIR="$PWD/.git"
			"$task"
		) 2>"$out/errors"
		[ $? = 0 ] || { tail -c 1000 "$out/errors"; echo; } >"$out/$n.failed"
		set -e
	done
}
