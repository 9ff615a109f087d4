preset: caffenet
