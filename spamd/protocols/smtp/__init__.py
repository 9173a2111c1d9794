"""The SMTP and LMTP proxies: take a message from the mail server, judge it, and relay it."""
