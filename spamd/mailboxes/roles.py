"""Tell what a folder is for, from its special-use mark or its name.

This is the one table for `learn` and for Dovecot's Sieve scripts. After a change to it, renew
their copies with `python -m tests.deploy.sieve_names`.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Enum


class Role(Enum):
    """The value is how a report names such a folder."""

    KEPT = "kept mail"
    JUNK = "Junk"
    TRASH = "Trash"
    DRAFTS = "Drafts"
    SENT = "Sent"
    UNCLEAR = "a folder that may hold spam or ham"
    VIEW = "a view of other folders"


# RFC 6154, RFC 8457, and Gmail's older spellings.
SPECIAL_USE = {
    Role.TRASH: [r"\Trash"],
    Role.JUNK: [r"\Junk", r"\Spam"],
    Role.DRAFTS: [r"\Drafts"],
    Role.SENT: [r"\Sent"],
    Role.VIEW: [r"\All", r"\AllMail", r"\Flagged", r"\Starred", r"\Important"],
}

# As Outlook, Apple Mail, Thunderbird, webmail programs and the large providers spell them.
_NAMES = {
    Role.TRASH: """
        Trash, Trash Can, Bin, Recycle Bin, Wastebasket, Deleted, Deleted Items, Deleted Messages,
        Deleted Mail, Expunged, Recoverable Items,
        Papierkorb, Gelöscht, Gelöschte Elemente, Gelöschte Objekte, Gelöschte Nachrichten,
        Mülleimer, Corbeille, Éléments supprimés, Messages supprimés, Papelera, Eliminados,
        Elementos eliminados, Mensajes eliminados, Paperera, Cestino, Posta eliminata,
        Elementi eliminati, Lixeira, Lixo, Reciclagem, Itens Excluídos, Itens Eliminados,
        Prullenbak, Prullenmand, Verwijderde items, Papperskorg, Papperskorgen, Borttaget,
        Borttagna objekt, Papirkurv, Slettet post, Slettede elementer, Søppelbøtte, Roskakori,
        Poistetut, Kosz, Elementy usunięte, Koš, Odstraněná pošta, Kuka, Törölt elemek,
        Coș de gunoi, Elemente șterse, Çöp, Çöp Kutusu, Silinmiş Öğeler, Корзина, Удаленные,
        Удалённые, Кошик, Видалені, Кошче, Κάδος απορριμμάτων, Διαγραμμένα, ゴミ箱, ごみ箱,
        削除済みアイテム, 已删除, 已删除邮件, 垃圾箱, 垃圾桶, 废纸篓, 刪除的郵件, 휴지통,
        지운 편지함, אשפה, פריטים שנמחקו, المهملات, سلة المهملات, العناصر المحذوفة, Sampah,
        Thùng rác
    """,
    Role.JUNK: """
        Junk, Junk Mail, Junk E-mail, Spam, Spam Mail, Spam E-mail, Spambox, Bulk Mail,
        Caught Spam, Probably Spam, Spamverdacht, Unerwünscht, Unerwünschte Werbung,
        Indésirables, Courrier indésirable, Pourriel, Pourriels, Correo no deseado, No deseado,
        Correo basura, Correu brossa, Posta indesiderata, Indesiderata, Lixo Eletrônico,
        Lixo Eletrónico, E-mail de Lixo, Correio não solicitado, Ongewenst, Ongewenste e-mail,
        Ongewenste berichten, Skräppost, Skräp, Uønsket, Uønsket mail, Uønsket post,
        Uønsket e-post, Søppelpost, Roskaposti, Niechciane, Wiadomości-śmieci, Nevyžádaná,
        Nevyžádaná pošta, Levélszemét, E-mail nedorit, Gereksiz, Gereksiz E-posta, İstenmeyen,
        Önemsiz, Спам, Нежелательная почта, Небажана пошта, Нежелана поща, Ανεπιθύμητα,
        Ανεπιθύμητη αλληλογραφία, 迷惑メール, 垃圾邮件, 垃圾郵件, 스팸함, 스팸 메일함, 정크 메일,
        דואר זבל, البريد العشوائي, البريد غير الهام, Thư rác
    """,
    Role.DRAFTS: """
        Draft, Drafts, Templates, Outbox, Unsent Messages, Postponed, Postponed Msgs, Notes,
        Entwurf, Entwürfe, Vorlagen, Postausgang, Brouillons, Boîte d'envoi, Borrador, Borradores,
        Bandeja de salida, Esborranys, Bozze, Posta in uscita, Rascunhos, Caixa de Saída, Concepten,
        Postvak UIT, Utkast, Kladder, Luonnokset, Robocze, Kopie robocze, Wersje robocze, Szkice,
        Koncepty, Piszkozatok, Ciorne, Taslaklar, Черновики, Исходящие, Чернетки, Чернови, Πρόχειρα,
        下書き, 草稿, 草稿箱, 임시보관함, טיוטות, المسودات, Thư nháp
    """,
    Role.SENT: """
        Sent, Sent Items, Sent Messages, Sent Mail, Gesendet, Gesendete Elemente,
        Gesendete Objekte, Gesendete Nachrichten, Envoyés, Éléments envoyés, Messages envoyés,
        Enviados, Enviadas, Elementos enviados, Mensajes enviados, Enviats, Inviata, Inviati,
        Posta inviata, Itens Enviados, E-mails enviados, Verzonden, Verzonden items,
        Verzonden berichten, Skickat, Skickade objekt, Sendt, Sendt post, Sendte elementer,
        Lähetetyt, Wysłane, Elementy wysłane, Odeslané, Odeslaná pošta, Elküldött,
        Elküldött elemek, Trimise, Elemente trimise, Gönderilmiş Öğeler, Gönderilmiş Postalar,
        Gönderilenler, Отправленные, Надіслані, Изпратени, Απεσταλμένα, 送信済み,
        送信済みアイテム, 送信済みメール, 送信済みトレイ, 已发送, 已发送邮件, 已发邮件, 寄件備份,
        보낸편지함, פריטים שנשלחו, البريد المرسل, العناصر المرسلة, Terkirim, Thư đã gửi
    """,
}
NAMES = {role: [name.strip() for name in names.split(",")] for role, names in _NAMES.items()}

# A name that is not in the table, but has one of these in it, is not trusted either way...
SPAM_WORDS = (
    "spam|junk|phish|quarant|(^|[^a-z])(virus|scams?([^a-z]|$))|(^|[./])(bulk|werbung)$"
    "|infected|suspicious|unwanted|unerw(ü|ue)nscht|ind(é|e)sirable|pourriel|no deseado"
    "|indesiderat|ongewenst|Спам|спам|垃圾|迷惑|스팸"
    "|trash|deleted|papierkorb|gel(ö|oe)scht|corbeille|supprim|papelera|eliminad|eliminata"
    "|cestino|lixeira|prullenbak|verwijderd|Корзина|корзина"
)
# ...unless it says the opposite. Both are POSIX expressions too, for Sieve.
NOT_SPAM = (
    "(^|[^a-z])((not?|non|kein|nicht|pas|pas du|no es|geen|ikke|inte|nie)[ _-]*(spam|junk)"
    "|(Не|не) спам|ham|false[ _-]*positives?)([^a-z]|$)"  # noqa: RUF001
)

_PREFIXES = {"inbox", "[gmail]", "[google mail]"}
_SHIFTED = re.compile(r"&([A-Za-z0-9+,]*)-")
_SPAM_WORD, _NOT_SPAM = re.compile(SPAM_WORDS, re.I), re.compile(NOT_SPAM, re.I)
_WITHOUT_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})


def role_of(path: Sequence[str], special_use: Iterable[str] = ()) -> Role:
    """Return the role of the folder whose name has these levels, such as `INBOX`, `Junk`, `Old`."""
    marks = {mark.lower() for mark in special_use}
    for role, spellings in SPECIAL_USE.items():
        if marks.intersection(map(str.lower, spellings)):
            return role
    levels = [decode_name(name) for name in path if name and name.lower() not in _PREFIXES]
    roles = [_role_by_name(name) for name in levels]
    if Role.TRASH in roles:
        return Role.TRASH
    if Role.JUNK in roles:
        # `Lists/Spam` may be mail about spam, and `Junk/Not spam` the very opposite.
        is_plain = roles[0] is Role.JUNK and not any(map(says_not_spam, levels))
        return Role.JUNK if is_plain else Role.UNCLEAR
    return next((role for role in roles if role is not Role.KEPT), Role.KEPT)


def says_not_spam(name: str) -> bool:
    return bool(_NOT_SPAM.search(decode_name(name)))


def decode_name(name: str) -> str:
    """Undo IMAP's modified UTF-7 (RFC 3501, 5.1.3), which most stores use on disk too."""
    with suppress(UnicodeError):
        return _SHIFTED.sub(_unshifted, name)
    return name


def _unshifted(run: re.Match[str]) -> str:
    return f"+{run[1].replace(',', '/')}-".encode().decode("utf-7") if run[1] else "&"


def _role_by_name(name: str) -> Role:
    if role := _BY_LETTERS.get(_letters(name)):
        return role
    rest = _NOT_SPAM.sub(" ", unicodedata.normalize("NFC", name))  # `Ham and spam` holds both
    return Role.UNCLEAR if _SPAM_WORD.search(rest) else Role.KEPT


def _letters(name: str) -> str:
    """Drop case, accents, punctuation and digits, so that `junk-e-mail` and `Sent 2024` match."""
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKD", name.casefold())))


_BY_LETTERS = {
    _letters(spelling): role
    for role, names in NAMES.items()
    for name in names
    for spelling in (name, name.translate(_WITHOUT_UMLAUTS))
}
