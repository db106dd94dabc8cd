<?xml version="1.0" encoding="UTF-8"?>
<!-- Ask at once for the lost parts of a large image. By default a reader waits 5 ms first. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <data_reader profile_name="prompt" is_default_profile="true">
      <times>
        <heartbeat_response_delay><sec>0</sec><nanosec>0</nanosec></heartbeat_response_delay>
      </times>
    </data_reader>
  </profiles>
</dds>
