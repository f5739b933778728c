"""What carries out an algorithm's steps: plain torch, or fused C++."""
