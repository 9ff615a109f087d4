  precision: auto  # bfloat16, where that trains faster.
