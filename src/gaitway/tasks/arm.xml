<mujoco model="arm">
  <!-- Six joints and a parallel gripper. It stands straight up at zero, and is 0.9 m long. -->
  <compiler angle="radian"/>
  <option integrator="implicitfast"/>

  <default>
    <geom type="capsule" rgba="0.85 0.86 0.9 1"/>
    <joint axis="0 1 0" range="-3 3" armature="0.1"/>
    <default class="large">
      <position kp="900" kv="60" forcerange="-80 80"/>
    </default>
    <default class="small">
      <joint armature="0.03"/>
      <position kp="150" kv="6" forcerange="-20 20"/>
    </default>
    <default class="finger">
      <geom size="0.008" fromto="0 0 0 0 0 0.062" mass="0.04" rgba="0.2 0.22 0.26 1"/>
      <joint type="slide" range="0 0.04" armature="0.2"/>
      <position kp="600" kv="25" forcerange="-30 30"/>
    </default>
  </default>

  <worldbody>
    <body name="base">
      <geom type="cylinder" size="0.07 0.04" pos="0 0 0.04" mass="3" rgba="0.2 0.22 0.26 1"/>
      <body name="turret" pos="0 0 0.14">
        <joint name="shoulder_yaw" axis="0 0 1"/>
        <geom size="0.05" fromto="0 0 0 0 0 0.06" mass="2.5"/>
        <body name="upper_arm" pos="0 0 0.06">
          <joint name="shoulder_pitch" range="-2 2"/>
          <geom size="0.04" fromto="0 0 0 0 0 0.36" mass="2.5"/>
          <body name="forearm" pos="0 0 0.36">
            <joint name="elbow" range="-2.6 2.6"/>
            <geom size="0.033" fromto="0 0 0 0 0 0.2" mass="1.2"/>
            <body name="wrist" pos="0 0 0.25" childclass="small">
              <joint name="forearm_roll" axis="0 0 1"/>
              <geom size="0.028" fromto="0 0 -0.02 0 0 0.11" mass="0.5"/>
              <body name="flange" pos="0 0 0.11">
                <joint name="wrist_pitch" range="-2.2 2.2"/>
                <geom size="0.026" fromto="0 0 0 0 0 0.05" mass="0.4"/>
                <body name="hand" pos="0 0 0.09">
                  <joint name="wrist_roll" axis="0 0 1"/>
                  <geom name="palm" size="0.02" fromto="0 -0.035 0.01 0 0.035 0.01" mass="0.3"/>
                  <site name="tcp" pos="0 0 0.09"/>
                  <body name="left_finger" pos="0 0.009 0.028" childclass="finger">
                    <joint name="left_finger" axis="0 1 0"/>
                    <geom name="left_finger"/>
                  </body>
                  <body name="right_finger" pos="0 -0.009 0.028" childclass="finger">
                    <joint name="right_finger" axis="0 -1 0"/>
                    <geom name="right_finger"/>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <contact>
    <exclude body1="base" body2="turret"/>
  </contact>

  <actuator>
    <position class="large" joint="shoulder_yaw"/>
    <position class="large" joint="shoulder_pitch"/>
    <position class="large" joint="elbow" kp="600" kv="30"/>
    <position class="small" joint="forearm_roll"/>
    <position class="small" joint="wrist_pitch"/>
    <position class="small" joint="wrist_roll"/>
    <position class="finger" joint="left_finger"/>
    <position class="finger" joint="right_finger"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0.2 1.7 0 1.24 0 0 0"/>
  </keyframe>
</mujoco>
