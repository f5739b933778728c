"""What carries out an algorithm's steps: plain torch, or its fused C++ twins."""
