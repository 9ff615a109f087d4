{% include "_backbone.yaml" %}

{% set views = [[600 // job.counts.train, 1] | max, 8] | min %}
transform:  # The masks move with their images.
{% if views > 1 %}
{% include "_moves.yaml" %}
{% else %}
  crop_size: 0
  mirror: false
{% endif %}
  views: {{ views }}  # The frozen layers run once for each of these.

{% set updates = 100 * [6, (10 * job.counts.train / 800) | round | int] | max %}
solver:
  type: AdamW
  base_lr: 0.005
  weight_decay: 0.05
  lr_policy: cosine
  warmup: 20
  batch_size: 8
  max_iter: {{ updates }}
  test_interval: {{ updates // 4 }}
  snapshot: 0
