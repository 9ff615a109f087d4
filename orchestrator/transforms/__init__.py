"""From stored pixels to the network's input."""
