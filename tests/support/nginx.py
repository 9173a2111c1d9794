"""A private nginx on loopback that ends TLS for the console, set up with the file that we ship."""

import subprocess
from contextlib import contextmanager

from spamd.files import shipped
from tests.support.programs import free_port, is_listening, require, wait_until

_MAIN = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log access.log;
    client_body_temp_path temp; proxy_temp_path temp;
    fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    include console.conf;
}
"""
_CERTIFICATE = (
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
    "-addext subjectAltName=IP:127.0.0.1 -keyout privkey.pem -out fullchain.pem"
)


@contextmanager
def running_nginx(folder, console_port):
    """Yields its URL. The postmaster's network is 127.0.0.0/30."""
    port = free_port()
    nginx, openssl = require("nginx", "nginx"), require("openssl", "openssl")
    subprocess.run([openssl, *_CERTIFICATE.split()], cwd=folder, check=True, capture_output=True)
    text = (shipped("deploy") / "nginx" / "console.conf").read_text()
    for theirs, ours in (
        ("listen 443", f"listen 127.0.0.1:{port}"),
        (":9783", f":{console_port}"),
        ("/etc/ssl/spam.example.com", str(folder)),
        ("192.0.2.0/24", "127.0.0.0/30"),
    ):
        text = text.replace(theirs, ours)
    (folder / "console.conf").write_text(text)
    (folder / "nginx.conf").write_text(_MAIN)
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as process:
        try:
            wait_until(lambda: process.poll() or is_listening(port), "nginx")
            assert process.poll() is None, (folder / "error.log").read_text()
            yield f"https://127.0.0.1:{port}"
        finally:
            process.terminate()
