<?xml version="1.0" encoding="UTF-8"?>
<!--
  The nodes' Fast DDS profile on the network `lan`. Frequent announcements let a restarted node be found at once.
  What was on its way to a killed reader stays in the sender's segment, and would block one of 512 kB.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>features</transport_id>
      <type>SHM</type>
      <segment_size>4194304</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="som_ros" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>features</transport_id></userTransports>
      <builtin>
        <discovery_config>
          <leaseDuration><sec>10</sec><nanosec>0</nanosec></leaseDuration>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
