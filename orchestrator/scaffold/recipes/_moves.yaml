  crop_size: 0
  mirror: true  # Turn it off if the classes tell left from right.
  resized_crop: 0.6
