"""The ResNet that both stages share, and the weights that it starts from."""
