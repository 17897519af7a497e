"""How a network's last layer becomes Q-values."""

PLAIN = 0
RESIDUAL = 1  # added to the first inputs (Wong 2021, figure 6.1)
ADVANTAGES = 2  # action 0's value, then the others' advantages for each unit of the first input
RISK = 3  # the last output is the logit of a chance, and learns by cross-entropy
