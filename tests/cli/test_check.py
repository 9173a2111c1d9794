import shutil
import socket
import subprocess

import pytest

from spamd.demo import sample
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline


def test_a_folder_gets_one_verdict_for_each_message(trained_site):
    folder = trained_site.save("new", [sample.ham(70), sample.spam(70)])

    results = trained_site.json("check", folder)

    assert [(r["source"], r["verdict"]) for r in results] == [
        (f"{folder}/00000.eml", "ham"),
        (f"{folder}/00001.eml", "spam"),
    ]


def test_the_exit_code_tells_of_spam_only_when_asked(trained_site):
    def exit_code(message, *words):
        return trained_site.run("check", *words, stdin=message, check=False).returncode

    assert exit_code(sample.spam(70)) == 0
    assert exit_code(sample.spam(70), "--exit-code") == 3
    assert exit_code(sample.ham(70), "--exit-code") == 0


def test_an_explanation_gives_the_strongest_tokens_with_their_counts(trained_site):
    clues = trained_site.check(sample.spam(70), "--explain")["clues"]
    tokens = trained_site.json("tokens", "-", stdin=sample.spam(70))

    assert clues[0]["spam"] > clues[0]["ham"]
    assert {token["view"] for token in tokens} == {"header", "word", "piece", "relation"}
    assert all({"view": clue["view"], "token": clue["token"]} in tokens for clue in clues)


def test_mail_cannot_command_the_terminal(site):
    message = "Subject: \x1b[2J \x9b31m\n\n\x07 \u202e text\n".encode()

    for words in (["tokens"], ["tokens", "--json"]):
        assert "".join(site.run(*words, stdin=message).stdout.decode().split()).isprintable()


def test_an_untrained_check_says_what_is_lacking_and_creates_nothing(site):
    done = site.run("check", stdin=sample.spam(1))

    assert done.stdout.startswith(b"untrained")
    assert b"50 more spam and 50 more ham" in done.stderr
    assert not site.state_dir.exists()


def test_a_lost_snapshot_comes_back_from_the_database(trained_site):
    before = trained_site.check(sample.spam(70))
    shutil.rmtree(trained_site.settings.snapshot_dir)

    assert trained_site.check(sample.spam(70)) == before


def test_a_reader_that_stops_early_causes_no_complaint(trained_site):
    folder = trained_site.save("many", map(sample.ham, range(300)))
    command = trained_site.command("check", "--explain", folder)

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as check:
        check.stdout.close()

        assert check.stderr.read() == b""


@pytest.mark.parametrize(
    ("settings", "words", "complaint"),
    [
        ({}, ["check", "no-such-folder"], "no-such-folder"),
        ({}, ["check", "--explian"], "--explian"),
        ({"database": "mysql://a:hunter2@127.0.0.1/b"}, ["serve"], "postgresql://"),
        ({"database": "postgresql://a:hunter2@127.0.0.1:{free}/b"}, ["serve"], "refused"),
        ({"http": {"listen": "127.0.0.1:{taken}"}}, ["serve"], "change http.listen"),
        ({"milter": {"listen": "unix:m", "group": "no-such"}}, ["serve"], "milter.group"),
        ({"scorer": {"stop_words": "no-such-list"}}, ["serve"], "no-such-list"),
    ],
)
def test_bad_input_gets_one_clear_line(site, settings, words, complaint):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        text = site.configure(**settings).file.read_text()
        text = text.replace("{taken}", str(taken.getsockname()[1]))
        site.file.write_text(text.replace("{free}", str(site.next_hop_port)))

        done = site.run(*words, check=False)

    (line,) = done.stderr.decode().splitlines()
    assert done.returncode != 0
    assert complaint in line
    assert "hunter2" not in line


def test_a_message_scores_the_same_alone_and_among_others(trained_site):
    odd = [b"\n\nword", b"Subject: only\n", b"From: a@example.org\n\n", b"long text " * 2000]
    messages = [*map(sample.ham, range(70, 85)), *odd, *map(sample.spam, range(70, 85))]
    pipeline = Pipeline.open(trained_site.settings)

    together = trained_site.json("check", trained_site.save("new", messages))

    alone = [pipeline.screen(message, Envelope()).single.probability for message in messages]
    assert [result["probability"] for result in together] == pytest.approx(alone, rel=1e-9)
