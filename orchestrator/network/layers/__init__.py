"""One file a layer. Each registers itself in `LAYERS`."""
