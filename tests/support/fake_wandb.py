"""A server on loopback that speaks as much of wandb's API as a run, `wandb sync` and `wandb agent` use."""

import gzip
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "0" * 40


class FakeWandb(ThreadingHTTPServer):
    """Keeps each run's history by line number, as wandb does, so a wrong offset overwrites rows."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.runs, self.trials = [], {}, []
        self.files = defaultdict(lambda: defaultdict(dict))
        self.sweep_config = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def history(self, run_id):
        lines = self.files[run_id]["wandb-history.jsonl"]
        rows = [json.loads(lines[number]) for number in sorted(lines)]
        return [{key: value for key, value in row.items() if key[0] != "_"} for row in rows]

    def answer(self, query, variables):
        project = {"name": variables.get("project") or "sweeps", "entity": {"name": "team"}}
        if "upsertBucket" in query:
            name = variables.get("name") or variables["id"]
            self.runs.setdefault(name, {}).update({k: v for k, v in variables.items() if v is not None})
            return {"upsertBucket": {"bucket": {"id": name, "name": name, "project": project}}}
        if "RunResumeStatus" in query:
            return {"model": {**project, "id": "1", "bucket": self._resume_status(variables["name"])}}
        if "createAgent" in query:
            return {"createAgent": {"agent": {"id": "agent"}}}
        if "agentHeartbeat" in query:
            idle = not json.loads(variables.get("runState") or "{}")
            commands = [self.trials.pop(0)] if self.trials and idle else []
            return {"agentHeartbeat": {"agent": {"id": "agent"}, "commands": json.dumps(commands)}}
        if "sweep(" in query:
            sweep = {"id": "1", "name": "s", "state": "RUNNING", "config": json.dumps(self.sweep_config)}
            return {"project": {"sweep": sweep | {"runs": {"edges": []}}}}
        if "createRunFiles" in query:
            files = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in variables["files"]]
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
        if "viewer" in query:
            return {"viewer": {"id": "1", "entity": "team", "username": "team", "teams": {"edges": []}}}
        return {}

    def _resume_status(self, name):
        if name not in self.runs:
            return None
        history, summary = (self.files[name][f] for f in ("wandb-history.jsonl", "wandb-summary.json"))
        return {
            "id": name,
            "name": name,
            "config": "{}",
            "wandbConfig": '{"t": 1}',
            "summaryMetrics": summary[max(summary)] if summary else "{}",
            "historyLineCount": len(history),
            "historyTail": json.dumps([history[max(history)]] if history else []),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
        }


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        self.server.requests.append((self.path, body))
        reply = {}
        if self.path == "/graphql":
            request = json.loads(body)
            reply = {"data": self.server.answer(request["query"], request.get("variables") or {})}
        elif stream := re.search(r"([^/]+)/file_stream", self.path):
            for name, part in json.loads(body).get("files", {}).items():
                self.server.files[stream[1]][name].update(enumerate(part["content"], part["offset"]))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(json.dumps(reply).encode())

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def log_message(self, *_):
        pass
