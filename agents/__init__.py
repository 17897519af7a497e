"""Q-learning on arrays: networks, decomposed replay, SSD-RL and DQN."""
