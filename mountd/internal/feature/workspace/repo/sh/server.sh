# Asks servers what they have. Remote-tracking branches only suggest what to ask for.

# ask URL leaves the server's refs in $out/server, and adds them to $out/known.
ask() {
	git ls-remote -- "$1" >"$out/server" || return
	cat "$out/server" >>"$out/known"
}

# catch_up URL fetches, without moving a ref, the branches that we follow and
# on which the server has gone on. Only then can git tell what they reach.
catch_up() {
	{
		echo HEAD
		echo "refs/heads/$branch"
		git for-each-ref --format='%(refname)' refs/heads
		git for-each-ref --format='refs/heads/%(refname:lstrip=3)' refs/remotes
	} >"$out/followed"
	from=$1
	set --
	while read -r id ref; do
		case $ref in
		HEAD | refs/heads/*) ! grep -qxF -- "$ref" "$out/followed" || git cat-file -e "$id" 2>/dev/null || set -- "$@" "$ref" ;;
		esac
	done <"$out/server"
	[ $# = 0 ] || git fetch -q --no-tags --no-recurse-submodules -- "$from" "$@"
}

# on_server NAME prints the ID of a branch, as the server last gave it.
on_server() {
	while read -r id ref; do
		[ "$ref" != "refs/heads/$1" ] || echo "$id"
	done <"$out/server"
}

# unsent TIPS leaves in $out/lacking the tips that none of this repository's
# remotes has. A folder in the guest is no server.
unsent() {
	given >"$out/known"
	lacking "$1" "$out/known"
	for remote in $(git remote); do
		[ -s "$out/lacking" ] || break
		address=$(git ls-remote --get-url -- "$remote")
		case $address in
		file:* | /* | .* | *::*) ;;
		*:*)
			ask "$address" || continue
			lacking "$1" "$out/known"
			[ ! -s "$out/lacking" ] || catch_up "$address" || true
			lacking "$1" "$out/known"
			;;
		esac
	done
}

without_user() { printf '%s\n' "$1" | sed 's|://[^/]*@|://|'; }

# find_server sets $server to the URL that the sandbox was made with. Of a change
# to origin, only a user and a password count.
find_server() {
	server=$(git config remote.origin.url || true)
	[ "$(without_user "$server")" = "$url" ] || server=$url
	rewritten=$(without_user "$(git ls-remote --get-url -- "$server")")
	[ "$rewritten" = "$url" ] || refuse "the work in /workspace, as git's configuration turns $url into $rewritten (remove that rule)"
}
