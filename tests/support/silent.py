"""A host that accepts connections and never answers."""

import socket
from contextlib import suppress


class SilentHost:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self._listener.setblocking(False)
        self._accepted = []
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def waiting(self):
        """How many clients are connected now."""
        with suppress(BlockingIOError):
            while True:
                self._accepted.append(self._listener.accept()[0])
        return sum(map(_is_open, self._accepted))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in (self._listener, *self._accepted):
            each.close()


def _is_open(connection):
    try:
        while connection.recv(65536, socket.MSG_DONTWAIT):
            pass
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
