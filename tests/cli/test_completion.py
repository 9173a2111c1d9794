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
        ("spamd learn --spam ju", "junk.mbox"),
        ("spamd check ju", "junk.mbox"),
    ],
)
def test_bash_completes_commands_choices_and_paths(tmp_path, typed, offered):
    (tmp_path / "junk.mbox").touch()
    name, *words = typed.split()
    press_tab = f"""
        COMP_WORDS=({typed}) COMP_CWORD={len(words)}
        $(complete -p {name} | sed 's/.* -F //')
        echo "${{COMPREPLY[@]}}"
    """
    command = [require("bash", "bash"), "-c", script("bash", SPAMD.with_name(name)) + press_tab]

    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == [offered]


def test_zsh_gets_a_script_of_its_own_kind():
    assert script("zsh").startswith("#compdef spamd\n")
