"""Decides whether a sample is to blame for the death of a worker.

One death proves nothing. Nor does a death in a worker's first sample, since any sample might have
been the first. So after such a death the next worker warms up on other samples, and then goes on to
the one in doubt.
"""

from __future__ import annotations

import signal
from collections.abc import Sequence

from recfeed._core.errors import RecfeedError
from recfeed._core.outside_faults import MachineError, shortage
from recfeed._loader.partial_batch import NO_SAMPLE, Attempt
from recfeed._loader.workers.worker import Death, Worker, WorkerTask

# Deaths at one sample that make it bad. The system kills a worker whose sample takes all memory,
# but it kills others too.
_TO_BLAME = {"crash": 2, "stall": 2, "kill": 3}
_TO_GIVE_UP = {"crash": 5, "stall": 3, "kill": 5}  # deaths of cold workers over one sample
_KILLS = {-getattr(signal, name) for name in ("SIGKILL", "SIGTERM") if hasattr(signal, name)}
_SLOW = "If it is only slow, raise the time limit (timeout_s)"
_REMEDIES = {
    "crash": "Run with no workers to see the cause",
    "stall": _SLOW,
    "kill": "If memory is short, lower workers or batch_size",
}


class WorkerError(RecfeedError):
    """A task failed as a whole. The text goes on a sentence about the batch."""


def cause_of(exit_code: int | None, is_stall: bool) -> str:
    return "stall" if is_stall else "kill" if exit_code in (*_KILLS, None) else "crash"


def record_death(worker: Worker, attempt: Attempt, cause: str, text: str) -> None:
    """Note a death in the worker's first task, which may mark a sample bad or fail the task.

    Raises:
        MachineError: if no worker gets through its first sample.
    """
    task, row = worker.tasks[0], attempt.row
    is_first = row != NO_SAMPLE and all(
        Attempt(before, 0) in task.bad_attempts for before in range(row)
    )
    death = Death(cause, text, is_first and not worker.is_warm, attempt)
    if (doubted := task.prepares_for) is None:
        task.deaths.append(death)
        if not death.is_cold:
            _mark_bad(task, attempt, death)
    elif not is_first and row != NO_SAMPLE and attempt not in task.bad_attempts:
        doubted.left_out_of_warm_up[attempt] = text  # its own batch will show whether it is bad
    else:
        doubted.left_out_of_warm_up.clear()
        doubted.deaths.append(Death(cause, text, True, None))
        count = sum(each.is_cold and each.cause == cause for each in doubted.deaths)
        if count >= _TO_GIVE_UP[cause]:
            raise MachineError(
                f"{count} workers failed in their first sample, whichever that was: the last "
                f"{text}. The first call of your code is at fault, as when it loads a model or an "
                f"index, or else the machine is. {_REMEDIES[cause]}."
            )


def _mark_bad(task: WorkerTask, attempt: Attempt, death: Death) -> None:
    alike = [each for each in task.deaths if (each.attempt, each.cause) == (attempt, death.cause)]
    warm = sum(not each.is_cold for each in alike)
    if warm + (warm < len(alike)) < _TO_BLAME[death.cause]:
        return
    reason = f"its worker {death.text}, on each of {len(alike)} tries"
    reason += f". {_SLOW}" * (death.cause == "stall")
    if attempt.row != NO_SAMPLE and attempt not in task.bad_attempts:
        task.bad_attempts[attempt] = reason
        task.deaths = [each for each in task.deaths if not each.is_cold]
    elif death.cause == "kill":
        task.error = shortage(f"A batch cannot be made, since {reason}", _REMEDIES["kill"])
    else:
        task.error = WorkerError(f"outside any one sample, as when collating, {reason}")


def warm_up_for(
    task: WorkerTask, proven: WorkerTask | None, others: Sequence[WorkerTask]
) -> WorkerTask | None:
    """What a cold worker should run before `task`, if anything. Its result is dropped.

    Args:
        proven: one that a worker has got through, if there is any.
        others: the tasks that have yet to be run.
    """
    doubted = {each.attempt: "" for each in task.deaths if each.is_cold and each.attempt}
    if not doubted:
        return None
    models = [proven] if proven else [*others, task]
    model = models[sum(each.attempt is None for each in task.deaths) % len(models)]
    warm_up = copy_of(model)
    warm_up.bad_attempts |= task.left_out_of_warm_up | (doubted if model is task else {})
    warm_up.prepares_for = task
    return warm_up


def copy_of(task: WorkerTask) -> WorkerTask:
    """Without its result."""
    copy = WorkerTask(task.request, task.pickled)
    copy.bad_attempts |= task.bad_attempts
    return copy
