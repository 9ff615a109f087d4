{% include "_convert.yaml" %}
# The preset brings its size, its scale and its learning rate: `orchestrator show` lists its layers.
network:
  preset: {{ name }}

solver:
  lr_policy: cosine
  epochs: {{ epochs(samples=300000, least=3, most=60) }}
{% include "_precision.yaml" %}
