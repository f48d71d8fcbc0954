"""The `junction` scenario: poles and vehicles with every sensor, and ray-traced millimetre waves."""
