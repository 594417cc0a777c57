"""A stand-in for the Hub on loopback, with one account. It keeps every file as a plain git blob, without Xet or LFS."""

import base64
import hashlib
import json
import os
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

ACCOUNT, TOKEN = "me", "hf_dummy"
FIRST_COMMIT = "0" * 40


@dataclass
class Repository:
    private: bool
    commits: dict[str, dict[str, bytes]] = field(default_factory=lambda: {FIRST_COMMIT: {}})
    branches: dict[str, str] = field(default_factory=lambda: {"main": FIRST_COMMIT})

    def files(self, branch="main"):
        return self.commits[self.branches[branch]]


class Hub(ThreadingHTTPServer):
    """Commits fail in a repository named `broken`, and lose their connection in one named `dropped`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories: dict[str, Repository] = {}
        self.requests: list[str] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def environment(self, home):
        """For a child process that knows no other Hub, cache or token."""
        others = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
        return others | {"HF_ENDPOINT": self.url, "HF_HOME": str(home), "HF_TOKEN": TOKEN, "no_proxy": "127.0.0.1"}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(content)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def route(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.requests.append(f"{self.command} {path}")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        has_token = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if self.command == "POST" and not has_token:
            return self.reply(401, {"error": "Invalid username or password."})
        if path == "/api/validate-yaml":
            return self.reply(200, {})
        if path == "/api/repos/create":
            return self.create(json.loads(body))
        parts = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+)/?(.*))?", path)
        repo_id, action, revision, name = (unquote(part) for part in parts.groups("")) if parts else [""] * 4
        repository = hub.repositories.get(repo_id)
        if not repository or (repository.private and not has_token):
            return self.reply(404, {"error": "Repository not found"}, X_Error_Code="RepoNotFound")
        if action == "branch":
            if revision.startswith("refs/"):
                return self.reply(400, {"error": "Invalid branch name"})
            status = 409 if revision in repository.branches else 200
            repository.branches.setdefault(revision, repository.branches["main"])
            return self.reply(status, {})
        sha = repository.branches.get(revision or "main", revision)
        if sha not in repository.commits:
            return self.reply(404, {"error": "Revision not found"}, X_Error_Code="RevisionNotFound")
        files = repository.commits[sha]
        if action == "commit":
            return self.commit(repo_id, revision, body)
        if action == "preupload":
            plain = {"uploadMode": "regular", "shouldIgnore": False}
            return self.reply(200, {"files": [file | plain for file in json.loads(body)["files"]]})
        if name and name not in files:
            return self.reply(404, {"error": "Entry not found"}, X_Error_Code="EntryNotFound", X_Repo_Commit=sha)
        if action == "resolve":
            return self.reply(200, files[name], ETag=f'"{_hash(files[name])}"', X_Repo_Commit=sha)
        if action == "tree":
            tree = [{"type": "file", "path": n, "size": len(data), "oid": _hash(data)} for n, data in files.items()]
            return self.reply(200, tree)
        siblings = [{"rfilename": name} for name in files]
        return self.reply(200, {"id": repo_id, "sha": sha, "private": repository.private, "siblings": siblings})

    do_GET = do_HEAD = do_POST = route

    def create(self, asked):
        repo_id, repositories = f"{asked['organization'] or ACCOUNT}/{asked['name']}", self.server.repositories
        status = 409 if repo_id in repositories else 200
        repositories.setdefault(repo_id, Repository(private=asked.get("visibility") == "private"))
        self.reply(status, {"url": f"{self.server.url}/{repo_id}"})

    def commit(self, repo_id, branch, body):
        if repo_id.endswith("/dropped"):
            return None
        if repo_id.endswith("/broken"):
            return self.reply(500, {"error": "Storage is\nunavailable"})
        repository, sha = self.server.repositories[repo_id], _hash(self.path.encode() + body)
        added = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
        repository.commits[sha] = repository.files(branch) | {f["path"]: base64.b64decode(f["content"]) for f in added}
        answer = {"commitUrl": f"{self.server.url}/{repo_id}/commit/{sha}", "commitOid": sha}
        if "create_pr=1" in self.path:
            number = 1 + sum(name.startswith("refs/pr/") for name in repository.branches)
            branch, answer["pullRequestUrl"] = f"refs/pr/{number}", f"{self.server.url}/{repo_id}/discussions/{number}"
        repository.branches[branch] = sha
        return self.reply(200, answer)


def _hash(content):
    return hashlib.sha1(content).hexdigest()
