# fish completion for harness

function __harness_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -e words[1]
    for suggestion in (command harness __complete $words "$word" 2>/dev/null)
        if test $suggestion = :files
            __fish_complete_path "$word"
        else
            printf '%s\n' $suggestion
        end
    end
end

complete -c harness -f -a '(__harness_complete)'
