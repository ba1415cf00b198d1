"""Describes the routes for one policy's spaces, as an OpenAPI document and as a page that loads nothing."""

import json
from html import escape
from typing import Any

from gymnasium import Space, spaces

from paceline.envs.nested_spaces import ArraySpace
from paceline.platform.serving.calls import MAX_SESSION_CHARACTERS, Contract
from paceline.platform.serving.limits import Limits


def describe_routes(contract: Contract, limits: Limits, has_token: bool) -> dict[str, Any]:
    observation, action = map(_schema, contract.spaces)
    call = {
        "observation": observation | {"description": "One observation. A mask may be given in info instead."},
        "session": {
            "type": "string",
            "maxLength": MAX_SESSION_CHARACTERS,
            "description": "A name that no other caller uses at the same time.",
        },
        "reward": {"type": ["number", "null"], "description": "The reward of the action before."},
        "terminated": {"type": "boolean", "description": "Whether the episode has come to its own end."},
        "truncated": {"type": "boolean", "description": "Whether it is cut short, as by a time limit."},
        "info": {"type": "object", "description": "An action_mask, and numbers to log."},
    }
    refusals = {
        "400": "The body is not JSON.",
        "401": "The token is missing or wrong.",
        "409": "Several callers share one session.",
        "410": "The training run has finished.",
        "413": f"The body has over {contract.max_body_bytes:,} bytes.",
        "422": "A part of the body is wrong, and detail names it.",
        "429": f"{limits.sessions:,} sessions are in an episode. One lapses after {limits.idle_seconds:g} s.",
        "503": "There is no policy yet, or the training run has been stopped.",
    }
    body = _object(call) | {"required": ["observation"], "additionalProperties": False}
    reply = _object({"action": {"anyOf": [action, {"type": "null"}]}})
    refusal = _json(_object({"detail": {"type": "string"}}))
    act = {
        "summary": "Returns an action for an observation, or null if the call ends its episode.",
        "requestBody": {"required": True, **_json(body)},
        "responses": {"200": {"description": "The action.", **_json(reply)}}
        | {status: {"description": text, **refusal} for status, text in refusals.items()},
    }
    found = {"200": {"description": "A JSON object."}}
    health = {
        "summary": "Says whether calls can be answered.",
        "responses": found | {"503": {"description": "Not yet."}},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Paceline's policy protocol", "version": "1"},
        "paths": {
            "/act": {"post": act},
            "/spaces": {"get": {"summary": "Returns the spaces, with their bounds.", "responses": found}},
            "/health": {"get": health},
        },
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}] if has_token else [],
    }


def render_page(document: dict[str, Any]) -> str:
    title = escape(document["info"]["title"])
    page = [
        f'<!doctype html><meta charset="utf-8"><title>{title}</title>',
        f'<body style="font-family: sans-serif; max-width: 60em; margin: auto"><h1>{title}</h1>',
        '<p>Programs can read this as <a href="openapi.json">OpenAPI</a>.</p>',
    ]
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            page.append(f"<h2>{method.upper()} {path}</h2><p>{escape(route['summary'])}</p>")
            page += _shown(route.get("requestBody", {}))
            for status, response in route["responses"].items():
                page.append(f"<p><b>{status}</b> {escape(response['description'])}</p>")
                page += _shown(response) if status == "200" else []
    return "\n".join(page)


def _shown(message: dict[str, Any]) -> list[str]:
    schemas = (content["schema"] for content in message.get("content", {}).values())
    return [f"<pre>{escape(json.dumps(schema, indent=2))}</pre>" for schema in schemas]


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


def _schema(space: Space) -> dict[str, Any]:
    """Returns the JSON Schema of a space's shapes and types. `/spaces` has the bounds."""
    if isinstance(space, spaces.Dict):
        return _object({str(key): _schema(part) for key, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return {"type": "array", "prefixItems": [_schema(part) for part in space]}
    if isinstance(space, spaces.Sequence):
        return {"type": "array", "items": _schema(space.feature_space)}
    if isinstance(space, spaces.Graph):
        links = spaces.MultiDiscrete([1, 1])
        rows = {"nodes": space.node_space, "edges": space.edge_space, "edge_links": links}
        return _object({key: _schema(spaces.Sequence(row)) for key, row in rows.items() if row is not None})
    if not isinstance(space, ArraySpace):
        return {}
    schema: dict[str, Any] = {"type": "number" if space.dtype.kind == "f" else "integer"}
    for length in map(int, reversed(space.shape or ())):
        schema = {"type": "array", "items": schema, "minItems": length, "maxItems": length}
    return schema
