# Completion for sotto(1). The executable knows its own commands, flags and choices.
# shellcheck shell=bash

_sotto() {
    local word words=()

    # Bash makes three words of --flag=value.
    for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do
        [[ $word == = ]] || words+=("$word")
    done
    [[ $word != = ]] || words+=("")
    mapfile -t COMPREPLY < <("${1/#\~\//$HOME/}" complete -- "${words[@]}" 2>/dev/null)
}

complete -o default -F _sotto sotto
