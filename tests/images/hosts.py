"""Stand-ins for the pull requests of GitHub and GitLab, after their REST references."""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "may-write-pull-requests"


class Host(ThreadingHTTPServer):
    """For the repository acme/deploy, which is `repo`. A pull's state is open, closed or merged."""

    def __init__(self, provider, repo):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider, self.repo, self.url = provider, repo, f"http://127.0.0.1:{self.server_port}"
        self.pulls, self.writes, self.rights, self.is_down = [], 0, None, False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, head, base, title, body, is_fork=False):
        pull = {"head": head, "base": base, "title": title, "body": body, "is_fork": is_fork}
        self.pulls.append(pull | {"number": len(self.pulls) + 1, "state": "open", "sha": None})
        return self.pulls[-1]

    def answer(self, method, path, query, headers, body):
        is_github = self.provider == "github"
        if self.is_down:
            return 503, {}
        if path == "/api/v3/app/installations/42/access_tokens":
            self.rights = body["permissions"]
            return 201, {"token": TOKEN}
        home = "/api/v3/repos/acme/deploy" if is_github else "/api/v4/projects/acme%2Fdeploy"
        if not path.startswith(home):
            return 404, {"message": "Not Found"}
        if (
            (headers["Authorization"] != f"Bearer {TOKEN}")
            if is_github
            else (headers["PRIVATE-TOKEN"] != TOKEN)
        ):
            return 401, {"message": f"Bad credentials. Request ID {secrets.token_hex()}"}
        head, base, text = (
            ("head", "base", "body") if is_github else ("source_branch", "target_branch", "description")
        )
        listing = f"{home}/{'pulls' if is_github else 'merge_requests'}"
        self.writes += method != "GET"
        if (method, path) == ("GET", home):
            return 200, {"id": 1}
        if (method, path) == ("GET", listing):
            found = [
                each
                for each in reversed(self.pulls)
                if (query[head], query[base]) == ("acme:" * is_github + each["head"], each["base"])
                and (query.get("state") == "all" or each["state"] == "open")
                and not (is_github and each["is_fork"])
            ]
            size, page = int(query["per_page"]), int(query["page"])
            return 200, [self._shown(each) for each in found[size * (page - 1) :][:size]]
        if (method, path) == ("POST", listing):
            self.repo.git("rev-parse", "--verify", body[head])
            if any(
                (it["head"], it["state"], it["is_fork"]) == (body[head], "open", False) for it in self.pulls
            ):
                return 422 if is_github else 409, {"message": "One exists already"}
            return 201, self._shown(self.add(body[head], body[base], body["title"], body[text]))
        if method != ("PATCH" if is_github else "PUT"):
            return 405, {}
        pull = self.pulls[int(path.removeprefix(f"{listing}/")) - 1]
        pull |= {"title": body["title"], "body": body[text]}
        if body.get("state") == "closed" if is_github else body.get("state_event") == "close":
            pull["state"] = "closed"
        return 200, self._shown(pull)

    def _shown(self, pull):
        url, source = f"{self.url}/pull/{pull['number']}", 2 if pull["is_fork"] else 1
        if self.provider == "github":
            return {
                "number": pull["number"],
                "state": "open" if pull["state"] == "open" else "closed",
                "merged_at": "2026-01-01T00:00:00Z" if pull["state"] == "merged" else None,
                "title": pull["title"],
                "body": pull["body"],
                "html_url": url,
                "head": {"ref": pull["head"], "sha": pull["sha"], "repo": {"id": source}},
                "base": {"ref": pull["base"], "repo": {"id": 1}},
            }
        return {
            "iid": pull["number"],
            "state": pull["state"].replace("open", "opened"),
            "title": pull["title"],
            "description": pull["body"],
            "web_url": url,
            "sha": pull["sha"],
            "source_branch": pull["head"],
            "source_project_id": source,
            "target_project_id": 1,
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query))
        status, answer = self.server.answer(
            self.command, url.path, query, self.headers, json.loads(body or "{}")
        )
        self.send_response(status)
        self.send_header("Content-Length", len(content := json.dumps(answer).encode()))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_GET

    def log_message(self, *_):
        pass
