{% include "_backbone.yaml" %}

{# A view takes about 2 MB. Beyond 10 GB none is kept, and every step runs the backbone. #}
{% set views = [[600 // job.counts.train, 1] | max, 8] | min if job.counts.train <= 5000 else 0 %}
transform:  # The masks move with their images.
{% if views != 1 %}
{% include "_moves.yaml" %}
{% else %}
  crop_size: 0
  mirror: false
{% endif %}
  views: {{ views }}  # The frozen layers run once for each of these{{ "; with 0, in every step" if not views }}.

{% set updates = 100 * [6, ((10 if views else 2) * job.counts.train / 800) | round | int] | max %}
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
{% include "_precision.yaml" %}
