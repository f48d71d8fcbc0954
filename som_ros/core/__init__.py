"""What the stages exchange: messages, the site, poses and errors."""
