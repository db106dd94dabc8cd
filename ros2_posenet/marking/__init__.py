"""The page of mark_panel: its server, and what it marks. docs/mark-panel.md describes it."""
