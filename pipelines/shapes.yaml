# Masks: discs and boxes on noise, 48×48 pixels, learned by a narrow U-Net. To make this yours, point `data` at your
# own folders in a copy: orchestrator copy shapes --out FILE
data:
  # Each folder has images/NAME.png and masks/NAME_mask.png. example:// is WORKSPACE/examples, where they are drawn
  # on first use.
  train: example://shapes/train
  val: example://shapes/val
  task: segment
  classes: example://shapes/classes.csv

convert:
  resize: 48

transform:  # The masks move with their images.
  mirror: true
  vertical_flip: true

network:
  preset: unet
  args: {width: 8}

solver:
  base_lr: 0.01
  lr_policy: cosine
  max_iter: 300
  test_interval: 100
