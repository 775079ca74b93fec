# bash completion for harness

_harness() {
	local line=${COMP_LINE:0:COMP_POINT} words word suggestion
	# COMP_WORDS would be cut at every colon and at sign.
	read -ra words <<<"$line"
	[[ $line == *[[:space:]] ]] && words+=('')
	word=${words[-1]}
	COMPREPLY=()
	while IFS= read -r suggestion; do
		if [[ $suggestion == :files ]]; then
			compopt -o filenames 2>/dev/null
			mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$2")
		else
			# bash replaces only $2, the part of the word after such a cut.
			COMPREPLY+=("${suggestion:${#word}-${#2}}")
		fi
	done < <(command "${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
	[[ ${COMPREPLY[0]-} != *: ]] || compopt -o nospace 2>/dev/null
	return 0
}

complete -F _harness harness
