"""An HTTP proxy that behaves like nginx with a bare `proxy_pass`: it rewrites Host and no more."""

import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle


@contextmanager
def reverse_proxy(port, upstream_port, path, *, strips, tls=None, many_hosts=True):
    """Serves the upstream's port at `path`, and nothing else. `tls` is an SSLContext."""
    # As with several producers, each request has another Host.
    names = ("127.0.0.1", "localhost", "pod-3") if many_hosts else ("127.0.0.1",)
    hosts = cycle(f"{name}:{upstream_port}" for name in names)

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            if not f"{self.path}/".startswith(f"{path}/"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            target = (self.path.removeprefix(path) or "/") if strips else self.path
            del self.headers["Host"]
            with closing(HTTPConnection("127.0.0.1", upstream_port, timeout=40)) as upstream:
                upstream.request(self.command, target, body, {**self.headers, "Host": next(hosts)})
                reply = upstream.getresponse()
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                return self.wfile.write(reply.read())

        do_GET = do_POST = forward

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(
                server.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
