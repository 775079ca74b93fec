# The helper is kept in the clone's config, and gives git the placeholder.
helper=
[ -z "$secret" ] || helper="!f() { echo username=x-access-token; echo password=\$$secret; }; f"
[ "$depth" = 0 ] || set -- --depth "$depth"

start=$base
if [ -n "$branch" ]; then
	found=$(git -c "credential.helper=$helper" ls-remote -- "$url" "refs/heads/$branch")
	[ -z "$found" ] || start=$branch
fi
command git clone -q --config "credential.helper=$helper" "$@" ${start:+--branch "$start"} -- "$url" "$workspace"
cd "$workspace"

# The system's file serves submodules and every user, and yields to a setup script's own.
for setting in "user.name=$name" "user.email=$email"; do
	git config --system "${setting%%=*}" "${setting#*=}" 2>/dev/null || git config "${setting%%=*}" "${setting#*=}"
done

# Pushes read these two files: what came from the server, and the branch that it has.
record='{ git show-ref --head || true; } >"$(git rev-parse --git-dir)/harness-seed"'
eval "$record"
current=$(git symbolic-ref -q HEAD || true)
: >.git/harness-pushed
if [ -n "$branch" ] && [ "$current" != "refs/heads/$branch" ]; then
	git checkout -q -b "$branch"
elif head=$(git rev-parse -q --verify HEAD); then
	echo "$head ${current#refs/heads/}" >.git/harness-pushed
fi

# The policy may not allow a submodule's server. One at a time, so that a failure leaves none half made.
[ -f .gitmodules ] || exit 0
git ls-files --stage | sed -n 's/^160000 [0-9a-f]* 0.//p' >"$out/submodules"
while IFS= read -r submodule <&3; do
	if ! git -c "credential.helper=$helper" --literal-pathspecs submodule -q update --init --recursive "$@" -- "$submodule" >"$out/errors" 2>&1; then
		git --literal-pathspecs submodule -q deinit -f -- "$submodule" >/dev/null 2>&1 || true
		say "the submodule $submodule was left empty, as git said: $(head -c 300 "$out/errors")"
	fi
done 3<"$out/submodules"
export helper
git submodule -q foreach --recursive "$record"'; git config credential.helper "$helper"' 2>/dev/null || true
