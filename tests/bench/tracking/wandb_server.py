"""A mock of W&B's service on the loopback interface, sufficient for the real client's uploads."""

import json
import re
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockWandbServer(ThreadingHTTPServer):
    """Stores what it receives. If `status_code` is not 200, it rejects every request.

    `path_errors` maps a regular expression to an iterator of status codes for the matching paths.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status_code, self.request_count = 200, 0
        self.runs, self.views, self.files = {}, {}, {}
        self.history, self.path_errors = defaultdict(list), {}

    def handle_error(self, *_):
        """Print nothing, since tests kill clients during requests."""

    def get_status_code(self, path):
        matches = (codes for pattern, codes in self.path_errors.items() if re.search(pattern, path))
        return next(next(matches, iter(())), self.status_code)

    def execute_graphql(self, query, variables):
        operation = re.search(r"(?:query|mutation)\s+(\w+)", query)[1]
        project = {"name": "gnn-bench", "entity": {"name": "lab"}}
        match operation:
            case "UpsertBucket":
                run = self.runs.setdefault(name := variables["name"] or variables["id"], {})
                run |= {key: value for key, value in variables.items() if value is not None}
                bucket = {"id": name, "name": name, "project": project, "historyLineCount": 0}
                return {"upsertBucket": {"bucket": bucket}}
            case "CreateRunFiles":
                uploads = [
                    {"name": name, "uploadUrl": f"{self.url}/files/{variables['run']}/{name}"}
                    for name in variables["files"]
                ]
                return {"createRunFiles": {"runID": "", "uploadHeaders": [], "files": uploads}}
            case "CreateArtifact":
                return {"createArtifact": {"artifact": {"id": "artifact", "state": "COMMITTED"}}}
            case "UpsertView2":
                name = variables.get("id") or variables["name"]
                self.views[name] = view = variables | {"id": name}
                return {"upsertView": {"view": view}}
            case "View":
                view = self.views.get(variables["viewName"])
                return {"project": {"allViews": {"edges": [{"node": view}] if view else []}}}
        viewer = {"id": "1", "entity": "lab", "username": "lab", "teams": {"edges": []}}
        return {"viewer": viewer, "serverInfo": {"features": []}}


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.request_count += 1
        status_code = server.get_status_code(self.path)
        response = self._process_request(body) if status_code == 200 else {}
        content = json.dumps(response).encode()
        self.send_response(status_code)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST

    def log_message(self, *_):
        pass

    def _process_request(self, body):
        server = self.server
        if self.command == "PUT":
            server.files[self.path] = body
        elif self.path == "/graphql":
            request = json.loads(body)
            return {"data": server.execute_graphql(request["query"], request.get("variables"))}
        elif self.path.endswith("/file_stream"):
            chunk = json.loads(body).get("files", {}).get("wandb-history.jsonl", {})
            server.history[self.path.split("/")[-2]] += map(json.loads, chunk.get("content", []))
        return {}
