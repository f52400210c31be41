"""The files of a run. Each is replaced whole or not at all."""

import errno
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
import psutil
import torch

from gaitway.config import at
from gaitway.errors import GaitwayError, InputError, UntrustedError
from gaitway.rl import LIBRARIES, Trainer
from gaitway.rl.saved import load_saved
from gaitway.runs.config import RunConfig
from gaitway.runs.robot import keep_robot, with_robot_found
from gaitway.runs.trust import open_untrusted
from gaitway.tasks.files import FORMAT, check_format

_PACKAGES = ("gaitway", "torch", "mujoco", "numpy", "gymnasium", "onnx", "onnxruntime")
_LOCK = ".lock"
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
        self.report_file, self.versions_file = path / "report.html", path / "versions.json"
        self.robot_folder, self.divergences_folder = path / "robot", path / "divergences"

    @staticmethod
    def check_free(path: Path) -> None:
        """A process that was killed before it had written its config may have left scraps."""
        if path.exists() and not (path.is_dir() and all(map(_is_scrap, path.iterdir()))):
            raise InputError(
                f"{path} exists, and a run is never overwritten. "
                f"Choose another folder or, if it is a run, go on with: gaitway resume {path}"
            )

    @contextmanager
    def created(self, config_text: str) -> Iterator[None]:
        """Make the folder, and hold its lock. The config is first, as all else follows from it."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the run folder {self.path}: {error.strerror}") from None
        with self.locked():
            self.check_free(self.path)  # of two processes, only one succeeds
            self.write(self.config_file, config_text.encode())
            yield

    @property
    def has_begun(self) -> bool:
        """False if it was stopped before its first checkpoint, and so has nothing to lose."""
        made = self.checkpoint_file, self.best_file, self.events_folder, self.policy_file
        return any(path.exists() for path in made)

    def record_origins(self, config: RunConfig) -> None:
        """The versions that train it, and a copy of its robot."""
        versions = {"python": platform.python_version(), "platform": platform.platform()}
        packages = *_PACKAGES, *LIBRARIES[config.library].packages
        self.write_json(self.versions_file, versions | {x: version(x) for x in packages})
        keep_robot(config, self.robot_folder, self.write)

    def config(self) -> RunConfig:
        """With the run's copy of its robot, if the original is not there."""
        return with_robot_found(self.saved_config(), self.robot_folder)

    def check_exists(self) -> None:
        if not self.config_file.is_file():
            is_stub = self.path.is_dir() and any(map(_is_scrap, self.path.iterdir()))
            advice = ". If training was stopped as it began, give that command again" * is_stub
            raise InputError(f"{self.path} is not a run: it has no {self.config_file.name}{advice}")

    def saved_config(self) -> RunConfig:
        self.check_exists()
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
        lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        with writing(self.path):
            try:
                lock.acquire()
            except filelock.Timeout:
                raise InputError(f"another process is training {self.path}") from None
        try:
            for partial in self.path.rglob(".*.*.partial"):  # of writers that were killed
                if (pid := partial.name.split(".")[-2]).isdigit() and not psutil.pid_exists(
                    int(pid)
                ):
                    partial.unlink(missing_ok=True)
            yield
        finally:
            lock.release()

    @staticmethod
    def write(file: Path, content: bytes, outdates: Sequence[Path] = ()) -> None:
        """The files that it `outdates` are deleted, once the new one is safely on the disk."""
        partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
        with writing(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            partial.unlink(missing_ok=True)  # a link of this name would lead out of the folder
            stream = partial.open("xb")
            try:
                with stream:
                    stream.write(content)
                    stream.flush()
                    os.fsync(stream.fileno())
                for other in outdates:
                    other.unlink(missing_ok=True)
                partial.replace(file)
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
        if best:
            return read_saved(file, "Delete it, and the next evaluation makes another")
        other = f", or copy {self.best_file.name} over it" * self.best_file.is_file()
        return read_saved(file, f"Restore it from a backup{other}. Nothing else was changed")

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


def read_saved(file: Path, remedy: str) -> dict[str, Any]:
    """Tensors and numbers. A file that holds any other object is refused, and none of it is run."""
    try:
        saved = load_saved(file)
        found = saved["format"]
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except Exception:  # torch raises many kinds, by where the file is broken
        raise InputError(
            f"{file} is damaged, or is not a checkpoint from gaitway. {remedy}"
        ) from None
    with at(str(file), separator=": "):
        check_format(found)
    return saved


@contextmanager
def writing(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Make room" if is_full else "Make the folder writable, or copy it to one that is"
        raise GaitwayError(
            f"cannot write {file}: {error.strerror}. What was saved before is whole. {remedy}, "
            "then go on"
        ) from None


def _is_scrap(file: Path) -> bool:
    return file.name == _LOCK or file.match(".config.yaml.*.partial")
