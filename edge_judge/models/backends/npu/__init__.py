"""The RK3588's NPU, through rknn-toolkit-lite2.

The vendor's runtime is safe under neither threads nor fork, and can abort or hang, so it runs only
in lanes: one small process for each core.
"""
