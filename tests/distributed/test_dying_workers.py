"""A fit on a cluster whose workers keep dying ends with an error. Each test has its own cluster."""

import logging
import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import dask
import dask.dataframe as dd
import pytest
from distributed import Client, WorkerPlugin
from tables import mixed

import hedgerow as hr

LOCAL = {
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "dashboard_address": None,
    "silence_logs": logging.CRITICAL,
}


def dying(word):
    """A plugin that ends its worker whenever a task with this word in its name starts."""

    class Dying(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and word in str(key):
                os._exit(1)

    return Dying()


@contextmanager
def cluster(n_workers, worker_timeout="60s"):
    settings = {
        "hedgerow.rows-per-task": 250,
        "hedgerow.worker-timeout": worker_timeout,
        "distributed.scheduler.allowed-failures": 1,
    }
    with dask.config.set(settings), Client(n_workers=n_workers, **LOCAL) as client:
        # A fit that hangs is ended from here, and so fails with another message.
        deadline = threading.Timer(240, client.close)
        deadline.start()
        try:
            yield client
        finally:
            deadline.cancel()


def fit():
    hr.C45Classifier(prune=False).fit(dd.from_pandas(mixed(600), 4), "y")


@pytest.mark.parametrize("word", ["summarise_target", "shuffle-transfer", "shuffle-barrier"])
def test_workers_keep_dying(word):
    with cluster(2) as client:
        client.register_plugin(dying(word))
        with pytest.raises(hr.HedgerowError, match=r"Workers (kept|were) dying|workers are gone"):
            fit()


def test_deaths_that_dask_blames_on_no_task():
    with cluster(1) as client:
        client.cluster.scheduler.allowed_failures = 1_000
        client.register_plugin(dying("summarise_target"))
        with pytest.raises(hr.HedgerowError, match="made no progress"):
            fit()


def test_all_workers_are_gone_for_good(cli):
    with cluster(0, "2s") as client:
        address = client.scheduler.address
        command = ["-m", "distributed.cli.dask_worker", address, "--no-nanny", "--no-dashboard"]
        with subprocess.Popen([sys.executable, *command, "--host", "127.0.0.1"]) as worker:
            try:
                client.wait_for_workers(1, 60)
                client.register_plugin(dying("summarise_columns"))
                with pytest.raises(hr.HedgerowError, match="workers are gone"):
                    fit()
            finally:
                worker.kill()
        mixed(50).to_csv("t.csv", index=False)
        hr.C45Classifier().fit(mixed(50), "y").save("m")
        for arguments in (["train", "t.csv", "--target", "y"], ["predict", "m", "t.csv"]):
            assert "workers are gone" in cli(*arguments, "--scheduler", address, fails=True).err
