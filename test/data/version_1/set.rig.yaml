camera: {topic: /camera/image_raw/compressed, info_topic: /camera/camera_info, delay_s: 0.0}
imu: {topic: /mavros/imu/data_raw, delay_s: 0.0}
mocap:
  vehicle: {topic: /qualisys/rov/pose}
  template: {topic: /qualisys/template/pose}
vehicle_from_camera:
  xyz: [0.35, 0.12, 0.1]
  xyzw: [0.5, 0.5, 0.5, 0.5]
vehicle_from_imu:
  xyz: [0.2, 0.11, 0.09]
  xyzw: [1.0, 0.0, 0.0, 0.0]
template_from_valve:
  xyz: [-0.05, -0.2, 0.2]
  xyzw: [0.0, 0.0, 0.0, 1.0]
# Calibrated by label_bags; crc32 365e6714
