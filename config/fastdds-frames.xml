<?xml version="1.0" encoding="UTF-8"?>
<!--
  For a process that publishes raw images or clouds to nodes on the same machine. Fast DDS's own
  shared-memory segment holds 512 kB, and loses larger messages. This one takes 75 MB of /dev/shm.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>frames</transport_id>
      <type>SHM</type>
      <maxMessageSize>8388608</maxMessageSize>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="som_ros_frames" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>frames</transport_id></userTransports>
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
