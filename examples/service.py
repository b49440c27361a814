"""A small web service that runs many tasks at once, each with its caller's key and in a workspace of its own.

    python examples/service.py 8080
    curl localhost:8080 -H "Authorization: Bearer $KEY" -d '{"task": "Add these up.", "data": [1, 2, 3]}'

The model comes from FIBONA_MODEL, and FIBONA_BASE_URL if it has one.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Semaphore

from fibona import Agent, SetupError

MAX_BODY_BYTES = 1 << 20
ROOM = Semaphore(50)


class Tasks(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        # Without a key of the caller's, the agent would spend the server's own.
        if not (key := self.headers.get("Authorization", "").removeprefix("Bearer").strip()):
            return self.answer(401, {"error": "Send your key as `Authorization: Bearer KEY`."})
        try:
            if not 0 < (length := int(self.headers.get("Content-Length", 0))) <= MAX_BODY_BYTES:
                raise ValueError(f"Send a JSON body of at most {MAX_BODY_BYTES} bytes.")
            request = dict(json.loads(self.rfile.read(length)))
            # No journal and no network: nothing of one caller's is kept, or can reach another's.
            agent = Agent(api_key=key, journal=None, no_network=True, max_cost=0.5, max_time=300)
            with ROOM:
                done = agent.run(request.get("task", ""), inputs={"data": request.get("data")})
        except (ValueError, TypeError, SetupError) as error:
            return self.answer(400, {"error": str(error)})
        return self.answer(200, {"status": done.status, "result": done.result, "reason": done.reason})

    def answer(self, status: int, value: object) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    with Server(("127.0.0.1", int(sys.argv[1])), Tasks) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
