preset: mlp
