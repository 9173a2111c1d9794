"""Syntax of the commands that set a site up."""

from spamd.cli.arguments.syntax import Commands


def add_commands(commands: Commands) -> None:
    demo = commands.add("demo", "watch the filter at work; needs no mail server")

    init = commands.add("init", "write a settings file, and print the lines for Postfix")
    init.add_argument(
        "--stage",
        choices=["after-queue", "before-queue", "milter", "lmtp"],
        default="after-queue",
        help="how Postfix hands mail to spamd (default: after-queue)",
    )
    init.add_argument(
        "--system",
        action="store_true",
        help="write /etc/spamd-filter/spamd.yaml, for the systemd unit, instead of ./spamd.yaml",
    )
    init.add_argument("--force", action="store_true", help="replace the file if it exists")

    doctor = commands.add("doctor", "find what is wrong with the set-up, and say how to mend it")
    doctor.add_json()

    completion = commands.add("completion", "print a script that completes commands in a shell")
    completion.add_argument("shell", choices=["bash", "zsh"])

    for command in (demo, init, doctor, completion):
        command.set_defaults(needs_settings=False)
