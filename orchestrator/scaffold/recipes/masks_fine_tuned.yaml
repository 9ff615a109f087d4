{% set own = preset.defaults.solver %}
{% set rate = [own.base_lr, 0.0001] | max if own.get("type") == "AdamW" else 0.001 %}
{% include "_backbone.yaml" %}
  args: {decoder_rate: {{ (0.003 / rate) | round | int }}}  # The new layers learn so many times as fast.

transform:  # The masks move with their images.
{% include "_moves.yaml" %}

{% set length = epochs(samples=20000, least=5, most=200) %}
solver:
  type: AdamW
  base_lr: {{ rate }}
  weight_decay: 0.05
  lr_policy: cosine
  warmup: 20
  batch_size: 8
  epochs: {{ length }}
  head_first: {{ length // 5 }} epoch{{ "s" if length >= 10 }}  # Only then do the pretrained layers learn too,
  layer_decay: 0.8  # each block at this share of the next one's rate.
  test_interval: {{ length // 4 }} epoch{{ "s" if length >= 8 }}
  snapshot: 0
{% include "_precision.yaml" %}
