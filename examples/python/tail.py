#!/usr/bin/env python3
"""Usage: tail.py CONNINFO SLOT PUBLICATION SPEC

Prints the changes that SPEC selects as JSON lines, until Ctrl-C. It needs the installed libraries, and no compiler.
"""

import os
import sys
from contextlib import ExitStack
from ctypes import CDLL, POINTER, Structure, byref, pointer, sizeof, string_at
from ctypes import c_char, c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p

# The core's functions are found through this library too.
walsift = CDLL("libwalsift-pq.so.1")

OK = 0
CLIENT_CREATE_SLOT = 1
EVENT_NOTICE = 23


class Error(Structure):
    _fields_ = [("offset", c_uint64), ("status", c_int32), ("sqlstate", c_char * 6), ("message", c_char * 494)]


class Bytes(Structure):
    _fields_ = [("data", c_void_p), ("size", c_size_t)]


# A struct that starts with its size can stop after the last field that we use.
class ClientOptions(Structure):
    _fields_ = [
        ("struct_size", c_uint32),
        ("flags", c_uint32),
        ("allocator", c_void_p),
        ("conninfo", c_char_p),
        ("slot", c_char_p),
        ("publications", POINTER(c_char_p)),
        ("publication_count", c_uint32),
    ]


class Event(Structure):
    _fields_ = [
        ("struct_size", c_uint32),
        ("xid", c_uint32),
        ("kind", c_uint32),
        ("flags", c_uint32),
        ("relation", c_void_p),
        ("old_values", c_void_p),
        ("new_values", c_void_p),
        ("sequence", c_uint64),
        ("lsn", c_uint64),
        ("wal_end", c_uint64),
        ("send_time", c_int64),
        ("position", c_uint64),
        ("commit_lsn", c_uint64),
        ("end_lsn", c_uint64),
        ("commit_time", c_int64),
        ("subxid", c_uint32),
        ("relation_count", c_uint32),
        ("relations", c_void_p),
        ("previous_relation", c_void_p),
        ("changes", c_uint32),
        ("type_oid", c_uint32),
        ("schema", c_char_p),
        ("name", c_char_p),
        ("content", Bytes),
    ]


class WalsiftError(Exception):
    pass


def call(name: str, *arguments: object) -> int:
    """Each function that can fail takes an error last, and returns a status."""
    error = Error()
    status: int = getattr(walsift, name)(*arguments, byref(error))
    if status < 0:
        raise WalsiftError(error.message.decode(errors="replace"))
    return status


def follow(conninfo: bytes, slot: bytes, publication: bytes, spec_text: bytes) -> None:
    options = ClientOptions(sizeof(ClientOptions), CLIENT_CREATE_SLOT, conninfo=conninfo, slot=slot)
    options.publications = pointer(c_char_p(publication))
    options.publication_count = 1
    spec, client, json = c_void_p(), c_void_p(), c_void_p()
    event, lines = POINTER(Event)(), Bytes()

    with ExitStack() as cleanup:
        call("walsift_spec_new", spec_text, None, byref(spec))
        cleanup.callback(walsift.walsift_spec_release, spec)
        call("walsift_json_new", None, byref(json))
        cleanup.callback(walsift.walsift_json_free, json)
        call("walsift_client_new", byref(options), byref(client))
        cleanup.callback(walsift.walsift_client_free, client)
        call("walsift_client_add_spec", client, spec)

        while True:
            # Python sees a signal only between calls, so the wait is short.
            if call("walsift_client_wait", client, c_int32(200), byref(event)) != OK:
                continue
            if event.contents.kind == EVENT_NOTICE:
                notice = event.contents.content
                print("tail.py:", string_at(notice.data, notice.size).decode(errors="replace"), file=sys.stderr)
            call("walsift_json_write", json, event, byref(lines))
            sys.stdout.buffer.write(string_at(lines.data, lines.size))
            if event.contents.position:
                sys.stdout.buffer.flush()
                call("walsift_client_ack", client, c_uint64(event.contents.position))


if __name__ == "__main__":
    if len(sys.argv) != 5:
        print(__doc__, end="", file=sys.stderr)
        sys.exit(2)
    try:
        follow(*map(os.fsencode, sys.argv[1:]))
    except KeyboardInterrupt:
        pass
    except WalsiftError as failure:
        sys.exit(f"tail.py: {failure}")
