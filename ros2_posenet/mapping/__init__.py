"""From images with first poses to a map of the valve and its uncertainty. Start at stage.py."""
