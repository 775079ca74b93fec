#compdef harness

_harness() {
	local suggestion found=1
	for suggestion in ${(f)"$(command ${~words[1]} __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"}; do
		case $suggestion in
		:files) _files ;;
		*:) compadd -S '' -- $suggestion ;;
		*) compadd -- $suggestion ;;
		esac && found=0
	done
	return found
}

if [[ $funcstack[1] == _harness ]]; then
	_harness "$@"
else
	compdef _harness harness
fi
