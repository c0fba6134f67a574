"""ranks.py FOLDER MODULE... [-k TEXT]: runs the modules' scenarios, each as a job of 3 ranks.

The ranks are forked from this process, so torch is imported once.
"""

import gc
import importlib
import os
import signal
import sys
import time
import traceback
import warnings
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist

Failure = dist.DistBackendError
NEW_TORCH = torch.__version__ >= "2.16"
AT_ONCE = 3  # jobs; most of their time is sleep

scenarios = []
store = None


def scenario(*statuses, machines=(1,), needs=True):
    """Gives the exit status of each rank, if any is not 0. It runs on each number of `machines`."""

    def add(function):
        for count in machines if needs else []:
            scenarios.append((function, list(statuses) or [0, 0, 0], count))

    return add


def init(rank, seconds=100, backend="isomem", prefix="", **options):
    timeout, ours = timedelta(seconds=seconds), dist.PrefixStore(prefix, store)
    dist.init_process_group(backend, None, timeout, 3, rank, ours, **options)


def meet(rank, name="met", ranks=range(3)):
    """A barrier that needs no process group."""
    store.set(f"{name}{rank}", "")
    store.wait([f"{name}{other}" for other in ranks])


def total(group=None):
    dist.all_reduce(ours := torch.ones(4), group=group)
    return ours[0]


def die(rank, victim):
    meet(rank)
    if rank == victim:
        os.kill(os.getpid(), signal.SIGKILL)


def await_frozen(rank):
    """Gives the process of a rank that has published it, once that has stopped."""
    pid = int(store.get(f"pid{rank}"))
    while "(stopped)" not in Path(f"/proc/{pid}/status").read_text():
        time.sleep(0.01)
    return pid


def report(function, rank, _kind, error, _trace):
    lines = traceback.format_exception(error)
    print(f"{function.__name__}, rank {rank}:\n", *lines[4:], end="", file=sys.stderr)


def start(function, machines, path):
    global store
    pids = []
    for rank in range(3):
        pids.append(os.fork())
        if not pids[-1]:
            signal.alarm(400)
            os.environ["ISOMEM_NODE_SIZE"] = str(4 - machines)
            # For so many processes that none of ours removes the file.
            store = dist.FileStore(path, 99)
            sys.excepthook = partial(report, function, rank)
            function(rank)
            sys.exit()  # the interpreter's whole exit is under test too
    return pids


def main(folder, *modules):
    *modules, _, wanted = modules if "-k" in modules else (*modules, "-k", "")
    warnings.simplefilter("ignore", FutureWarning)
    sys.modules["triton"] = None  # it complains of frozen objects
    for name in ["torch._dynamo", *modules]:  # once, and not in each child
        importlib.import_module(name)
    gc.freeze()  # or each child's exit would walk through all of torch
    waiting, running, ended = [job for job in scenarios if wanted in job[0].__name__], {}, {}
    while waiting or running:
        if waiting and len(running) < AT_ONCE:
            function, statuses, machines = waiting.pop(0)
            name = f"{function.__name__} on {machines}"
            running[name] = start(function, machines, f"{folder}/{name}"), statuses
            continue
        pid, status = os.wait()
        ended[pid] = os.waitstatus_to_exitcode(status)
        for name, (pids, statuses) in list(running.items()):
            if None not in (found := [ended.get(pid) for pid in pids]):
                print(name, "passed" if found == statuses else f"FAILED: {found}", flush=True)
                del running[name]


if __name__ == "__main__":
    importlib.import_module("ranks").main(*sys.argv[1:])
