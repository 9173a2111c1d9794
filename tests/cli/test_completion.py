import os
import subprocess

import pytest

from tests.support.daemon import SPAMD
from tests.support.programs import require


def script(shell, command=SPAMD):
    return subprocess.check_output([command, "completion", shell], text=True)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("spamd doc", "doctor"),
        ("spamd-filter doc", "doctor"),
        ("spamd init --stage bef", "before-queue"),
        ("spamd quarantine rel", "release"),
        ("spamd learn --ha", "--ham"),
        ("spamd learn --spam ju", "files"),
        ("spamd learn --spam first.eml ju", "files"),
        ("spamd check ju", "files"),
    ],
)
def test_bash_completes_commands_choices_and_paths(typed, offered):
    name, *words = typed.split()
    press_tab = f"""
        compopt() {{ echo files; }}  # how the script leaves file names to bash
        COMP_WORDS=({typed}) COMP_CWORD={len(words)}
        $(complete -p {name} | sed 's/.* -F //; s/ .*//') {name}
        echo "${{COMPREPLY[@]}}"
    """
    command = [require("bash", "bash"), "-c", script("bash", SPAMD.with_name(name)) + press_tab]
    environment = os.environ | {"PATH": f"{SPAMD.parent}:{os.environ['PATH']}"}

    assert subprocess.check_output(command, env=environment, text=True).split() == [offered]


def test_zsh_gets_a_script_of_its_own_kind():
    assert script("zsh").startswith("#compdef spamd\n")
