# At delivery: spam goes to Junk, before the user's own rules can forward or answer it.
require ["fileinto", "mailbox"];

if header :contains "X-Spam-Flag" "YES" {
  fileinto :create "Junk";
  stop;
}
