<?xml version="1.0" encoding="UTF-8"?>
<!--
  Cyclone DDS on the network `local`. Without multicast, each of a domain's 120 participants is called
  at its own port. Cyclone still binds its receiving sockets to every address, so the nodes tie those to lo.
-->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <General>
      <Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
      <AllowMulticast>false</AllowMulticast>
    </General>
    <Discovery>
      <ParticipantIndex>auto</ParticipantIndex>
      <MaxAutoParticipantIndex>119</MaxAutoParticipantIndex>
      <Peers><Peer address="127.0.0.1"/></Peers>
      <SPDPInterval>1s</SPDPInterval>
    </Discovery>
  </Domain>
</CycloneDDS>
