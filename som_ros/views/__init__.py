"""What viewers get: markers, clouds and an annotated image, made of standard messages."""
