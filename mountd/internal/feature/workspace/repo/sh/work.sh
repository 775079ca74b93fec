# Finds the work in the workspace's repositories. A list of tips has lines of
# "ID PHRASE", and a list of known commits has lines that begin with an ID.

# repositories FUNCTION calls it once for each repository, in a subshell with
# GIT_DIR and $place set. It leaves the folders that hold a .git in $out/trees.
# Shares are mounts, and are passed over.
repositories() {
	: >"$out/seen"
	find "$workspace" -xdev -name .git -prune >"$out/found"
	sed 's|/\.git$||' "$out/found" | sort >"$out/trees"
	while IFS= read -r tree <&3; do
		if common=$(cd "$tree" 2>/dev/null && GIT_DIR=.git git rev-parse --git-common-dir 2>/dev/null); then
			visit "$1" "$(cd "$tree" && cd "$common" && pwd -P)" "$tree"
		elif [ -d "$tree/.git/objects" ] || [ ! -d "$tree" ]; then
			unreadable "${tree#"$root"}"
		fi
	done 3<"$out/trees"
	# A submodule that is not checked out still has its commits.
	cp "$out/seen" "$out/found"
	while IFS= read -r common; do
		[ ! -d "$common/modules" ] || find "$common/modules" -type d -name objects -prune
	done <"$out/found" >"$out/modules"
	while IFS= read -r objects <&3; do
		[ ! -f "${objects%/*}/HEAD" ] || visit "$1" "${objects%/*}" "${objects%/*}"
	done 3<"$out/modules"
}

visit() {
	! grep -qxF -- "$2" "$out/seen" || return 0
	printf '%s\n' "$2" >>"$out/seen"
	(
		# A removed submodule's core.worktree leads nowhere.
		export GIT_DIR="$2" GIT_WORK_TREE="$out"
		place=${3#"$root"}
		"$1"
	)
}

# tips lists all that holds commits, but for stashes and remote-tracking branches.
tips() {
	git for-each-ref --format='%(objectname)^{commit} the branch %(refname:lstrip=2)' refs/heads >"$out/names"
	git for-each-ref --format='%(objectname)^{commit} the tag %(refname:lstrip=2)' refs/tags >>"$out/names"
	git worktree list --porcelain >"$out/worktrees"
	sed -n -e '/^HEAD /h' -e '/^detached$/{' -e 'g;s/^HEAD \(.*\)/\1 a detached HEAD/p' -e '}' "$out/worktrees" >>"$out/names"
	git cat-file --batch-check='%(objectname) %(rest)' <"$out/names" >"$out/peeled"
	sed '/\^{commit} missing$/d' "$out/peeled"
}

stashes() {
	! git rev-parse -q --verify refs/stash >/dev/null || {
		git rev-parse refs/stash
		git rev-list --walk-reflogs refs/stash
	}
}

# given lists commits that came from elsewhere, and so are not the guest's work.
given() {
	for list in harness-seed shallow; do
		list=$(git rev-parse --git-common-dir)/$list
		[ ! -f "$list" ] || cat "$list"
	done
}

# beyond TIPS KNOWN lists the commits that the tips reach, and the known ones do not.
beyond() {
	{
		sed 's/ .*//' "$1"
		sed -n 's/^\([0-9a-f]\{40,64\}\).*/^\1/p' "$2"
	} >"$out/range"
	git rev-list --ignore-missing --stdin <"$out/range"
}

# lacking TIPS KNOWN leaves in $out/lacking the tips that the known commits do not reach.
lacking() {
	: >"$out/lacking"
	[ -s "$1" ] || return 0
	beyond "$1" "$2" >"$out/commits"
	sed 's/ .*//' "$1" >"$out/ids"
	! grep -xF -f "$out/ids" "$out/commits" >"$out/hits" || grep -F -f "$out/hits" "$1" >"$out/lacking"
}
