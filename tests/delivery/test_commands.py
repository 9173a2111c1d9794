import pytest

from spamd.delivery.commands import LONGEST_COMMAND, address_in, fitted, xforward_commands


@pytest.mark.parametrize(
    ("command", "address"),
    [
        ("MAIL FROM:<>", ""),
        ("MAIL from: a@example.org AUTH=<>", "a@example.org"),
        ("MAIL FROM:SRS0=x=example.org=a@example.com SIZE=1", "SRS0=x=example.org=a@example.com"),
        ('MAIL FROM:"Sales <desk>" <a@example.org>', "a@example.org"),
        (r'RCPT TO:<"a\"> b"@example.net> NOTIFY=NEVER', r'"a\"> b"@example.net'),
        ("RCPT TO:<open@example.net", "open@example.net"),
        pytest.param("RCPT TO:" + 'x\\"' * 200_000, 'x\\"' * 200_000, id="in linear time"),
        ("RCPT TO:", None),
        ("RCPT FROM:<a@example.net>", None),
    ],
)
def test_address_is_found_however_it_is_spelled(command, address):
    assert address_in(command) == address


def test_only_parameters_are_dropped_for_a_server_that_lacks_their_extension():
    command = 'MAIL FROM:<"a RET=FULL"@example.org> ret=HDRS BODY=8BITMIME SMTPUTF8'

    assert fitted(command, {"DSN"}) == command.removesuffix(" SMTPUTF8")
    assert fitted(command, {"SMTPUTF8"}) == command.replace(" ret=HDRS", "")


def test_xforward_holds_only_what_is_offered_in_lines_that_fit():
    attributes = {"NAME": "n" * 255, "HELO": "h" * 255, "ADDR": "192.0.2.1", "IDENT": "4F2"}

    commands = xforward_commands(attributes, ["NAME", "HELO", "ADDR"])

    assert commands == [f"XFORWARD NAME={'n' * 255}", f"XFORWARD HELO={'h' * 255} ADDR=192.0.2.1"]
    assert max(map(len, commands)) <= LONGEST_COMMAND
