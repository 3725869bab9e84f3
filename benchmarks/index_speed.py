"""Whether the time to write an index grows linearly with the runs. The copies have no captures to read.

python -m benchmarks.index_speed
"""

import json
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness import run_sequence
from harness.comparison.index import write_index
from harness.storage.evidence.seals import sealed_result

COUNTS = 125, 250, 500, 1000
# Of the time for each run, at the largest count over the smallest.
MOST_RATIO = 1.5
NIGHTS_PER_FIRMWARE = 150


def copy_as_night(run, night, folder):
    manifest, result = (json.loads((run / name).read_bytes()) for name in ("run.json", "result.json"))
    del result["checksum"]
    firmware = f"1.{night // NIGHTS_PER_FIRMWARE}"
    result["record"]["firmware"] = firmware
    for each in (manifest, result):
        each["provenance"]["started"] = (datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=night)).isoformat()
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(manifest), encoding="utf-8")
    (folder / "result.json").write_text(json.dumps(sealed_result(result), indent=1), encoding="utf-8")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        run, runs, each_s = Path(scratch, "run"), Path(scratch, "runs"), {}
        run_sequence("aemo", bench="simulation", out=run)
        for count in COUNTS:
            for night in range(max(each_s, default=0), count):
                copy_as_night(run, night, runs / str(night))
            started_s = time.process_time()
            listed = write_index(runs)
            each_s[count] = (time.process_time() - started_s) / count
            assert [each.outcome for each in listed] == ["pass"] * count
            megabytes = (runs / "index.html").stat().st_size / 1e6
            print(
                f"{count} runs: {1000 * each_s[count]:.1f} ms of CPU each, and a page of {megabytes:.1f} MB"
            )
    ratio = each_s[COUNTS[-1]] / each_s[COUNTS[0]]
    print(f"For each run, at {COUNTS[-1]} over at {COUNTS[0]}: {ratio:.2f} (target: {MOST_RATIO} at most)")
    return ratio > MOST_RATIO


if __name__ == "__main__":
    sys.exit(main())
