"""The forms of data that can be read. A reader only lists samples and their raw fields, and registers in `READERS`."""
