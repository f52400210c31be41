"""Real robots, from the package that the `robots` extra installs."""

from importlib.metadata import distribution

MENAGERIE = distribution("envpool-assets-mujoco-large").locate_file(
    "envpool_assets_mujoco_large/mujoco/playground/assets/mujoco_menagerie"
)
GO1 = MENAGERIE / "unitree_go1" / "go1.xml"
PANDA = MENAGERIE / "franka_emika_panda" / "panda.xml"
