"""Running an exported controller. This needs ONNX Runtime and NumPy, and nothing else."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from gaitway.errors import InputError

FORMAT = 1
METADATA_KEY = "gaitway"


class Controller:
    """A `policy.onnx` file. The caller keeps its state, and passes it back at each step."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # its workers would spin on the cores that physics needs
        options.log_severity_level = 4  # what fails is raised
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            text = self._session.get_modelmeta().custom_metadata_map[METADATA_KEY]
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise InputError(f"{path} is not a controller from gaitway: {error}") from None
        self.metadata: dict[str, Any] = json.loads(text)
        if self.metadata["format"] > FORMAT:
            raise InputError(f"{path} has format {self.metadata['format']}: upgrade gaitway")
        self.input_shapes = {port.name: port.shape[1:] for port in self._session.get_inputs()}
        self._state_shape = self.input_shapes.pop("state")
        self._outputs = [port.name for port in self._session.get_outputs()]

    def initial_state(self, rows: int) -> np.ndarray:
        return np.zeros((rows, *self._state_shape), np.float32)

    def __call__(self, inputs: Mapping[str, Any], state: np.ndarray) -> dict[str, np.ndarray]:
        """`action`, `next_state` and any joint targets, by name."""
        feed = {name: np.ascontiguousarray(inputs[name], np.float32) for name in self.input_shapes}
        values = self._session.run(self._outputs, feed | {"state": state})
        return dict(zip(self._outputs, values, strict=True))
