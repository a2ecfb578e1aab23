"""APScheduler with 1,000 jobs, each of which runs `date`.

The arguments are the first job's time and the gap between jobs, in seconds. `date` prints when it
started, straight to this program's output.
"""

import subprocess
import sys
from datetime import UTC, datetime

from apscheduler.schedulers.blocking import BlockingScheduler  # type: ignore[import-untyped]

JOBS = 1000


def main() -> None:
    first, gap = map(float, sys.argv[1:])
    scheduler = BlockingScheduler(timezone=UTC)
    for number in range(JOBS):
        due = datetime.fromtimestamp(first + number * gap, UTC)
        scheduler.add_job(subprocess.run, "date", [["date", "+%s%N"]], run_date=due)
    scheduler.start()


if __name__ == "__main__":
    main()
