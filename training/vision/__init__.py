"""Trains the networks that find the valve."""
