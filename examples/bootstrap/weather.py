"""A weather service on this machine."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

requests = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        requests.append(self.path)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"city": self.path.strip("/"), "fahrenheit": 19}).encode())

    def log_message(self, *details):
        pass


def serve():
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.1:{server.server_port}"
