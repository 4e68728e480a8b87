"""Jobs on a cluster, from submission to cancellation."""

import json
import pickle
import shlex
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from nipype_pronto.errors import ProntoError
from nipype_pronto.execution.jobs import POLL_SECONDS, Job
from nipype_pronto.execution.nipype_internals import logger
from nipype_pronto.execution.schedulers import SCHEDULERS
from nipype_pronto.io.folders import write_whole

# In a run's job folder for as long as the scheduler may hold jobs of that run.
SUBMITTED = "submitted.json"
# A job reports through a file, so the queue is listed only to find jobs that died.
LISTING_SECONDS = (1.0, 30.0)
OUTAGE_SECONDS = 600.0
CANCEL_SECONDS = 120.0
_START_JOB = (
    "import sys; sys.path[:] = sys.argv[2:];"
    " from nipype_pronto.execution.jobs import run_saved_job; run_saved_job(sys.argv[1])"
)


class Cluster:
    """Runs jobs through a scheduler. Their titles start with the name of `folder`, unique to the run.

    With `queues_ahead`, a job is submitted before the jobs that feed it have ended, and depends on them.
    """

    def __init__(self, kind: str, options: Mapping[str, Any], folder: Path, queues_ahead: bool) -> None:
        self.kind, self.folder, self.queues_ahead = kind, folder, queues_ahead
        self.scheduler = SCHEDULERS[kind](options)
        self.numbers: dict[Path, str] = {}
        self.missing_since: dict[Job, float] = {}
        self.listed: dict[str, str] = {}
        self.started = self.asked = self.answered = time.monotonic()

    def has_room(self, job: Job, running: list[Job]) -> bool:
        """Whether the queue holds fewer than `max_jobs` jobs of this run."""
        return len(running) < self.scheduler.options["max_jobs"]

    def start(self, job: Job) -> None:
        """Pickle the job, and submit a script that runs it with this Python."""
        saved = job.log.with_suffix(".pkl")
        saved.write_bytes(pickle.dumps(job))
        search_path = [str(Path(entry).absolute()) for entry in sys.path]
        commands = [
            ["cd", str(Path.cwd())],
            ["export", *(f"{name}={value}" for name, value in job.environment.items())],
            ["exec", sys.executable, "-c", _START_JOB, str(saved), *search_path],
        ]
        title = f"{self.folder.name}-{job.log.stem}"
        after = [self.numbers[outcome] for outcome in job.after if not outcome.exists()]
        try:
            if not self.numbers:
                self.scheduler.list_jobs(title)  # Leave no record for a scheduler that is not there.
                write_whole(
                    self.folder / SUBMITTED, json.dumps({"kind": self.kind, "folder": str(self.folder)})
                )
            number = self.scheduler.submit(job, title, "\n".join(map(shlex.join, commands)), after)
        except ProntoError as error:
            raise ProntoError(f"Node {job.name} could not be submitted to {self.kind}. {error}") from error
        logger.info("Submitted node %s as job %s. Log: %s", job.name, number, job.log)
        self.numbers[job.outcome] = number
        self.listed[number] = ""

    def wait(self, running: list[Job]) -> None:
        """Pause for a moment, and list the queue at intervals that grow with the length of the run."""
        time.sleep(POLL_SECONDS)
        now, (shortest, longest) = time.monotonic(), LISTING_SECONDS
        if now - self.asked < min(shortest + (now - self.started) / 10, longest):
            return
        self.asked = now
        try:
            self.listed, self.answered = self.scheduler.list_jobs(self.folder.name), now
        except ProntoError as error:
            logger.warning("%s", error)
            if now - self.answered > OUTAGE_SECONDS:
                raise

    def how_ended(self, job: Job) -> str | None:
        """Why the job can no longer write its outcome, in words for an error, or None while it may."""
        number, now = self.numbers[job.outcome], time.monotonic()
        if self.listed.get(number):
            return f"({self.kind} job {number}) cannot start: {self.listed[number]}"
        if number in self.listed:
            self.missing_since.pop(job, None)
        elif now - self.missing_since.setdefault(job, now) >= job.grace_seconds:
            return f"({self.kind} job {number}) was cancelled, was killed or failed, and left no result."
        return None

    def close(self, unfinished: bool) -> None:
        """Cancel the jobs of an unfinished run."""
        if not unfinished:
            (self.folder / SUBMITTED).unlink(missing_ok=True)
            return
        try:
            cancel_jobs(self.folder)
        except ProntoError as error:  # Keep the first error. The next run tries again.
            logger.warning("%s", error)


def cancel_jobs(folder: Path) -> None:
    """End the jobs that a run submitted from this job folder, and wait until they can write no more."""
    record = folder / SUBMITTED
    if not record.exists():
        return
    submitted = json.loads(record.read_bytes())
    # A copied work folder lists the original's jobs, which must go on.
    if submitted["folder"] == str(folder):
        for saved in folder.glob("*.pkl"):
            saved.unlink()  # A job that starts after all then has nothing to run.
        try:
            _empty_queue(submitted["kind"], folder.name)
        except ProntoError as error:
            raise ProntoError(
                f"An earlier run may still have {submitted['kind']} jobs named {folder.name}-*, and they "
                f"could not be cancelled. {error}\nOnce they have ended, delete {record} and run again."
            ) from error
    record.unlink()


def _empty_queue(kind: str, prefix: str) -> None:
    scheduler, started = SCHEDULERS[kind]({}), time.monotonic()
    while numbers := list(scheduler.list_jobs(prefix)):
        waited = time.monotonic() - started
        if waited > CANCEL_SECONDS:
            raise ProntoError(f"Still in the queue: {', '.join(numbers)}.")
        with suppress(ProntoError):  # A job may have ended since the listing.
            scheduler.cancel(numbers)
        time.sleep(POLL_SECONDS + waited / 4)
