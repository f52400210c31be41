"""Pictures of a stage, from MuJoCo's OpenGL renderer, with no display."""

import os
import sys
from importlib import import_module
from typing import Any

import mujoco
import numpy as np
from PIL import Image

from gaitway.errors import GaitwayError
from gaitway.play.stage import ELEVATION, FIELD_OF_VIEW, Stage

_INSTALL = {"osmesa": "libosmesa6", "egl": "libegl1 libgl1-mesa-dri libopengl0"}
_FLOOR, _LINES = (0.93, 0.94, 0.96), (0.76, 0.79, 0.84)
_SUN = np.array([-0.35, 0.3, -1.0])
_FINER = 2  # pictures are drawn larger and reduced, which smooths the edges of shadows too
_TEXELS = 128  # along one square of the floor


class Renderer:
    def __init__(self, stage: Stage, width: int, height: int) -> None:
        width, height = _FINER * width, _FINER * height
        self._stage = stage
        self._model = model = _model_of(stage, width, height)
        self._data, self._scene = mujoco.MjData(model), mujoco.MjvScene(model, model.ngeom)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_FOG] = True
        self._gl, self._context = _contexts(model, width, height)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._area = mujoco.MjrRect(0, 0, width, height)
        self._camera = camera = mujoco.MjvCamera()
        camera.distance, camera.azimuth = stage.distance, stage.azimuth
        camera.elevation = -ELEVATION

    def picture(self) -> Image.Image:
        """The stage as it is now."""
        model, data, stage = self._model, self._data, self._stage
        data.mocap_pos[:], data.mocap_quat[:] = np.hsplit(stage.poses(), [3])
        self._camera.lookat[:] = stage.target
        model.light_pos[0] = stage.target - stage.distance * _SUN  # shadows fall around it
        mujoco.mj_kinematics(model, data)
        mujoco.mj_camlight(model, data)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            model, data, mujoco.MjvOption(), None, self._camera, everything, self._scene
        )
        pixels = np.empty((self._area.height, self._area.width, 3), np.uint8)
        mujoco.mjr_render(self._area, self._scene, self._context)
        mujoco.mjr_readPixels(pixels, None, self._area, self._context)
        return Image.fromarray(pixels[::-1]).reduce(_FINER)

    def close(self) -> None:
        self._context.free()
        self._gl.free()


def _contexts(model: mujoco.MjModel, width: int, height: int) -> tuple[Any, mujoco.MjrContext]:
    """OpenGL's and MuJoCo's. On Linux, MuJoCo's default would need a display."""
    is_default = sys.platform == "linux" and not os.environ.get("MUJOCO_GL")
    name = "osmesa" if is_default else os.environ.get("MUJOCO_GL", "").strip().lower()
    try:
        context = import_module("mujoco.osmesa" if is_default else "mujoco").GLContext(
            width, height
        )
        context.make_current()
        return context, mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
    except Exception as error:  # PyOpenGL raises many kinds where a library is missing
        remedy = (
            f"On Debian or Ubuntu, run: sudo apt-get install {_INSTALL[name]}"
            if name in _INSTALL
            else "On Linux, unset MUJOCO_GL to draw with no display"
        )
        reason = " ".join(str(error).split())[:200]
        raise GaitwayError(
            f"a video needs OpenGL, and {name or 'it'} did not start ({reason}). {remedy}"
        ) from None


def _model_of(stage: Stage, width: int, height: int) -> mujoco.MjModel:
    """A model that is only drawn: one mocap body for each piece, a floor and a sun."""
    spec = mujoco.MjSpec()
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    spec.default.geom.contype = spec.default.geom.conaffinity = 0
    spec.stat.extent, visual = stage.distance, spec.visual
    visual.global_.offwidth, visual.global_.offheight = width, height
    visual.global_.fovy, visual.quality.shadowsize = FIELD_OF_VIEW, 2048
    visual.quality.offsamples = 0
    # With a nearer far plane, level ground is speckled by its own shadow.
    visual.map.znear, visual.map.zfar, visual.map.shadowclip = 0.1, 400, 0.55
    visual.map.fogstart, visual.map.fogend, visual.rgba.fog = 1.1, 3, [*_FLOOR, 1]
    light = visual.headlight
    light.ambient, light.diffuse, light.specular = [0.47] * 3, [0.4] * 3, [0] * 3
    spec.worldbody.add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        dir=_SUN,
        diffuse=[0.43] * 3,
        specular=[0] * 3,
    )
    spec.add_texture(
        name="sky",
        type=mujoco.mjtTexture.mjTEXTURE_SKYBOX,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_FLAT,
        rgb1=_FLOOR,
        rgb2=_FLOOR,
        width=8,
        height=48,
    )
    _add_floor(spec, stage)
    for shapes in stage.pieces:
        body = spec.worldbody.add_body(mocap=True)
        for shape in shapes:
            geom = body.add_geom(
                type=shape.kind, size=shape.size, pos=shape.pos, quat=shape.quat, rgba=shape.colour
            )
            if shape.triangles:
                mesh = spec.add_mesh(name=str(len(spec.meshes)))
                mesh.uservert, mesh.userface = (part.ravel() for part in shape.triangles)
                mesh.inertia, geom.meshname = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL, mesh.name
    return spec.compile()


def _add_floor(spec: mujoco.MjSpec, stage: Stage) -> None:
    square = np.full((_TEXELS, _TEXELS, 3), _FLOOR)
    square[[0, -1]] = square[:, [0, -1]] = _LINES
    texture = spec.add_texture(
        name="floor", type=mujoco.mjtTexture.mjTEXTURE_2D, width=_TEXELS, height=_TEXELS, nchannel=3
    )
    texture.data = (square * 255).round().astype(np.uint8).tobytes()
    material = spec.add_material(name="floor", texuniform=True, texrepeat=[2 / stage.cell] * 2)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = texture.name
    spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], pos=[0, 0, stage.floor], material="floor"
    )
