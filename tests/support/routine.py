"""Quick whole runs, whose one check has the value that a file holds."""

import json
from pathlib import Path

from harness.configuration import builtin, toml_file
from tests.support.served_bench import write_toml

# What would act, if it were taken as HTML, XML, CSS, a template, a shell's command or a place holder.
HOSTILE = "<script>alert(1)</script></style>]]>&amp; \"'; $(touch x) `id` {{ 7*7 }} {job} %PATH% $x$ ü"

STEPS = """
import json, pathlib

def measure(rig):
    for name, value in json.loads(pathlib.Path(__file__).with_name("values.json").read_text()).items():
        if value == "stop":
            raise KeyboardInterrupt
        rig.check(name, value, at_least=1, unit="A")
"""


def bench_file(name="bench.toml", like="simulation", **tables):
    table = toml_file.read_table(builtin.find("benches", like))
    for key, more in tables.items():
        table[key] = table.get(key, {}) | more if isinstance(more, dict) else more
    return write_toml(Path(name), table)


def own_sequence(values, name="own.toml", **keys):
    """In the current folder."""
    Path("steps.py").write_text(STEPS, encoding="utf-8")
    Path("values.json").write_text(json.dumps(values), encoding="utf-8")
    return write_toml(Path(name), {"steps": [{"kind": "python", "function": "steps.py:measure", **keys}]})


def run_with(cli, out, values, *options, bench="simulation"):
    return cli("run", own_sequence(values), "--bench", bench, "--out", out, *options)


def read(*parts):
    return Path(*parts).read_text(encoding="utf-8")
