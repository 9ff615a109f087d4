{% include "_backbone.yaml" %}
{% if not task.amounts %}
  label_smoothing: 0.1
{% endif %}

transform:  # Nothing is random, so the frozen layers run once for each photo.
  crop_size: 0
  mirror: false

{% if grid %}
solver:
  type: AdamW
  base_lr: 0.003
  weight_decay: {{ "%.1g" | format([3, 600 / job.listed] | min) }}
  lr_policy: cosine
  batch_size: 32
  epochs: {{ epochs(samples=20000, least=10, most=2000) }}
{% else %}
{# Adam's decay is a penalty in the loss, so the head has one optimum, which so many updates come within 3% of. #}
{% set updates = 1000 * [1, (30 * job.counts.train / 128000) | round | int] | max %}
solver:  # {{ "Ridge" if task.amounts else "Logistic" }} regression, trained until it has settled.
  type: Adam
  base_lr: {{ 0.001 if task.amounts else 0.003 }}
  weight_decay: {{ "%.2g" % ((300 if task.amounts else 15) / job.counts.train) }}  # More gives a smoother head, and less a closer fit.
  lr_policy: cosine
  warmup: 10
  batch_size: 128
  max_iter: {{ updates }}
  test_interval: {{ updates // 4 }}
  snapshot: 0
{% endif %}
{% include "_precision.yaml" %}
