"""Usage: replay.py FILE [--strict | --from-broker]

Applies JSON lines as a consumer would, and prints each row as "schema.table name=value,...". Rows are found by
"id". With --strict, an insert of a present row or a change to an absent one is an error. With --from-broker,
a change of schema may come twice.
"""

import json
import sys
from collections import defaultdict
from typing import Any

Line = dict[str, Any]
Row = dict[str, Any]
Tables = dict[str, dict[Any, Row]]


def values(line: Line, key: str) -> Row:
    return {column["name"]: column["value"] for column in line.get(key, [])}


def check_old_definition(line: Line, before: Line) -> None:
    columns = [
        {key: value for key, value in column.items() if key != "existing_value"} for column in before.get("columns", [])
    ]
    names = [line.get(f"old_{key}", line[key]) == before.get(key, line[key]) for key in ("schema", "table")]
    if line.get("old_columns", []) != columns or not all(names):
        sys.exit(f"the old definition is not the last that came, at {json.dumps(line)[:300]}")


def change_schema(tables: Tables, name: str, line: Line, before: Line) -> None:
    if not before:
        return
    tables[name] = tables.pop(f"{before['schema']}.{before['table']}", {})
    old_names = {column["number"]: column["name"] for column in before["columns"]}
    for key, row in tables[name].items():
        tables[name][key] = {
            column["name"]: row.get(old_names[column["number"]])
            if column["number"] in old_names
            else column.get("existing_value")
            for column in line["columns"]
            if column["number"] not in old_names or old_names[column["number"]] in row
        }


def change_row(rows: dict[Any, Row], line: Line, strict: bool) -> None:
    new = values(line, "columns")
    old_key = values(line, "identity").get("id", new.get("id"))
    was_there = old_key in rows
    if strict and (was_there == (line["action"] == "I") or line.get("uncertain") or line.get("update_only")):
        sys.exit(f"the row is {'present' if was_there else 'absent'} at {json.dumps(line)[:300]}")
    before = rows.pop(old_key, {})
    if line["action"] != "D":
        rows[new["id"]] = {name: before.get(name) for name in line.get("unchanged", [])} | new


def replay(lines: list[Line], strict: bool, from_broker: bool) -> Tables:
    tables: Tables = defaultdict(dict)
    definitions: dict[int, Line] = {}
    for line in lines:
        action, name = line["action"], f"{line.get('schema')}.{line.get('table')}"
        if action == "S" and "columns" in line:
            before = definitions.get(line["oid"], {})
            if not from_broker:
                check_old_definition(line, before)
            change_schema(tables, name, line, before)
            definitions[line["oid"]] = line
        elif action == "T":
            tables[name].clear()
        elif action in "IUD":
            change_row(tables[name], line, strict)
        elif action not in "BCS":
            sys.exit(f"a file that is written exactly once has no action {action}")
    return tables


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        tables = replay(
            [json.loads(text) for text in file], "--strict" in sys.argv[2:], "--from-broker" in sys.argv[2:]
        )
    for name, rows in sorted(tables.items()):
        for _, row in sorted(rows.items()):
            print(name, ",".join(f"{key}={'' if value is None else value}" for key, value in sorted(row.items())))


if __name__ == "__main__":
    main()
