"""The files of a run. Each is replaced whole or not at all."""

import io
import json
import os
import platform
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import torch

from gaitway.config import at
from gaitway.errors import GaitwayError, InputError, UntrustedError
from gaitway.rl import Trainer
from gaitway.runs.config import RunConfig
from gaitway.runs.trust import open_untrusted
from gaitway.tasks.files import FORMAT, check_format

_PACKAGES = ("gaitway", "torch", "mujoco", "numpy", "gymnasium", "onnx", "onnxruntime")
_IMPLIED = {"library": "gaitway", "algo": "ppo"}  # by a checkpoint that does not say


class Run:
    """A run folder that exists. Code that it names outside gaitway runs only with `trust`."""

    def __init__(self, path: Path | str, trust: bool = False) -> None:
        self.trust = trust
        self.path = path = Path(path)
        self.config_file, self.policy_file = path / "config.yaml", path / "policy.onnx"
        self.checkpoint_file = path / "checkpoints" / "last.pt"
        self.best_file = self.checkpoint_file.with_name("best.pt")
        self.eval_file, self.events_folder = path / "eval.json", path / "events"
        self.defaults_file, self.details_file = path / "defaults.json", path / "details.json"
        self.report_file = path / "report.html"

    @staticmethod
    def check_free(path: Path) -> None:
        if path.exists() and not (path.is_dir() and not any(path.iterdir())):
            raise InputError(
                f"{path} exists, and a run is never overwritten. "
                f"Choose another folder or, if it is a run, go on with: gaitway resume {path}"
            )

    @classmethod
    def create(cls, path: Path, packages: Sequence[str] = ()) -> "Run":
        cls.check_free(path)
        run = cls(path)
        try:
            run.checkpoint_file.parent.mkdir(parents=True)  # of two processes, only one succeeds
        except OSError as error:
            raise InputError(f"cannot make the run folder {path}: {error.strerror}") from None
        versions = {"python": platform.python_version(), "platform": platform.platform()}
        versions |= {package: version(package) for package in (*_PACKAGES, *packages)}
        run.write_json(path / "versions.json", versions)
        return run

    def config(self) -> RunConfig:
        if not self.config_file.is_file():
            raise InputError(f"{self.path} is not a run: it has no {self.config_file.name}")
        if self.trust:
            return RunConfig.of(None, self.config_file)
        return open_untrusted(self.config_file)

    def command(self, verb: str) -> str:
        """What to type to do `verb` with this run."""
        words = ["gaitway", verb, str(self.path)]
        try:
            open_untrusted(self.config_file)
        except InputError as error:  # a process on another machine may not see the file
            words += ["--trust"] * isinstance(error, UntrustedError)
        return shlex.join(words)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep a second process from training the same run."""
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"another process is training {self.path}") from None
        try:
            yield
        finally:
            lock.release()

    def write(self, file: Path, content: bytes) -> None:
        partial = file.with_name(f".{file.name}.{os.getpid()}")
        try:
            with partial.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(file)
        except OSError as error:
            raise GaitwayError(f"cannot write {file}: {error.strerror}") from None
        finally:
            partial.unlink(missing_ok=True)

    def write_json(self, file: Path, data: dict[str, Any]) -> None:
        self.write(file, json.dumps(data, indent=2).encode() + b"\n")

    def save_checkpoint(
        self,
        config: RunConfig,
        learner: dict[str, Any],
        env: dict[str, Any],
        score: float | None = None,
        others: Sequence[dict[str, Any]] = (),
    ) -> None:
        """The last one or, with the `score` of its evaluation, the best one.

        `others` has a "learner" and an "env" for each process but the first.
        """
        content = io.BytesIO()
        settings = config.fixed_settings()
        checkpoint = {"format": FORMAT, "settings": settings, "learner": learner, "env": env}
        checkpoint |= {"others": list(others)} if others else {}
        torch.save(checkpoint if score is None else checkpoint | {"score": score}, content)
        self.write(self.checkpoint_file if score is None else self.best_file, content.getvalue())

    def load_checkpoint(self, best: bool = False) -> dict[str, Any]:
        file = self.best_file if best else self.checkpoint_file
        if best and not file.is_file():
            raise InputError(
                f"{self.path} has no best checkpoint: it has not had agent.eval_every iterations"
            )
        if not file.is_file():
            raise InputError(f"{self.path} has no checkpoint: {file} is missing")
        try:
            checkpoint = torch.load(file, map_location="cpu", weights_only=True)
            found = checkpoint["format"]
        except Exception:  # torch raises many kinds, by where the file is broken
            raise InputError(f"{file} is damaged, or is not a checkpoint from gaitway") from None
        with at(str(file), separator=": "):
            check_format(found)
        return checkpoint

    def restore(self, config: RunConfig, trainer: Trainer, checkpoint: dict[str, Any]) -> None:
        # An edit would act on some of the saved state and not on the rest.
        settings = config.fixed_settings()
        for path, value in (_IMPLIED | checkpoint["settings"]).items():
            if path not in settings or settings[path] != value:
                raise InputError(
                    f"{self.config_file}: {path} was {value!r} in training, and a run's settings "
                    "cannot change. To start anew with these: gaitway train --config FILE"
                )
        try:
            trainer.load_state_dict(checkpoint["learner"])
        except (RuntimeError, KeyError, ValueError) as error:
            reason = " ".join(str(error).split())[:300]
            raise InputError(f"{self.checkpoint_file} does not fit the task: {reason}") from None
