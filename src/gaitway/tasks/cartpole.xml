<mujoco model="cartpole">
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <geom name="rail" type="capsule" fromto="-2.6 0 1.2 2.6 0 1.2" size="0.015" rgba="0.4 0.4 0.45 1"/>
    <body name="cart" pos="0 0 1.2">
      <joint name="slider" type="slide" axis="1 0 0"/>
      <geom name="cart" type="box" size="0.15 0.08 0.05" mass="1" rgba="0.2 0.45 0.7 1"/>
      <body name="pole">
        <joint name="hinge" axis="0 1 0"/>
        <!-- A thin rod of 0.1 kg and 1 m. -->
        <inertial pos="0 0 0.5" mass="0.1" diaginertia="0.00833333333 0.00833333333 0.00001"/>
        <geom name="pole" type="capsule" fromto="0 0 0 0 0 1" size="0.07" rgba="0.9 0.55 0.15 1"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="push" joint="slider" ctrlrange="-20 20"/>
  </actuator>
</mujoco>
