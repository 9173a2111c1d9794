"""`spamd evaluate`, as a postmaster runs it."""

import json

import pytest
from sklearn.metrics import roc_auc_score

from spamd.demo import sample

MAKERS = {"spam": sample.spam, "ham": sample.ham}


def mixed(each):
    return [(label, make(n)) for n in range(each) for label, make in MAKERS.items()]


def save_index(site, mail):
    folder = site.save("mail", (raw for _, raw in mail))
    index = folder / "index"
    index.write_text("".join(f"{label} {n:05}.eml\n" for n, (label, _) in enumerate(mail)))
    return index


def scores_of(site, *words):
    """The report, and the columns of the scores file."""
    path = site.folder / "scores"
    [report] = site.json("evaluate", *words, "--scores", path)
    return report, list(zip(*map(str.split, path.read_text().splitlines()), strict=True))


def test_junk_that_is_named_as_spam_is_not_reported_as_skipped(site):
    for folder, label in (("Maildir", "ham"), ("Maildir/.Junk", "spam")):
        (site.folder / folder / "new").mkdir(parents=True)
        site.save(f"{folder}/cur", map(MAKERS[label], range(3)))

    done = site.run("evaluate", "--spam", "Maildir/.Junk", "--ham", "Maildir", cwd=site.folder)

    assert b"skipped" not in done.stderr


def test_every_message_gets_a_score_and_the_report_sums_up_those_after_warm_up(site):
    mail = mixed(60)
    mail[101] = ("spam", mail[101][1])

    report, (labels, probabilities, *_) = scores_of(site, save_index(site, mail))

    assert list(labels) == [label for label, _ in mail]
    assert len(set(probabilities)) > 110
    is_spam = [label == "spam" for label in labels][report["warm_up"] :]
    scores = list(map(float, probabilities))[report["warm_up"] :]
    assert (report["spam"], report["ham"]) == (is_spam.count(True), is_spam.count(False))
    assert report["auc"] == pytest.approx(roc_auc_score(is_spam, scores))
    assert report["spam_missed"] == sum(p <= 0.9 for p, s in zip(scores, is_spam, strict=True) if s)
    assert not site.state_dir.exists()


def test_scores_are_those_that_check_gives_after_the_same_lessons(trained_site):
    index = save_index(trained_site, mixed(120))

    _, (_, probabilities, _, sources) = scores_of(trained_site, index, "--feedback", "none")

    live = [result["probability"] for result in trained_site.json("check", *sources)]
    assert len(live) == 120
    assert list(map(float, probabilities)) == pytest.approx(live, rel=1e-4)


@pytest.mark.parametrize("field", ["From: <news@shop.example>", "Return-Path: <bulk@shop.example>"])
def test_blocked_senders_mail_scores_1_and_counts_as_lost(site, field):
    site.configure(trust={"block_senders": ["shop.example"]})
    mail = [*mixed(30), ("ham", f"{field}\nSubject: Your order\n\nIt has shipped.\n".encode())]
    plot = site.folder / "plot.svg"

    report, (_, probabilities, log_odds, _) = scores_of(
        site, save_index(site, mail), "--plot", plot
    )

    assert (probabilities[-1], log_odds[-1]) == ("1.0", "inf")
    assert report["ham_lost"] == 1
    assert report["auc"] < 1


def test_a_users_threshold_and_opt_out_apply_to_that_user(site):
    users = {"sales@example.com": {"threshold": 0.6}, "abuse@example.com": {"opt_out": True}}
    site.configure(policy={"recipients": users})
    index = save_index(site, mixed(20))

    [sales], [abuse] = (site.json("evaluate", index, "--user", user) for user in users)

    assert (sales["threshold"], abuse["threshold"]) == (0.6, 0.9)
    assert sales["spam_missed"] < abuse["spam_missed"] == abuse["spam"]


def test_live_model_is_neither_used_nor_changed(trained_site):
    def state():
        files = (path for path in trained_site.state_dir.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files}

    before = state()

    _, (_, probabilities, *_) = scores_of(trained_site, save_index(trained_site, mixed(5)))

    assert float(probabilities[0]) == pytest.approx(0.5, abs=0.3)
    assert state() == before


def test_folders_are_replayed_by_date_and_not_by_name(site):
    def dated(*days):
        return (f"Date: {day} Jan 2024 09:00 +0000\n\nDay {day}\n".encode() for day in days)

    spam, ham = site.save("junk", dated(4, 1)), site.save("inbox", dated(2, 5, 3))

    _, (labels, *_) = scores_of(site, "--spam", spam, "--ham", ham)

    assert labels == ("spam", "ham", "ham", "spam", "ham")


def test_wrong_labels_head_the_suspects_and_their_subjects_stay_text(site):
    mail = mixed(60)
    mail[0] = ("ham", mail[0][1].replace(b"Subject: ", b"Subject: =?utf-8?q?=1B[2J?=", 1))
    mail[71] = ("spam", mail[71][1])
    index = save_index(site, mail)

    [report] = site.json("evaluate", index, "--suspects", "2")
    text = site.run("evaluate", index).stdout.decode()

    found = {(suspect["label"], suspect["source"][-9:]) for suspect in report["suspects"]}
    assert found == {("ham", "00000.eml"), ("spam", "00071.eml")}
    assert "00000.eml" in text
    assert "\x1b" not in text


def test_threshold_is_recommended_only_as_far_as_the_ham_can_vouch(site):
    text = site.run("evaluate", save_index(site, mixed(130)), "--budget", "5%").stdout.decode()

    assert "for 5%: policy.threshold: 0." in text
    assert "for 0.5%: too little ham to know policy.reject_threshold; that takes 598" in text


def test_index_sorted_by_label_is_pointed_to_shuffle(site):
    index = save_index(site, sorted(mixed(60)))
    plot = site.folder / "plot.svg"

    done = site.run("evaluate", index, "--split", "50%", "--plot", plot, "--json")
    [shuffled] = site.json("evaluate", index, "--split", "50%", "--shuffle", "1")

    assert json.loads(done.stdout)["auc"] is None
    assert b"--shuffle" in done.stderr
    assert b"<svg" in plot.read_bytes()
    assert (shuffled["feedback"], shuffled["taught"]) == ("none", 60)
    assert shuffled["auc"] > 0.95


def test_plot_is_drawn_for_the_configured_method(site):
    site.configure(scorer={"method": "textbook"})
    plot = site.folder / "plot.png"

    [report] = site.json("evaluate", save_index(site, mixed(30)), "--plot", plot)

    assert report["method"] == "textbook"
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("", "give either an INDEX, or both --spam and --ham"),
        ("--spam mail", "give either an INDEX, or both"),
        ("mail/index --ham mail", "give either an INDEX, or both"),
        ("mail/index", "found no ham; an evaluation needs both"),
        ("mail/00000.eml", "line 1: expected `spam FILE` or `ham FILE`"),
        ("--spam mail --ham absent", "absent: No such file"),
        ("mail/index --split 80", "write a share from 1% to 99%, like 80%"),
        ("mail/index --budget 0.1", "like 0.1%"),
        ("mail/index --plot plot.doc", "must end in one of .png, .svg, .pdf"),
        ("mail/index --scores absent/scores", "name a file in a folder that exists"),
        ("mail/index --scores mail/index", "would overwrite the index"),
        ("mail --scores mail/index", "would overwrite the index"),
    ],
)
def test_misuse_gets_one_line_with_the_remedy(site, words, complaint):
    save_index(site, [("spam", sample.spam(0))])

    done = site.run("evaluate", *words.split(), check=False, cwd=site.folder)

    assert done.returncode
    [line] = done.stderr.decode().splitlines()
    assert complaint in line
