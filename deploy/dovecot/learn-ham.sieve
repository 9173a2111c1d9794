# A message was moved out of Junk: it is ham to this user, unless it was only thrown away.
require ["vnd.dovecot.pipe", "copy", "imapsieve", "vnd.dovecot.imapsieve", "environment",
         "variables", "regex", "special-use", "imap4flags"];

# BEGIN the table that `spamd learn` uses
set "trash" "trash|trash[-_ ]?can|bin|recycle[-_ ]?bin|wastebasket|deleted";
set "trash" "${trash}|deleted[-_ ]?items|deleted[-_ ]?messages|deleted[-_ ]?mail|expunged";
set "trash" "${trash}|recoverable[-_ ]?items|papierkorb|gelöscht|gelöschte[-_ ]?elemente";
set "trash" "${trash}|gelöschte[-_ ]?objekte|gelöschte[-_ ]?nachrichten|mülleimer|corbeille";
set "trash" "${trash}|Éléments[-_ ]?supprimés|messages[-_ ]?supprimés|papelera|eliminados";
set "trash" "${trash}|elementos[-_ ]?eliminados|mensajes[-_ ]?eliminados|paperera|cestino";
set "trash" "${trash}|posta[-_ ]?eliminata|elementi[-_ ]?eliminati|lixeira|lixo|reciclagem";
set "trash" "${trash}|itens[-_ ]?excluídos|itens[-_ ]?eliminados|prullenbak|prullenmand";
set "trash" "${trash}|verwijderde[-_ ]?items|papperskorg|papperskorgen|borttaget";
set "trash" "${trash}|borttagna[-_ ]?objekt|papirkurv|slettet[-_ ]?post";
set "trash" "${trash}|slettede[-_ ]?elementer|søppelbøtte|roskakori|poistetut|kosz";
set "trash" "${trash}|elementy[-_ ]?usunięte|koš|odstraněná[-_ ]?pošta|kuka";
set "trash" "${trash}|törölt[-_ ]?elemek|coș[-_ ]?de[-_ ]?gunoi|elemente[-_ ]?șterse|Çöp";
set "trash" "${trash}|Çöp[-_ ]?kutusu|silinmiş[-_ ]?Öğeler|Корзина|Удаленные|Удалённые|Кошик";
set "trash" "${trash}|Видалені|Кошче|Κάδος[-_ ]?απορριμμάτων|Διαγραμμένα|ゴミ箱|ごみ箱|削除済みアイテム";
set "trash" "${trash}|已删除|已删除邮件|垃圾箱|垃圾桶|废纸篓|刪除的郵件|휴지통|지운[-_ ]?편지함|אשפה|פריטים[-_ ]?שנמחקו";
set "trash" "${trash}|المهملات|سلة[-_ ]?المهملات|العناصر[-_ ]?المحذوفة|sampah|thùng[-_ ]?rác";
set "trash" "(^|[./])(${trash})[-_ 0-9()]*([./]|$)";
set "junk" "junk|junk[-_ ]?mail|junk[-_ ]?e[-_ ]?mail|spam|spam[-_ ]?mail";
set "junk" "${junk}|spam[-_ ]?e[-_ ]?mail|spambox|bulk[-_ ]?mail|caught[-_ ]?spam";
set "junk" "${junk}|probably[-_ ]?spam|spamverdacht|unerwünscht|unerwünschte[-_ ]?werbung";
set "junk" "${junk}|indésirables|courrier[-_ ]?indésirable|pourriel|pourriels";
set "junk" "${junk}|correo[-_ ]?no[-_ ]?deseado|no[-_ ]?deseado|correo[-_ ]?basura";
set "junk" "${junk}|correu[-_ ]?brossa|posta[-_ ]?indesiderata|indesiderata";
set "junk" "${junk}|lixo[-_ ]?eletrônico|lixo[-_ ]?eletrónico";
set "junk" "${junk}|e[-_ ]?mail[-_ ]?de[-_ ]?lixo|correio[-_ ]?não[-_ ]?solicitado";
set "junk" "${junk}|ongewenst|ongewenste[-_ ]?e[-_ ]?mail|ongewenste[-_ ]?berichten";
set "junk" "${junk}|skräppost|skräp|uønsket|uønsket[-_ ]?mail|uønsket[-_ ]?post";
set "junk" "${junk}|uønsket[-_ ]?e[-_ ]?post|søppelpost|roskaposti|niechciane";
set "junk" "${junk}|wiadomości[-_ ]?śmieci|nevyžádaná|nevyžádaná[-_ ]?pošta|levélszemét";
set "junk" "${junk}|e[-_ ]?mail[-_ ]?nedorit|gereksiz|gereksiz[-_ ]?e[-_ ]?posta";
set "junk" "${junk}|İstenmeyen|Önemsiz|Спам|Нежелательная[-_ ]?почта|Небажана[-_ ]?пошта";
set "junk" "${junk}|Нежелана[-_ ]?поща|Ανεπιθύμητα|Ανεπιθύμητη[-_ ]?αλληλογραφία|迷惑メール";
set "junk" "${junk}|垃圾邮件|垃圾郵件|스팸함|스팸[-_ ]?메일함|정크[-_ ]?메일|דואר[-_ ]?זבל";
set "junk" "${junk}|البريد[-_ ]?العشوائي|البريد[-_ ]?غير[-_ ]?الهام|thư[-_ ]?rác";
set "junk" "^(inbox[./])?(${junk})[-_ 0-9()]*([./]|$)";
set "drafts" "draft|drafts|templates|outbox|unsent[-_ ]?messages|postponed";
set "drafts" "${drafts}|postponed[-_ ]?msgs|notes|entwurf|entwürfe|vorlagen|postausgang";
set "drafts" "${drafts}|brouillons|boîte[-_ ]?d'envoi|borrador|borradores";
set "drafts" "${drafts}|bandeja[-_ ]?de[-_ ]?salida|esborranys|bozze|posta[-_ ]?in[-_ ]?uscita";
set "drafts" "${drafts}|rascunhos|caixa[-_ ]?de[-_ ]?saída|concepten|postvak[-_ ]?uit|utkast";
set "drafts" "${drafts}|kladder|luonnokset|robocze|kopie[-_ ]?robocze|wersje[-_ ]?robocze";
set "drafts" "${drafts}|szkice|koncepty|piszkozatok|ciorne|taslaklar|Черновики|Исходящие";
set "drafts" "${drafts}|Чернетки|Чернови|Πρόχειρα|下書き|草稿|草稿箱|임시보관함|טיוטות|المسودات";
set "drafts" "${drafts}|thư[-_ ]?nháp";
set "drafts" "(^|[./])(${drafts})[-_ 0-9()]*([./]|$)";
set "sent" "sent|sent[-_ ]?items|sent[-_ ]?messages|sent[-_ ]?mail|gesendet";
set "sent" "${sent}|gesendete[-_ ]?elemente|gesendete[-_ ]?objekte";
set "sent" "${sent}|gesendete[-_ ]?nachrichten|envoyés|Éléments[-_ ]?envoyés";
set "sent" "${sent}|messages[-_ ]?envoyés|enviados|enviadas|elementos[-_ ]?enviados";
set "sent" "${sent}|mensajes[-_ ]?enviados|enviats|inviata|inviati|posta[-_ ]?inviata";
set "sent" "${sent}|itens[-_ ]?enviados|e[-_ ]?mails[-_ ]?enviados|verzonden";
set "sent" "${sent}|verzonden[-_ ]?items|verzonden[-_ ]?berichten|skickat";
set "sent" "${sent}|skickade[-_ ]?objekt|sendt|sendt[-_ ]?post|sendte[-_ ]?elementer";
set "sent" "${sent}|lähetetyt|wysłane|elementy[-_ ]?wysłane|odeslané|odeslaná[-_ ]?pošta";
set "sent" "${sent}|elküldött|elküldött[-_ ]?elemek|trimise|elemente[-_ ]?trimise";
set "sent" "${sent}|gönderilmiş[-_ ]?Öğeler|gönderilmiş[-_ ]?postalar|gönderilenler";
set "sent" "${sent}|Отправленные|Надіслані|Изпратени|Απεσταλμένα|送信済み|送信済みアイテム|送信済みメール";
set "sent" "${sent}|送信済みトレイ|已发送|已发送邮件|已发邮件|寄件備份|보낸편지함|פריטים[-_ ]?שנשלחו";
set "sent" "${sent}|البريد[-_ ]?المرسل|العناصر[-_ ]?المرسلة|terkirim|thư[-_ ]?đã[-_ ]?gửi";
set "sent" "(^|[./])(${sent})[-_ 0-9()]*([./]|$)";
set "spam_words" "spam|junk|phish|quarant|(^|[^a-z])(virus|scams?([^a-z]|$))|(^|[./])(bulk|werbung)$|infected|suspicious|unwanted|unerw(ü|ue)nscht|ind(é|e)sirable|pourriel|no deseado|indesiderat|ongewenst|Спам|спам|垃圾|迷惑|스팸|trash|deleted|papierkorb|gel(ö|oe)scht|corbeille|supprim|papelera|eliminad|eliminata|cestino|lixeira|prullenbak|verwijderd|Корзина|корзина";
set "not_spam" "(^|[^a-z])((not?|non|kein|nicht|pas|pas du|no es|geen|ikke|inte|nie)[ _-]*(spam|junk)|(Не|не) спам|ham|false[ _-]*positives?)([^a-z]|$)";
# END

if environment :matches "imap.mailbox" "*" {
  set :lower "to_name" "${1}";
  set "to" "${1}";
}
if allof (environment "imap.cause" "COPY", environment :matches "vnd.dovecot.mailbox-from" "*") {
  set :lower "from_name" "${1}";
  set "from" "${1}";
} else {
  stop;
}

if anyof (
  not anyof (specialuse_exists "${from}" "\\Junk", string :regex "${from_name}" "${junk}"),
  specialuse_exists "${to}" "\\Junk",
  specialuse_exists "${to}" "\\Trash",
  specialuse_exists "${to}" "\\Drafts",
  specialuse_exists "${to}" "\\Sent",
  string :regex "${to_name}" ["${junk}", "${trash}", "${drafts}", "${sent}"],
  allof (string :regex "${to_name}" "${spam_words}", not string :regex "${to_name}" "${not_spam}"),
  hasflag ["\\Deleted", "\\Draft"]
) {
  stop;
}

if environment :matches "imap.user" "*" {
  pipe :copy "spamd-learn" ["ham", "${1}"];
}
