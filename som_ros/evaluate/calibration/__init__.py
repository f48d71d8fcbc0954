"""What is hard to measure on a pole, estimated from a recording of passing vehicles."""
