<mujoco model="hand">
  <!-- Four fingers of three joints each, around a palm that faces up. The palm's top is at z = 0.
       Fingers touch objects, and not each other. -->
  <option integrator="implicitfast"/>

  <default>
    <geom type="capsule" size="0.011" mass="0.03" contype="0" rgba="0.85 0.86 0.9 1"/>
    <joint axis="0 -1 0" armature="0.0005"/>
    <position kp="1.5" kv="0.06" forcerange="-0.5 0.5"/>
    <default class="side"><joint axis="1 0 0" range="-40 40"/></default>
    <default class="base"><joint range="-15 65"/></default>
    <default class="curl"><joint range="-10 90"/></default>
    <default class="proximal"><geom fromto="0 0 0 0.02 0 0.05"/></default>
    <default class="distal"><geom fromto="0 0 0 -0.01 0 0.04"/></default>
  </default>

  <worldbody>
    <body name="palm">
      <geom name="palm" type="box" size="0.05 0.05 0.015" pos="0 0 -0.015" mass="0.3" rgba="0.2 0.22 0.26 1"/>
      <body name="north_knuckle" pos="0 0.062 -0.02" euler="0 0 90">
        <joint name="north_side" class="side"/>
        <joint name="north_base" class="base"/>
        <geom name="north_proximal" class="proximal"/>
        <body name="north_tip" pos="0.02 0 0.05">
          <joint name="north_curl" class="curl"/>
          <geom name="north_distal" class="distal"/>
        </body>
      </body>
      <body name="east_knuckle" pos="0.062 0 -0.02" euler="0 0 0">
        <joint name="east_side" class="side"/>
        <joint name="east_base" class="base"/>
        <geom name="east_proximal" class="proximal"/>
        <body name="east_tip" pos="0.02 0 0.05">
          <joint name="east_curl" class="curl"/>
          <geom name="east_distal" class="distal"/>
        </body>
      </body>
      <body name="south_knuckle" pos="0 -0.062 -0.02" euler="0 0 -90">
        <joint name="south_side" class="side"/>
        <joint name="south_base" class="base"/>
        <geom name="south_proximal" class="proximal"/>
        <body name="south_tip" pos="0.02 0 0.05">
          <joint name="south_curl" class="curl"/>
          <geom name="south_distal" class="distal"/>
        </body>
      </body>
      <body name="west_knuckle" pos="-0.062 0 -0.02" euler="0 0 180">
        <joint name="west_side" class="side"/>
        <joint name="west_base" class="base"/>
        <geom name="west_proximal" class="proximal"/>
        <body name="west_tip" pos="0.02 0 0.05">
          <joint name="west_curl" class="curl"/>
          <geom name="west_distal" class="distal"/>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="north_side"/><position joint="north_base"/><position joint="north_curl"/>
    <position joint="east_side"/><position joint="east_base"/><position joint="east_curl"/>
    <position joint="south_side"/><position joint="south_base"/><position joint="south_curl"/>
    <position joint="west_side"/><position joint="west_base"/><position joint="west_curl"/>
  </actuator>
</mujoco>
