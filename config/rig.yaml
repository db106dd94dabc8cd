# A rig file for label_bags. `label_bags BAG --inspect` drafts one from your own recording.
# a_from_b is the pose of b in a. Lengths are metres. A rotation is xyzw, or rpy_deg about the
# fixed x, y and z axes. A ruler is good enough: label_bags calibrates the mounts and the delays.
camera:
  topic: /camera/image_raw/compressed
  info_topic: /camera/camera_info  # Or calibration: ost.yaml. With neither, they are estimated.
imu:  # Leave out for vision alone.
  topic: /mavros/imu/data_raw
mocap:
  vehicle:
    topic: /qualisys/rov/pose  # Add body: NAME for /tf and messages with several bodies.
  template:  # Leave out if the valve is fixed in the motion capture's world.
    topic: /qualisys/template/pose  # Or file: take_6D.tsv, with body: NAME.
  # world: mocap  # Where /tf gives the vehicle in several frames, that of the motion capture.

# The optical frame (x right, y down, z forward), here on an x-forward, z-down vehicle.
vehicle_from_camera: {xyz: [0.35, 0.12, 0.1], rpy_deg: [90, 0, 90]}
# mavros reports in x-forward, z-up axes.
vehicle_from_imu: {xyz: [0.2, 0.11, 0.09], rpy_deg: [180, 0, 0]}
# The valve frame: x into the panel, y right, z down. Measure this one well: it is not calibrated.
template_from_valve: {xyz: [-0.05, -0.2, 0.2], rpy_deg: [0, 0, 0]}
