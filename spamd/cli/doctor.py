"""`spamd doctor`: check a site's set-up, and print what is wrong with it."""

from spamd.cli.options import chosen_settings_file, command, json_option
from spamd.cli.output import say, say_json
from spamd.operations.doctor.checks import estimated_errors, examine_by_subject
from spamd.operations.doctor.findings import Finding
from spamd.text import counted


@command()
@json_option
def doctor(as_json: bool) -> int:
    """Ends with 1 if it finds an error; warnings leave it 0."""
    settings_file = chosen_settings_file()
    report = _as_json if as_json else _as_text
    if not as_json:
        say(f"Settings: {settings_file or 'the defaults, as no file was named'}")
        say()
    severities = []
    for subject, findings in examine_by_subject(settings_file):
        report(subject, findings)
        severities += [finding.severity for finding in findings]
    errors, warnings = severities.count("error"), severities.count("warning")
    if not as_json:
        say()
        if estimate := estimated_errors(settings_file):
            say(f"Estimate: {estimate}.")
        say(f"{counted(errors, 'error')}, {counted(warnings, 'warning')}")
    return 1 if errors else 0


def _as_text(subject: str, findings: list[Finding]) -> None:
    if not findings:
        say(f"ok       {subject}")
    for finding in findings:
        say(f"{finding.severity:<8} {subject}: {finding.problem}")
        say(f"         -> {finding.remedy}")


def _as_json(subject: str, findings: list[Finding]) -> None:
    if not findings:
        say_json({"check": subject, "severity": "ok", "problem": None, "remedy": None})
    for finding in findings:
        say_json({"check": subject, **finding._asdict()})
