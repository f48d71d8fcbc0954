<?xml version="1.0" encoding="UTF-8"?>
<!--
  Cyclone DDS on the network `local`. It finds others on lo by multicast, or by calling each of a domain's
  120 ports. It cannot answer one that uses only another interface, so give this file to the drivers too.
  Cyclone still binds its receiving sockets to every address, so the nodes tie those to lo.
-->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <General>
      <Interfaces><NetworkInterface address="127.0.0.1" multicast="true"/></Interfaces>
      <AllowMulticast>spdp</AllowMulticast>
    </General>
    <Discovery>
      <ParticipantIndex>auto</ParticipantIndex>
      <MaxAutoParticipantIndex>119</MaxAutoParticipantIndex>
      <Peers><Peer address="127.0.0.1"/></Peers>
      <SPDPInterval>1s</SPDPInterval>
    </Discovery>
  </Domain>
</CycloneDDS>
