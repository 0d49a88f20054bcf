"""Shard functions for tests. A worker process must be able to import them."""

import os
import signal

from proofglass.core.errors import InputError


def die_once(marker, shard):
    if shard == 5 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return shard * shard, os.getpid()


def refuse(shard):
    raise InputError(f"shard {shard}", "", "it is bad", "Mend it")


def die(shard):
    os.kill(os.getpid(), signal.SIGKILL)


def card(shard):
    return os.environ.get("CUDA_VISIBLE_DEVICES"), os.getpid()
