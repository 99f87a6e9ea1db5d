"""The check must pass what may grow, and name each break. Each case edits a small library and builds it again."""

import subprocess
import tempfile
import unittest
from pathlib import Path

from compare import faults
from describe import describe

FILES = {
    "include/toy.h": """
        #define WALSIFT_LIMIT 18
        enum { WALSIFT_FIRST = 1, WALSIFT_SECOND = 2 };
        typedef struct toy toy;
        typedef struct point { int x; int y; } point;
        typedef struct options { unsigned struct_size; int reserved; const point *at; long count; int last; } options;
        int toy_run(toy *, const options *);
        int toy_stop(void);
    """,
    "private/toy.h": "struct toy { int secret; };",
    "toy.c": """
        #include "include/toy.h"
        #include "private/toy.h"
        int toy_run(toy *t, const options *o) { return t && o; }
        int toy_stop(void) { return 0; }
        int toy_later(void) { return 0; }
    """,
    "toy.map": "TOY_1.0 { global: toy_run; toy_stop; local: *; };",
    "flags": "-Wl,-soname,libtoy.so.1",
    "fixture": "stored bytes",
}
GROW = {"int last;": "int last; long more;"}

ALLOWED: dict[str, dict[str, str]] = {
    "nothing": {},
    "a function in a new node": {"*; };": "*; }; TOY_1.1 { global: toy_later; } TOY_1.0;"},
    "a field at the end": GROW,
    "a field of a new type": {"int last;": "int last; struct extra { long n; } *more;"},
    "a use for a reserved field": {"int reserved;": "int retries;"},
    "an enumerator": {"SECOND = 2": "SECOND = 2, WALSIFT_THIRD = 3"},
    "a name for an enum": {"enum {": "enum toy_kind {"},
    "a typedef for an enum": {"enum {": "typedef enum toy_kind {", "= 2 };": "= 2 } toy_kind;"},
    "a private change": {"int secret;": "double other; long secret;"},
}

# The edits, and what the complaint must name.
BREAKS = {
    "a removed function": ({" toy_stop;": ""}, "toy_stop"),
    "a function in a released node": ({"toy_stop;": "toy_stop; toy_later;"}, "toy_later"),
    "a moved function": ({" toy_stop;": "", "*; };": "*; }; TOY_1.1 { global: toy_stop; } TOY_1.0;"}, "toy_stop"),
    "another parameter": ({"toy_stop(void)": "toy_stop(int now)"}, "toy_stop"),
    "another handle": ({"(toy *": "(point *"}, "toy_run"),
    "a retyped field": ({"long count;": "double count;"}, "count"),
    "a renamed field": ({"long count;": "long total;"}, "count"),
    "swapped fields": ({"int x; int y;": "int y; int x;"}, "point"),
    "a field in the middle": ({"long count;": "long early; long count;"}, "options"),
    "a field in the padding": ({"int last;": "int last; int hidden;"}, "hidden"),
    "a retyped field beside growth": ({"long count;": "double count;", **GROW}, "count"),
    "a frozen struct that grows": ({"int y;": "int y; int z;"}, "point"),
    "the same behind one that may": ({"int y;": "int y; int z;", **GROW}, "point"),
    "an enumerator's value": ({"SECOND = 2": "SECOND = 3"}, "WALSIFT_SECOND"),
    "the same in an enum that gets a name": ({"enum {": "enum kind {", "SECOND = 2": "SECOND = 3"}, "WALSIFT_SECOND"),
    "a removed enumerator": ({", WALSIFT_SECOND = 2": ""}, "WALSIFT_SECOND"),
    "a macro's value": ({"LIMIT 18": "LIMIT 19"}, "WALSIFT_LIMIT"),
    "the soname": ({"libtoy.so.1": "libtoy.so.2"}, "SONAME"),
    "a rewritten fixture": ({"stored bytes": "other bytes"}, "fixture"),
}


class CompareTest(unittest.TestCase):
    def build(self, edits: dict[str, str]) -> Path:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for old in edits:
            self.assertTrue(any(old in text for text in FILES.values()), old)
        for name, text in FILES.items():
            for old, new in edits.items():
                text = text.replace(old, new)
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text + "\n")
        command = "gcc -g -shared -fPIC -Wl,--version-script=toy.map @flags toy.c -o libtoy.so"
        subprocess.run(command.split(), cwd=folder, check=True)
        describe(folder / "description", folder / "include", [folder / "libtoy.so"], [folder / "fixture"])
        return folder / "description"

    def test_passes_growth(self) -> None:
        baseline = self.build({})
        for name, edits in ALLOWED.items():
            with self.subTest(name):
                self.assertEqual(list(faults(baseline, self.build(edits))), [])

    def test_names_each_break(self) -> None:
        baseline = self.build({})
        for name, (edits, culprit) in BREAKS.items():
            with self.subTest(name):
                self.assertIn(culprit, "\n".join(faults(baseline, self.build(edits))))

    def test_refuses_a_struct_that_it_cannot_see(self) -> None:
        with self.assertRaisesRegex(SystemExit, "lost"):
            self.build({"typedef struct toy toy;": "typedef struct toy toy; struct lost { int n; };"})


if __name__ == "__main__":
    unittest.main()
