# The settings of spamd, each with its default. Every key is optional.
#
# Relative paths start at this file. An address is HOST:PORT or unix:PATH.
# SIGHUP reloads the file; state_dir, database, workers and the sockets need a restart.

# The database, model, queues and quarantine. By default `state`, or systemd's StateDirectory.
# state_dir: /var/lib/spamd-filter

# null is SQLite in state_dir. Several hosts can share postgresql://USER:PASSWORD@HOST/NAME.
database: null

# Processes that filter mail. By default one for each CPU.
# workers: 2

# Who may connect besides loopback, such as [192.0.2.0/24]. Everyone else is turned away.
allowed_networks: []

# info logs each message; warning and error log only trouble; debug adds each connection.
log_level: info

policy:
  threshold: 0.9            # above this, mail is spam and is tagged
  reject_threshold: null    # above this, it is refused or quarantined; 0.9999 is a careful choice
  subject_tag: null         # put before the subject of spam, such as "[SPAM]"; this breaks DKIM
  extra_fields: []          # X-Spam and X-Bogosity, for rules written for Rspamd or bogofilter
  shadow: false             # add only X-Spam-Probability, and change or refuse nothing
  # For rules that only tag, such as {forged-domain: reject, program: ignore}.
  rules: {}
  # What differs for a domain or an address, such as:
  #   example.org: {threshold: 0.99, reject_threshold: never}
  #   abuse@example.com: {opt_out: true}
  recipients: {}

smtp:
  listen: 127.0.0.1:10025   # null turns off any listener but `local`
  next_hop: 127.0.0.1:10026 # where Postfix takes filtered mail back
  # after-queue (content_filter): rejected mail is quarantined, never bounced.
  # before-queue (smtpd_proxy_filter): rejected mail gets 550.
  stage: after-queue

lmtp:                       # a proxy in front of Dovecot
  listen: null
  next_hop: unix:/run/dovecot/lmtp

milter:
  listen: null
  mode: "0660"              # any listener on a Unix socket takes a mode and a group
  group: null

# A milter that only notes whom your users write to.
submission:
  listen: null
  mode: "0660"              # any listener on a Unix socket takes a mode and a group
  group: null

spamc:                      # SpamAssassin's protocol, for spamc and Exim
  listen: null
  allow_tell: false         # whether its clients may teach

# For `spamd filter`, and for `spamd learn` run by a mail user. By default the socket is in
# state_dir, which no other user can enter.
local:
  listen: null
  mode: "0666"
  teachers: []              # logins, uids or group:NAME; root and the daemon's user always may

http:                       # /metrics, /healthz, /readyz and the console
  listen: 127.0.0.1:9783
  host_names: []            # further names under which browsers reach the console
  public_url: null          # turns on users' pages and the digest; like https://spam.example.com
  trusted_proxies: []       # proxies whose X-Forwarded-For names the client, like [127.0.0.1]

users:
  detail_delimiters: "+"    # sales+news@example.com is sales@example.com
  local_domains: []         # domains in which sales@DOMAIN and the login `sales` are one user

trust:
  # The name with which your own server starts Authentication-Results. For the milter, set it only
  # if that server removes inbound fields that claim the same name.
  authserv_id: null
  upstream_verdict: false   # what Rspamd or SpamAssassin in front of us calls spam stays spam
  # Your gateways and backup MXs, as networks. The client is read from their Received fields.
  relays: []
  allow_senders: []         # addresses and domains; they match only when authenticated
  allow_networks: []        # clients whose mail is never spam
  block_senders: []         # addresses and domains, in From or the envelope
  block_networks: []

identity:
  domains: []               # ours: mail from outside that claims one must prove it
  # Display names, each with the addresses and domains that may use it, such as:
  #   Head Office: [head@example.com, notifications.example]
  protected_names: {}

dns:
  servers: null             # the system's; or a list of IP or IP:PORT; [] asks nobody

# DNS zones; none by default, since each has its own terms of use.
blocklists:
  links: []                 # asked about the domains that a message links to
  clients: []               # asked about the client; ZONE=127.0.0.[2..9] counts only those answers

scorer:
  method: adaptive          # adaptive, textbook or multinomial
  minimum_lessons: 50       # of spam and of ham; with fewer, the verdict is `untrained`
  lemmatise: null           # a language code, such as en; needs the `lemmas` extra
  stop_words: null          # a file of words and names to ignore, one a line
  # Laplace smoothing. This key and the next two are for textbook and multinomial only.
  alpha: 1.0
  prior: null               # a probability, or `measured`; null is the method's custom
  pairs: false              # also count pairs of adjacent words

learning:
  retrain_every_days: 1     # 0: only when lessons call for it
  expire_after_days: 730    # 0: never
  keep_at_least: 2000       # lessons of each label that never expire
  keep_at_least_per_user: 10
  token_limit: 4000000      # the most tokens that workers hold in memory
  watch_spam: []            # folders whose new messages are learned as spam
  watch_ham: []
  watch_every_seconds: 60
  trap_addresses: []        # addresses that nobody uses, so all their mail is learned as spam

mailboxes:                  # for `learn --mailboxes`, and its nightly sweep
  root: null                # swept nightly: a folder, or imaps://LOGIN@HOST
  users_file: null          # these three are for IMAP
  password_file: null
  ca_file: null
  sweep_hour: 3             # local time
  sample: 15000             # the most lessons of each label from a first sweep or a command
  nightly_sample: 500       # and from each later night

correspondents:
  keep_days: 730            # after the last message to them; 0 keeps none

history:
  keep_days: 30             # 0 keeps no history
  keep_text: suspect        # whose words are kept: none, suspect (spam and unsure), or all

quarantine:
  keep_days: 30             # 0 keeps held mail for ever
  digest_hours: [8]         # local time; users are mailed only once http.public_url is set
  digest_from: null         # postmaster@ each user's domain

limits:
  message_bytes: 209715200  # keep this above the mail server's own limit
  bytes_in_flight: 536870912 # all the mail that one worker holds at once
  recipients: 10000
  connections: 1000         # for each worker
  silence_seconds: 600      # a client that sends nothing for this long is dropped
  reply_seconds: 80         # from the end of a message to our answer; Postfix waits 100
  analysis_seconds: 10      # a message that takes longer to score passes unscored
  lookup_seconds: 5         # how long a message may wait for DNS; no answer decides nothing
  learner_seconds: 600      # a learner that is silent for this long is replaced
