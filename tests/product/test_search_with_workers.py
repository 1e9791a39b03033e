import subprocess
import time

import optuna
import pytest

import hedgerow


def wait_for(condition, *workers):
    while not condition():
        assert all(worker.poll() is None for worker in workers)
        time.sleep(0.05)


@pytest.fixture
def path(tmp_path):
    nodes = hedgerow.Table(80, labels=[node % 2 for node in range(80)])
    data = hedgerow.Hypergraph([0] * 80, range(80), nodes=nodes, metadata={"transforms": ["label-noise"]})
    hedgerow.save(data, tmp_path / "data.h5")
    return tmp_path / "data.h5"


def test_two_processes_in_one_folder_end_with_one_result(program, path, tmp_path):
    command = [program, "tune", path, "--out", tmp_path / "search", "--model", "mlp", "--epochs", "5", "--trials", "6"]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    results, logs = zip(*(worker.communicate() for worker in workers), strict=True)
    assert [worker.returncode for worker in workers] == [0, 0], logs
    assert results[0] == results[1]
    assert sum(line.startswith("Trial ") for log in logs for line in log.splitlines()) == 6


def test_a_worker_leaves_anothers_trial_alone_until_that_one_is_killed(program, path, tmp_path):
    url = f"sqlite:///{tmp_path}/study.db"
    study = optuna.create_study(storage=url, study_name="hedgerow", direction="maximize")
    # Only the starting trial is endless, so its worker is still in it when the other has done the rest.
    settings = ["--model", "mlp", "--epochs", "9999999", "--set", "patience=0", "--search", "epochs=2..9"]
    command = [program, "tune", path, "--out", tmp_path / "search", "--storage", url, "--trials", "4", *settings]

    def states():
        return [trial.state.name for trial in study.trials if "values" in trial.user_attrs]

    workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
    try:
        wait_for(lambda: len(states()) == 4 and "RUNNING" not in states()[1:], *workers)
        assert states() == ["RUNNING", "COMPLETE", "COMPLETE", "COMPLETE"]
        assert len({trial.params["epochs"] for trial in study.trials[1:]}) == 3
        wait_for((tmp_path / "search" / "best.toml").exists, *workers)
        with pytest.raises(hedgerow.HedgerowError, match="was started with epochs"):
            hedgerow.tune(path, out=tmp_path / "another", storage=url, model="mlp", epochs=3)

        starter = study.user_attrs[study.trials[0].user_attrs["worker"]]["process"]
        killed, survivor = sorted(workers, key=lambda worker: worker.pid != starter)
        killed.kill()
        wait_for(lambda: len(states()) == 5, survivor)
        assert states() == ["FAIL", "COMPLETE", "COMPLETE", "COMPLETE", "RUNNING"]
        assert study.trials[4].user_attrs["values"] == {}
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
