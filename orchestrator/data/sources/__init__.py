"""The kinds of data that can be read. Each file registers one in `data.source.SOURCES`."""
