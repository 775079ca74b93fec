# Commits and pushes HEAD, and with scope=all accounts for all other work. It
# says what is not on the server, and what to do; silence means success.

refuse() {
	say "$*"
	exit 0
}

unreadable() { say "the repository in $1, which git cannot read (mend or delete it)"; }

check_finished() {
	for state in MERGE_HEAD:merge rebase-merge:rebase rebase-apply:rebase CHERRY_PICK_HEAD:cherry-pick REVERT_HEAD:revert sequencer:cherry-pick; do
		[ ! -e "$git_dir/${state%:*}" ] || refuse "an unfinished ${state#*:} in /workspace (finish or abort it)"
	done
	unmerged=$(git ls-files --unmerged)
	[ -z "$unmerged" ] || refuse "unresolved conflicts in /workspace (resolve them, and git add the files)"
}

# stage adds all but untracked repositories, for which git would record only a
# commit that the server lacks. It sets $tip to a commit of the result, on no branch yet.
stage() {
	git ls-files --others --exclude-standard >"$out/untracked"
	set -- .
	while IFS= read -r path; do
		case $path in */) set -- "$@" ":(exclude,literal)${path%/}" ;; esac
	done <"$out/untracked"
	git add -A -- "$@"
	head=$(git rev-parse -q --verify HEAD || true)
	tip=$head
	git diff --cached --quiet --ignore-submodules=dirty || tip=$(git commit-tree ${head:+-p "$head"} -m staged "$(git write-tree)")
}

commit() {
	[ "$tip" = "$head" ] || git commit -q -m "$message"
	head=$(git rev-parse -q --verify HEAD || true)
	tip=$head
}

marker='^(<{7}|>{7}) '

# markers ID prints how many a file has.
markers() {
	count=$(git grep -c -I -E -e "$marker" "$1" 2>/dev/null) || count=0
	echo "${count##*:}"
}

# check_new ID refuses commits that add conflict markers to a file, or that
# point a submodule at a commit which its server lacks.
check_new() {
	echo "$1" >"$out/new-tip"
	beyond "$out/new-tip" "$out/known" >"$out/new"
	git diff-tree --stdin -r -c -M --root --raw --no-abbrev --text -G"$marker" <"$out/new" >"$out/changes"
	while IFS='	' read -r about path renamed; do
		# A commit's ID, or ":MODE… ID… STATUS" with the parents' files first.
		case $about in :*) ;; *) at=$about && continue ;; esac
		about=${about% *}
		now=$(markers "${about##* }")
		[ "$now" != 0 ] || continue
		for old in ${about% *}; do
			[ ${#old} -lt 40 ] || [ "$(markers "$old")" -lt "$now" ] || continue 2
		done
		[ "$at" != "$tip" ] || [ "$tip" = "$head" ] || refuse "${renamed:-$path}, which has conflict markers (remove them)"
		refuse "the commit $(git rev-parse --short "$at"), which puts conflict markers in ${renamed:-$path} (amend it, or push it yourself if they belong there)"
	done <"$out/changes"

	git diff-tree --stdin -r -c --root --raw --no-abbrev --ignore-submodules=none <"$out/new" >"$out/changes"
	sed -n 's/^:.* 160000 \([0-9a-f]\{40,\} \)*\([0-9a-f]\{40,\}\) [A-Z]*	/\2 /p' "$out/changes" >"$out/gitlinks"
	while read -r link path <&3; do
		[ -e "$path/.git" ] || continue
		cp "$out/known" "$out/known-above"
		cp "$out/server" "$out/server-above"
		echo "$link" >"$out/tips"
		(cd "$path" && unsent "$out/tips")
		mv "$out/known-above" "$out/known"
		mv "$out/server-above" "$out/server"
		[ ! -s "$out/lacking" ] || refuse "the commit $link of the submodule $path (push it from there first)"
	done 3<"$out/gitlinks"
}

# send ID NAME lets the pre-push hook run, as Git LFS uploads its files there.
# Whatever that does, the server is asked afterwards.
send() {
	command git -c 'safe.directory=*' push -q --no-follow-tags --recurse-submodules=no -- "$server" "$1:refs/heads/$2" >"$out/errors" 2>&1
}

reaches() { [ -n "$1" ] && git merge-base --is-ancestor "$2" "$1" 2>/dev/null; }

# was_pushed says whether HEAD is on the target, as of the last time we asked.
was_pushed() {
	[ "$tip" = "$head" ] || return 1
	if [ ! -f "$git_dir/harness-pushed" ]; then
		reaches "refs/remotes/origin/${target:-HEAD}" "$tip"
	else
		read -r pushed_id pushed_name <"$git_dir/harness-pushed" && [ "$pushed_name" = "$target" ] && reaches "$pushed_id" "$tip"
	fi
}

asked=
learn() {
	asked=yes
	find_server
	given >"$out/known"
	ask "$server"
	catch_up "$server"
}

is_new() {
	echo "$1" >"$out/tips"
	lacking "$out/tips" "$out/known" || exit
	[ -s "$out/lacking" ]
}

push_head() {
	learn
	if [ -z "$target" ]; then
		! is_new "$tip" || refuse "the work on a detached HEAD in /workspace (put it on a branch, with git switch -c NAME)"
		return 0
	fi
	if ! reaches "$(on_server "$target")" "$tip"; then
		check_new "$tip"
		commit
		if ! send "$tip" "$target"; then
			[ "$scope" = head ] || is_new "$tip" || return 0
			refuse "the work for the branch $target (if the server has moved on, pull first), as git said: $(sed '/^hint:/d' "$out/errors" | tail -c 500)"
		fi
		learn
		reaches "$(on_server "$target")" "$tip" || refuse "the work for the branch $target, though git pushed it (see where git's configuration sends it)"
	fi
	echo "$tip $target" >"$git_dir/harness-pushed"
	# A shallow clone follows only the branch that it began on.
	git update-ref "refs/remotes/origin/$target" "$(on_server "$target")"
}

# push_rest pushes a branch only where that changes none but the sandbox's own.
push_rest() {
	tips >"$out/all"
	given >"$out/known"
	lacking "$out/all" "$out/known"
	[ -s "$out/lacking" ] || return 0
	[ -n "$asked" ] || learn
	cat "$out/server" >>"$out/known"
	lacking "$out/all" "$out/known"
	sed -n 's/ the branch / /p' "$out/lacking" >"$out/branches"
	while read -r branch_id branch_name <&4; do
		[ "$branch_name" = "$target" ] || [ -z "$(on_server "$branch_name")" ] || continue
		check_new "$branch_id"
		send "$branch_id" "$branch_name" || true
	done 4<"$out/branches"
	[ ! -s "$out/branches" ] || learn
	tips >"$out/all"
	lacking "$out/all" "$out/known"
}

# account says what else a repository holds. $out/lacking has the top one's tips.
account() {
	if [ "$place" != /workspace ]; then
		tips >"$out/all"
		unsent "$out/all"
	fi
	while read -r _ phrase; do
		say "$phrase in $place (push it, or delete it)"
	done <"$out/lacking"
	stashes >"$out/stashes"
	[ ! -s "$out/stashes" ] || say "a stash in $place (commit it, or drop it)"
	git worktree list --porcelain >"$out/worktrees"
	sed -n '1!s/^worktree //p' "$out/worktrees" >>"$out/linked"
}

# git does not look into the folder of a submodule that is not checked out.
check_empty() {
	git -C "$1" ls-files --stage >"$out/index"
	sed -n 's/^160000 [0-9a-f]* 0.//p' "$out/index" | while IFS= read -r path; do
		[ -e "$1/$path/.git" ] || [ -z "$(ls -A "$1/$path" 2>/dev/null)" ] ||
			say "the files in ${1#"$root"}/$path, a submodule that is not checked out (move or delete them)"
	done
}

# git add and git status pass over a file that is marked assume-unchanged or
# skip-worktree. It may be hidden for a reason, so it is named and not pushed.
check_hidden() {
	git -C "$1" ls-files -v >"$out/index"
	sed -n 's/^[Ssh] //p' "$out/index" | while IFS= read -r path; do
		[ -f "$1/$path" ] && [ ! -L "$1/$path" ] || continue
		[ "$(git -C "$1" hash-object -- "$path")" = "$(git -C "$1" rev-parse ":0:$path")" ] ||
			say "the changes to ${1#"$root"}/$path, which git was told to overlook (undo them, or clear the mark with git update-index --no-assume-unchanged or --no-skip-worktree)"
	done
}

check_trees() {
	sort -u "$out/trees" "$out/linked" >"$out/found"
	while IFS= read -r tree <&3; do
		git rev-parse --resolve-git-dir "$tree/.git" >/dev/null 2>&1 || continue
		check_empty "$tree"
		check_hidden "$tree"
		[ "$tree" != "$workspace" ] || continue
		changes=$(git -C "$tree" status --porcelain --untracked-files=normal --ignore-submodules=dirty)
		[ -z "$changes" ] || say "uncommitted changes in ${tree#"$root"} (commit and push them, or delete them)"
	done 3<"$out/found"
}

cd "$workspace"
[ -n "$has_git" ] || refuse "the files in /workspace, as the guest has no git (install it)"
git rev-parse --resolve-git-dir .git >/dev/null 2>&1 || refuse "the files in /workspace, as its repository is gone (check out a commit that has it)"
git_dir=$(git rev-parse --absolute-git-dir)
git config user.name >/dev/null || export GIT_AUTHOR_NAME=harness GIT_COMMITTER_NAME=harness
git config user.email >/dev/null || export EMAIL=harness@localhost
current=$(git symbolic-ref -q HEAD || true)
target=${branch:-${current#refs/heads/}}

check_finished
stage
if [ -n "$tip" ]; then
	given >"$out/known"
	if ! was_pushed || { [ "$scope" = all ] && is_new "$tip"; }; then
		push_head
	fi
fi
[ "$scope" = all ] || exit 0
push_rest
: >"$out/linked"
repositories account
check_trees
