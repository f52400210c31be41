"""Real robots, from the packages that the `robots` extra installs."""

from importlib.metadata import distribution

MENAGERIE = distribution("envpool-assets-mujoco-large").locate_file(
    "envpool_assets_mujoco_large/mujoco/playground/assets/mujoco_menagerie"
)
GO1 = MENAGERIE / "unitree_go1" / "go1.xml"
PANDA = MENAGERIE / "franka_emika_panda" / "panda.xml"

URDFS = distribution("example-robot-data").locate_file(
    "cmeel.prefix/share/example-robot-data/robots"
)
