name: mps
