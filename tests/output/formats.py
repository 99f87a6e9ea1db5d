"""Usage: formats.py debezium|wal2json-1 < INPUT

Reads another's format as its consumers do, and prints the changes as our own lines. Each of Debezium's keys and
values must fit its schema block, by which decimals are turned back into text.
"""

import base64
import json
import sys
from collections.abc import Iterator
from decimal import Decimal, getcontext
from typing import Any

Json = dict[str, Any]
INTEGER_BITS = {"int16": 16, "int32": 32, "int64": 64}
SCHEMA_KEYS = "type fields items keys values optional name version doc parameters default field".split()


def require(condition: bool, schema: Json, value: Any) -> None:
    if not condition:
        sys.exit(f"{json.dumps(value)[:300]} does not fit {json.dumps(schema)[:600]}")


def decimal_text(unscaled: bytes, scale: int) -> str:
    number = int.from_bytes(unscaled, "big", signed=True)
    shortest = (number if number >= 0 else ~number).bit_length() // 8 + 1
    require(len(unscaled) == shortest, {"bytes": shortest}, unscaled.hex())
    return format(Decimal(number).scaleb(-scale), "f")


def read_container(schema: Json, value: Any) -> Any:
    if schema["type"] == "struct":
        require(isinstance(value, dict) and list(value) == [each["field"] for each in schema["fields"]], schema, value)
        fields = {each["field"]: read(each, value[each["field"]]) for each in schema["fields"]}
        is_decimal = schema["name"] == "io.debezium.data.VariableScaleDecimal"
        return decimal_text(base64.b64decode(fields["value"]), fields["scale"]) if is_decimal else fields
    if schema["type"] == "array":
        require(isinstance(value, list), schema, value)
        return [read(schema["items"], item) for item in value]
    is_object = schema["keys"]["type"] == "string"
    require(isinstance(value, dict if is_object else list), schema, value)
    pairs = value.items() if is_object else value
    return {read(schema["keys"], key): read(schema["values"], item) for key, item in pairs}


def read(schema: Json, value: Any) -> Any:
    kind = schema["type"]
    require(list(schema) == [key for key in SCHEMA_KEYS if key in schema], schema, "the order of its keys")
    if "default" in schema:
        read({key: item for key, item in schema.items() if key != "default"}, schema["default"])
    if value is None:
        require(schema["optional"], schema, value)
    elif kind in ("struct", "array", "map"):
        return read_container(schema, value)
    elif kind in INTEGER_BITS:
        require(type(value) is int and value >> INTEGER_BITS[kind] - 1 in (0, -1), schema, value)
    elif kind == "bytes":
        raw = base64.b64decode(value, validate=True)
        if schema.get("name") == "org.apache.kafka.connect.data.Decimal":
            return decimal_text(raw, int(schema["parameters"]["scale"]))
    else:
        require(type(value) is {"string": str, "boolean": bool, "float": float, "double": float}[kind], schema, value)
        if schema.get("name") == "io.debezium.data.Enum":  # The filler of an old row is no label.
            require(value in ["", *schema["parameters"]["allowed"].split(",")], schema, value)
    return value


def payload(text: str) -> Any:
    if not text:
        return None
    wrapped = json.loads(text, parse_constant=int)
    return read(wrapped["schema"], wrapped["payload"]) if list(wrapped) == ["schema", "payload"] else wrapped


def line(action: str, names: Json, new: Json | None, old: Json | None) -> Json:
    rows = {"columns": new, "identity": old}
    return {"action": action, "schema": names["schema"], "table": names["table"]} | {
        key: [{"name": name, "value": value} for name, value in row.items()] for key, row in rows.items() if row
    }


def from_debezium(text: str) -> Iterator[Json]:
    deleted = None
    for record in text.split("\n")[:-1]:
        key, value = map(payload, record.split("\t"))
        require((value is None) == (deleted is not None) and deleted in (None, key), {"tombstone of": deleted}, record)
        deleted = key if value and value.get("op") == "d" else None
        if value and value.get("op", "m") != "m":
            action = {"c": "I", "r": "I"}.get(value["op"], value["op"].upper())
            yield line(action, value["source"], value["after"], value["before"] or key)


def from_wal2json(text: str) -> Iterator[Json]:
    for transaction in text.split("\n")[:-1]:
        for change in json.loads(transaction, parse_constant=int)["change"]:
            if change["kind"] not in ("message", "schema"):
                old = change.get("oldkeys", {})
                new = dict(zip(change.get("columnnames", []), change.get("columnvalues", []), strict=True))
                key = dict(zip(old.get("keynames", []), old.get("keyvalues", []), strict=True))
                yield line(change["kind"][0].upper(), change, new, key)


def main() -> None:
    getcontext().prec = 1000
    text = sys.stdin.buffer.read().decode()
    require(text.endswith("\n") or not text, {"ends with": "a newline"}, text[-100:])
    for each in from_debezium(text) if sys.argv[1] == "debezium" else from_wal2json(text):
        print(json.dumps(each))


if __name__ == "__main__":
    main()
