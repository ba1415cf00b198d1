"""Reads an offline wandb run: a 7-byte header, then LevelDB log framing around protobuf records."""

import json
import struct
from pathlib import Path
from types import SimpleNamespace

BLOCK, HEADER = 32_768, 7
FULL, LAST = 1, 4


def records(path):
    from wandb.proto.wandb_internal_pb2 import Record

    data, position, payload = path.read_bytes(), HEADER, b""
    while position + HEADER <= len(data):
        if (left := BLOCK - position % BLOCK) < HEADER:
            position += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, position)
        payload += data[position + HEADER : position + HEADER + length]
        position += HEADER + length
        if kind in (FULL, LAST):
            yield Record.FromString(payload)
            payload = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def wandb_runs(folder):
    """Every offline run below `folder`, by folder and then by age."""
    runs = []
    for path in sorted(Path(folder).glob("**/offline-run-*/*.wandb")):
        found = list(records(path))
        run = next(record.run for record in found if record.HasField("run"))
        history = [values(record.history.item) for record in found if record.HasField("history")]
        exit_code = next(record.exit.exit_code for record in found if record.HasField("exit"))
        config, summary = values(run.config.update), {}
        for record in found:
            config |= values(record.config.update)
            summary |= values(record.summary.update)
        facts = {"id": run.run_id, "name": run.display_name, "group": run.run_group, "summary": summary}
        runs.append(SimpleNamespace(**facts, config=config, history=history, exit_code=exit_code))
    return runs
