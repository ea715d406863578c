"""What the user knows of a plant, as conditions on a network and penalties in its training."""
