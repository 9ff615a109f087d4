{% include "_convert.yaml" %}
transform:  # The masks move with their images.
{% include "_moves.yaml" %}

# `orchestrator show` lists its layers.
network:
  preset: {{ name }}

{% set updates = 100 * [6, (20 * job.counts.train / 800) | round | int] | max %}
solver:
  lr_policy: cosine
  warmup: 20
  max_iter: {{ updates }}
  test_interval: {{ updates // 4 }}
{% include "_precision.yaml" %}
