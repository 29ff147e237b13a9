"""Print the script that makes Tab complete verbs, keys, values and runs for `orchestrator`.

eval "$(python -m orchestrator completion bash)"     in ~/.bashrc
eval "$(python -m orchestrator completion zsh)"      in ~/.zshrc, after compinit
python -m orchestrator completion fish | source      in config.fish
"""

import contextlib
import shlex
import sys
from collections.abc import Sequence

from orchestrator.cli.suggestions import suggestions
from orchestrator.support.errors import UserError, unknown

_SCRIPTS = {
    # Bash replaces only what follows the last equals sign.
    "bash": """\
_orchestrator() {
    local IFS=$'\\n'
    COMPREPLY=($(QUERY "${COMP_LINE:0:COMP_POINT}" 2> /dev/null))
    [[ ${COMPREPLY[0]} == *[=.] ]] && compopt -o nospace
    [[ $COMP_WORDBREAKS == *=* && ${COMPREPLY[0]} == *=?* ]] && COMPREPLY=("${COMPREPLY[@]#*=}")
    return 0
}
complete -o default -F _orchestrator orchestrator""",
    "zsh": """\
_orchestrator() {
    local -a found=(${(f)"$(QUERY "${words[1,CURRENT]}" 2> /dev/null)"})
    compadd -Q -S '' -- ${(M)found:#*[=.]}
    compadd -Q -- ${found:#*[=.]}
    (( $#found )) || { compset -P '*='; _files; }
}
compdef _orchestrator orchestrator""",
    "fish": "complete -c orchestrator -a '(QUERY (commandline -cp) 2> /dev/null)'",
}


def main(words: Sequence[str]) -> int:
    if len(words) == 2 and words[0] == "query":
        with contextlib.suppress(UserError):  # the line so far is wrong
            print(*suggestions(words[1]), sep="\n")
        return 0
    shell = " ".join(words)
    if shell not in _SCRIPTS:
        raise unknown("shell", shell, _SCRIPTS)
    query = f"{shlex.quote(sys.executable)} -P -m orchestrator completion query"
    if shell == "fish":
        query = query.replace("\\", "\\\\").replace("'", "\\'")
    print(_SCRIPTS[shell].replace("QUERY", query))
    return 0
