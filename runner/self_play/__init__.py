"""Turn-based games and self-play: the other players become a part of the learner's env."""
