"""From a survey and a reconstruction to the scale and the valve frame. See docs/survey.md."""
