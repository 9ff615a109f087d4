# Small networks that are averaged, with embedded categories and scaled numbers. The best weights are kept.
network:
  preset: {{ name }}

solver:
  base_lr: {{ rate }}
  weight_decay: {{ decay }}
  batch_size: {{ batch }}
  max_iter: {{ iterations }}
  test_interval: {{ iterations // 40 }}
  monitor: {{ "val/mae" if task.amounts else "val/loss" }}
{% include "_precision.yaml" %}
