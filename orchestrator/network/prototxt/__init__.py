"""Caffe's nets as the layer mappings that a pipeline file writes, and a network as a deploy prototxt again."""

from orchestrator.network.prototxt.inputs import DataLayer
from orchestrator.network.prototxt.selection import Selection, read_net, select
from orchestrator.network.prototxt.translation import CaffeNet, read_prototxt, translate

__all__ = ["CaffeNet", "DataLayer", "Selection", "read_net", "read_prototxt", "select", "translate"]
