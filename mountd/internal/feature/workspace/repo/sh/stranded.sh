# Lists the stashes, and the tips that no remote is known to have.
unreadable() { printf '%s\n' "- the repository in $1, which git cannot read" >>"$out/stranded"; }

report() {
	tips >"$out/tips"
	given >"$out/known"
	git for-each-ref --format='%(objectname)' refs/remotes >>"$out/known"
	# Package managers fetch a commit without any ref. A server's address has a colon.
	[ ! -f "$GIT_DIR/FETCH_HEAD" ] || sed -n '/:/p' "$GIT_DIR/FETCH_HEAD" >>"$out/known"
	lacking "$out/tips" "$out/known"
	stashes >"$out/stashes"
	sed 's/$/ a stash/' "$out/stashes" >>"$out/lacking"
	while IFS= read -r line; do
		printf '%s in %s\n' "$line" "$place"
	done <"$out/lacking" >>"$out/stranded"
}

if [ -n "$has_git" ]; then
	[ ! -d "$workspace" ] || repositories report
elif [ -f "$workspace/.git/harness-seed" ] && [ -d "$workspace/.git/logs" ]; then
	# It was given no logs, so some git has moved a ref here.
	echo "- any commits in /workspace, as git is no longer on the guest's PATH" >"$out/stranded"
fi
