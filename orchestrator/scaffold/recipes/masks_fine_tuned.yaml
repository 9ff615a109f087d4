{% include "_backbone.yaml" %}

transform:  # The masks move with their images.
{% include "_moves.yaml" %}

{% set length = epochs(samples=20000, least=10, most=200) %}
solver:
  type: AdamW
  base_lr: 0.003
  weight_decay: 0.05
  lr_policy: cosine
  warmup: 20
  batch_size: 8
  epochs: {{ length }}
  test_interval: {{ length // 5 }} epochs
  snapshot: 0
