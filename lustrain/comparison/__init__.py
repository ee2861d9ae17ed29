"""The paper's table: detectors that differ in one thing, trained and scored alike."""
