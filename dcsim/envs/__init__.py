"""Gymnasium and PettingZoo views of the model."""
