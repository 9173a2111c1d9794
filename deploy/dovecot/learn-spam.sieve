# A message was moved into Junk: it is spam to this user.
require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment", "variables"];

if environment :matches "imap.user" "*" {
  pipe :copy "spamd-learn" ["spam", "${1}"];
}
