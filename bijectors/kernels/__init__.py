"""Tuned arithmetic, each piece beside the plain formula that it is tested against.

Kernels take arrays and functions, never bijectors. They keep features on the first axis and the
batch on the others, so that a CPU's vector lanes run over the batch however few the features are.
"""
