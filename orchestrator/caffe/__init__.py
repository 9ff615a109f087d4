"""A Caffe project as a pipeline, and Caffe's tools."""
