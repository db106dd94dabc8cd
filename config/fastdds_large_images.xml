<?xml version="1.0" encoding="UTF-8"?>
<!-- For a camera driver that sends raw images over Fast DDS on the node's own computer. The usual
     shared memory holds 0.5 MB; the rest of an image is lost, and has to be sent again.
     Start the driver with FASTDDS_DEFAULT_PROFILES_FILE set to this file. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>large_shm</transport_id>
        <type>SHM</type>
        <segment_size>33554432</segment_size>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="large_images" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>large_shm</transport_id>
        </userTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
