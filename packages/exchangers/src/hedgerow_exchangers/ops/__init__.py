"""Attention on ragged segments: one operator, with a back end for each kind of device.

Every back end has the `forward` of `reference`, which defines the result, its gradients as `backward`, the row
operations of `stream`, and the products of `window_reference` as `window`. Those that serve a model, `cpu` and
`checked`, also have `replay`, which gives the output and qkv's gradient together.
"""
