# Parameters of pose_estimator. Copy this file, and start with config:=your_copy.yaml.
# Each is also a launch argument, which overrides this file.
/**:
  ros__parameters:
    # The folder that train_posenet wrote. With none here or on the command line, the launch
    # file runs the simulated demo instead.
    model: ''

    # A rig file whose delays and mounts replace those in the model: for another vehicle.
    # label_bags writes a calibrated one beside each set.
    rig: ''

    # Where the save_rig service writes what the node has calibrated. Give that file as rig.
    saved_rig: calibrated_rig.yaml

    # raw reads sensor_msgs/Image on `image`.
    # compressed reads sensor_msgs/CompressedImage on `image/compressed`.
    image_transport: raw

    # auto takes CUDA if that works, else the CPU. cuda and tensorrt fail if they cannot be had.
    device: auto

    # CPU threads for the network. One leaves the other cores to the controller.
    threads: 1

    # auto is best effort, which hears every driver. For raw images it turns reliable if the
    # driver offers that, because Fast DDS drops best-effort messages over 0.5 MB.
    reliability: auto

    # No pose is published whose expected RMS error reaches either of these. At these values, an
    # error of 50 mm or 5 degrees lies beyond three sigma.
    max_error_m: 0.015
    max_error_deg: 1.5

    # While the valve is hidden, the pose is carried on for this long at most, and up to this many
    # times the error limits. With max_coast_s at 0, every pose was seen.
    max_coast_s: 10.0
    coast_slack: 1.33

    # Send camera -> valve on /tf, with this name for the valve.
    publish_tf: true
    valve_frame: valve

    # Configure and activate at once. With false, the node waits for a lifecycle manager.
    autostart: true
