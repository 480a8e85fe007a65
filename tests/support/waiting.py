"""Waits for events, so that no test depends on how fast the machine is."""

import time

import psutil


def eventually(condition, limit_s=20):
    deadline = time.monotonic() + limit_s
    while not (outcome := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return outcome


def is_at_rest(process_id):
    process = psutil.Process(process_id)
    before = process.cpu_times()
    time.sleep(0.2)
    return process.cpu_times() == before
