"""Nodes and message conversions: the only importer of rclpy."""
