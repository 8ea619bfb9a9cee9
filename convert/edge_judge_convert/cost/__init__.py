"""What a graph costs on the NPU, without a board."""
