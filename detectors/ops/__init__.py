"""Operators on tensors: boxes, NMS, RoIAlign, deformable convolution and layers."""
