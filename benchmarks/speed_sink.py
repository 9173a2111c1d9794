"""A next hop with a process for each connection: speed_sink.py PORT throws mail away.

Postfix's smtp-sink is one process, and keeps every other client waiting while it reads a huge
message. That wait would be taken for the filter's.
"""

import sys
from socketserver import ForkingTCPServer, StreamRequestHandler

END = b"\r\n.\r\n"


class Session(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.wfile.write(b"220 sink\r\n")
        for command in self.rfile:
            if command.startswith(b"DATA"):
                self.wfile.write(b"354 Go on\r\n")
                tail = b"\r\n"
                while not tail.endswith(END) and (data := self.rfile.read1(1 << 20)):
                    tail = tail[-len(END) :] + data[-len(END) :]
            is_hello = command.startswith(b"EHLO")
            self.wfile.write(b"250-sink\r\n250 PIPELINING\r\n" if is_hello else b"250 Ok\r\n")


class Server(ForkingTCPServer):
    allow_reuse_address = True

    def handle_error(self, *_: object) -> None:
        """The filter hangs up without waiting for the answer to QUIT."""


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), Session).serve_forever()
