{% include "_convert.yaml" %}
# `orchestrator show` lists its layers. Each feature is first given a mean of 0 and a deviation of 1.
network:
  preset: {{ name }}

solver:
  type: AdamW
  base_lr: 0.001
  lr_policy: cosine
  batch_size: 64
  epochs: {{ epochs(samples=300000, least=3, most=100) }}
{% include "_precision.yaml" %}
