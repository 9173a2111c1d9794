# A message was moved out of Junk: it is ham to this user, unless it was only thrown away.
require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment", "variables", "regex",
         "special-use"];

if environment :matches "imap.mailbox" "*" {
  set "mailbox" "${1}";
}

# Folders for deleted mail and for spam, and those below them. Add your users' languages.
if anyof (
  specialuse_exists "${mailbox}" "\\Trash",
  specialuse_exists "${mailbox}" "\\Junk",
  string :comparator "i;ascii-casemap" :regex "${mailbox}" [
    "^(INBOX[./])?(Trash|Bin|Deleted( Items| Messages)?|Spam|Junk( E-?mail)?)([./]|$)",
    "^(INBOX[./])?(Papierkorb|Gelöschte (Elemente|Objekte)|Corbeille|Éléments supprimés)([./]|$)",
    "^(INBOX[./])?(Papelera|Elementos eliminados|Cestino|Posta eliminata)([./]|$)",
    "^(INBOX[./])?(Prullenbak|Verwijderde items|Lixeira|Kosz|Корзина|Удаленные)([./]|$)"
  ]
) {
  stop;
}

if environment :matches "imap.user" "*" {
  pipe :copy "spamd-learn" ["ham", "${1}"];
}
