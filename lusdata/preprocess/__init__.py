"""From a scanner's screen to a clean 616x480 frame."""
