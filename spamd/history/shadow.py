"""Read the verdict that another filter left on a message, for shadow mode to compare with ours."""

from spamd.mail.editing import field_values

# SpamAssassin and Amavis, Rspamd, bogofilter.
FIELDS = ("X-Spam-Flag", "X-Spam-Status", "X-Spam", "X-Bogosity")
_MEANS_SPAM = (b"yes", b"true", b"spam")


def other_opinion(raw: bytes) -> tuple[str, str | None]:
    """`spam`, `ham` or `silent`, and the field that says so.

    A flag in any field counts, as it would for a Sieve rule. Some filters mark nothing but spam,
    so silence is reported apart.
    """
    found = [(name, value.strip()) for name in FIELDS for value in field_values(raw, name.lower())]
    if not found:
        return "silent", None
    flags = [field for field in found if field[1].lower().startswith(_MEANS_SPAM)]
    name, value = max(flags or found, key=lambda field: len(field[1]))  # the one with a score
    return "spam" if flags else "ham", f"{name}: {' '.join(value.decode(errors='replace').split())}"
