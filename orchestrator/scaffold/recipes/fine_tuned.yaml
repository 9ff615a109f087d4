{% include "_backbone.yaml" %}
{% if not task.amounts %}
  label_smoothing: 0.1
{% endif %}

{% if augmented %}
transform:
  crop_size: 0
  mirror: true
  resized_crop: 0.7
{% if freeze and not gpu and job.listed < 1000 %}
  views: 6  # The frozen layers run once for each of these.
{% endif %}
{% else %}
transform:  # Nothing is random{{ ", since the labels would not move with the pixels" if task.may_be_positions }}.
  crop_size: 0
  mirror: false
{% if freeze %}
  views: 1  # The frozen layers run once for each photo.
{% endif %}
{% endif %}

{# A preset that is made for AdamW has its own rate for fine-tuning. #}
{% set length = epochs(samples=30000, least=10, most=100) if gpu else epochs(samples=3000, least=4, most=50) %}
{% set own = preset.defaults.solver %}
solver:
  type: AdamW
  base_lr: {{ [own.base_lr, 0.0001] | max if own.get("type") == "AdamW" else 0.001 }}
  weight_decay: 0.05
  lr_policy: cosine
  batch_size: 16
  epochs: {{ length }}
  head_first: {{ [length // 5, 1] | max }} epoch{{ "s" if length >= 10 }}  # Only then do the pretrained layers learn too,
  layer_decay: 0.8  # each block at this share of the next one's rate.
  test_interval: {{ [length // 4, 1] | max }} epoch{{ "s" if length >= 8 }}
  snapshot: 0
{% include "_precision.yaml" %}
