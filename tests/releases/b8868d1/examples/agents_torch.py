import torch

policy = torch.export.load("RUN/policy.pt2").module()
actions = policy(torch.zeros(8, 118))  # recurrent: actions, state = policy(observations, state)
