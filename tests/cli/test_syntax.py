"""The spellings that scripts rely on, beyond what click gives by itself."""

import os
import subprocess

import click
import pytest

from spamd.cli.main import COMMANDS, load_command
from tests.support.daemon import SPAMD


def parsed(line):
    name, *words = line.split()
    return load_command(name).make_context(name, words).params


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("learn --spam a b c --ham d", {"spam": ("a", "b", "c"), "ham": ("d",)}),
        ("learn --spam a --json --spam=b", {"spam": ("a", "b"), "as_json": True}),
        ("learn --spam --user bob", {"spam": ("-",), "user": "bob"}),
        ("learn --spam a - --ham b=c", {"spam": ("a", "-"), "ham": ("b=c",)}),
        ("learn --teach --spam --sp a", {"teacher": "--spam", "spam": ("a",)}),
        ("undo --batch 1 2 --dry", {"batches": (1, 2), "dry_run": True}),
        ("check a --expl -- --json", {"paths": ("a", "--json"), "explain": True}),
        ("filter --user bob -- sendmail -G -- --x", {"command": ["sendmail", "-G", "--", "--x"]}),
    ],
)
def test_spellings(line, expected):
    assert expected.items() <= parsed(line).items()


@pytest.mark.parametrize("line", ["undo --batch", "undo --batch 0", "check --ex", "undo --since x"])
def test_misuse_is_refused(line):
    with pytest.raises(click.UsageError):
        parsed(line)


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("", 2, "spamd: Missing command; see `spamd --help`"),
        ("quarantine show", 2, "see `spamd quarantine show --help`"),
        ("learn --teacher", 2, "see `spamd learn --help`"),
        ("--config absent.yaml users list", 78, "absent.yaml"),
        ("users --config absent.yaml list", 78, "absent.yaml"),
        ("--config other.yaml users list --conf=absent.yaml", 78, "absent.yaml"),
        ("--nonsense filter", 75, "--nonsense"),
        ("filter --user -- sendmail", 75, "--user"),
        ("filter message.eml", 75, "unexpected message.eml"),
    ],
)
def test_an_error_is_one_line_and_has_its_exit_code(tmp_path, line, code, said):
    done = subprocess.run([SPAMD, *line.split()], cwd=tmp_path, capture_output=True, text=True)

    assert (done.returncode, done.stderr.count("\n")) == (code, 1)
    assert said in done.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_has_help(name):
    command = load_command(name)

    assert COMMANDS[name][1] in " ".join(command.get_help(click.Context(command)).split())


def test_letters_that_the_locale_lacks_are_spelled_out(site):
    latin = os.environ | {"PYTHONIOENCODING": "latin-1"}

    done = site.run("tokens", stdin="Subject: привет\n\nHello".encode(), env=latin)

    assert rb"\u043f\u0440" in done.stdout
