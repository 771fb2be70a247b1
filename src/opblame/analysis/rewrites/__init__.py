"""Aligns a model with a rewritten copy, whose nodes were fused, folded or quantised.

Such a copy has other nodes, but still computes some of the same tensors. Those are the *anchors*. What lies
between anchors in one model stands for what lies between them in the other, and is called a *layer*.
"""
