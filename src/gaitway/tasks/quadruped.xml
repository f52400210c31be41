<mujoco model="gaitway_quadruped">
  <!-- A 14 kg quadruped made of primitives. -->
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>

  <default>
    <joint axis="0 1 0" armature="0.01" damping="0.05" frictionloss="0.1"/>
    <geom rgba="0.25 0.27 0.3 1"/>
    <default class="roll"><joint axis="1 0 0" range="-0.8 0.8"/></default>
    <default class="pitch"><joint range="-1 3"/></default>
    <default class="knee"><joint range="-2.7 -0.5"/></default>
    <default class="motor"><geom type="cylinder" size="0.045" mass="0.9"/></default>
    <default class="thigh"><geom type="capsule" fromto="0 0 0 0 0 -0.22" size="0.018" mass="0.6"/></default>
    <default class="shank"><geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.011" mass="0.18"/></default>
    <default class="foot"><geom pos="0 0 -0.22" size="0.024" mass="0.07" friction="0.9" priority="1"/></default>
  </default>

  <worldbody>
    <body name="trunk" pos="0 0 0.47">
      <freejoint name="root"/>
      <geom name="trunk" type="box" size="0.24 0.06 0.05" mass="7" rgba="0.9 0.55 0.15 1"/>
      <body name="front_left_hip" pos="0.2 0.06 0">
        <joint name="front_left_roll" class="roll"/>
        <geom class="motor" fromto="0 0.01 0 0 0.06 0"/>
        <body name="front_left_thigh" pos="0 0.08 0">
          <joint name="front_left_pitch" class="pitch"/>
          <geom class="thigh"/>
          <body name="front_left_shank" pos="0 0 -0.22">
            <joint name="front_left_knee" class="knee"/>
            <geom class="shank"/>
            <geom name="front_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="front_right_hip" pos="0.2 -0.06 0">
        <joint name="front_right_roll" class="roll"/>
        <geom class="motor" fromto="0 -0.01 0 0 -0.06 0"/>
        <body name="front_right_thigh" pos="0 -0.08 0">
          <joint name="front_right_pitch" class="pitch"/>
          <geom class="thigh"/>
          <body name="front_right_shank" pos="0 0 -0.22">
            <joint name="front_right_knee" class="knee"/>
            <geom class="shank"/>
            <geom name="front_right_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="hind_left_hip" pos="-0.2 0.06 0">
        <joint name="hind_left_roll" class="roll"/>
        <geom class="motor" fromto="0 0.01 0 0 0.06 0"/>
        <body name="hind_left_thigh" pos="0 0.08 0">
          <joint name="hind_left_pitch" class="pitch"/>
          <geom class="thigh"/>
          <body name="hind_left_shank" pos="0 0 -0.22">
            <joint name="hind_left_knee" class="knee"/>
            <geom class="shank"/>
            <geom name="hind_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="hind_right_hip" pos="-0.2 -0.06 0">
        <joint name="hind_right_roll" class="roll"/>
        <geom class="motor" fromto="0 -0.01 0 0 -0.06 0"/>
        <body name="hind_right_thigh" pos="0 -0.08 0">
          <joint name="hind_right_pitch" class="pitch"/>
          <geom class="thigh"/>
          <body name="hind_right_shank" pos="0 0 -0.22">
            <joint name="hind_right_knee" class="knee"/>
            <geom class="shank"/>
            <geom name="hind_right_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="front_left_roll" joint="front_left_roll" ctrlrange="-25 25"/>
    <motor name="front_left_pitch" joint="front_left_pitch" ctrlrange="-25 25"/>
    <motor name="front_left_knee" joint="front_left_knee" ctrlrange="-35 35"/>
    <motor name="front_right_roll" joint="front_right_roll" ctrlrange="-25 25"/>
    <motor name="front_right_pitch" joint="front_right_pitch" ctrlrange="-25 25"/>
    <motor name="front_right_knee" joint="front_right_knee" ctrlrange="-35 35"/>
    <motor name="hind_left_roll" joint="hind_left_roll" ctrlrange="-25 25"/>
    <motor name="hind_left_pitch" joint="hind_left_pitch" ctrlrange="-25 25"/>
    <motor name="hind_left_knee" joint="hind_left_knee" ctrlrange="-35 35"/>
    <motor name="hind_right_roll" joint="hind_right_roll" ctrlrange="-25 25"/>
    <motor name="hind_right_pitch" joint="hind_right_pitch" ctrlrange="-25 25"/>
    <motor name="hind_right_knee" joint="hind_right_knee" ctrlrange="-35 35"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0 0.3144 1 0 0 0  0 0.85 -1.7  0 0.85 -1.7  0 0.85 -1.7  0 0.85 -1.7"/>
  </keyframe>
</mujoco>
