"""Turn a scanner's screen into clean 616x480 frames. `prepare.prepare` is the way in."""
