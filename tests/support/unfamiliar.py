"""Good mail whose few known words the sample's lessons have only met in spam."""

UNFAMILIAR = """\
From: Kundenkonto <noreply@konto.example>
To: office@example.org
Subject: Online Account: Passwort-Reset
Message-ID: <5c1f@konto.example>
Content-Type: text/plain; charset=utf-8

Guten Tag, Sie möchten für Ihren Account ein neues Passwort festlegen. Öffnen Sie dazu die App
und wählen Sie „Verify your account“. Falls die Anfrage nicht von Ihnen stammt, tun Sie nichts.
""".encode()
